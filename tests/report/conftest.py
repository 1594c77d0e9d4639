import shutil
from pathlib import Path

import pytest
from helpers import write_config, write_samples
from report_helpers import RULE_ADAPTER_SOURCE, RULE_MODELS, SPECIAL_NAME, SPECIAL_TEXT


@pytest.fixture
def run_models(run_cli):
    """A function that runs the named `RULE_MODELS` on the task "posts" and on any further `tasks`."""

    def run_named_models(*names, tasks=None):
        Path("rules.py").write_text(RULE_ADAPTER_SOURCE)
        all_tasks = {"posts": write_samples("posts.csv", 300)} | (tasks or {})
        write_config({name: RULE_MODELS[name] for name in names}, all_tasks)
        return run_cli("run")

    return run_named_models


@pytest.fixture
def mixed_leaderboard(run_cli, tmp_path_factory):
    """Two tasks with a trained model, a perfect external model named `SPECIAL_NAME`, and a cited result.

    The first test builds the project, and later tests get a copy.
    """
    template_directory = tmp_path_factory.getbasetemp() / "mixed-leaderboard"
    if template_directory.exists():
        shutil.copytree(template_directory, ".", dirs_exist_ok=True)
        return
    run_cli("new", "words")
    task = write_samples("posts.csv", 300)
    Path("posts.csv").write_text(Path("posts.csv").read_text().replace(" number", f" {SPECIAL_TEXT}"))
    Path("cited.csv").write_text(
        "Task;Model;Source;Accuracy;Weighted F1;Note\nposts;Big;A paper, Table 2;99,5 ± 0,2;98%;Other split.\n"
    )
    write_config(["words"], {"posts": task, "demo-coarse": {}}, seeds=[1, 2], cited="cited.csv")
    run_cli("run")
    for task_name in ("posts", "demo-coarse"):
        Path("gold.jsonl").write_text(run_cli("data", "export", task_name).out)
        run_cli("score", "gold.jsonl", "--task", task_name, "--name", SPECIAL_NAME)
    shutil.copytree(".", template_directory)
