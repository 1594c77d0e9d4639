import shutil
import signal
from pathlib import Path

from adapter_sources import RANDOM_ADAPTER, RANDOM_MODELS
from grids import start_run
from helpers import write_config


def test_output_directories_merge_by_copying_over_an_unfinished_run(run_cli):
    Path("mine.py").write_text(RANDOM_ADAPTER)
    write_config({"saving": RANDOM_MODELS["saving"]}, seeds=[1, 2, 3])
    run_cli("run", "--seed", 1, "--seed", 2)
    run_cli("run", "--seed", 3, "--out", "other")
    Path("preempt").write_text(str(signal.SIGKILL.value))
    start_run("--seed", "2", "--out", "other").communicate()
    shutil.copytree("other", "runs", dirs_exist_ok=True)
    assert [row["seeds"] for row in run_cli("leaderboard", "--format", "json").json] == [[1, 2, 3]] * 2
    assert run_cli("run").err.count("(reused)") == 6
