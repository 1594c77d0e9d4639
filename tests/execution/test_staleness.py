"""Forced, damaged and stale runs are repeated, with a reason."""

import json
from pathlib import Path

import pytest
from adapter_sources import CONSTANT_ADAPTER
from grids import build_constant_table, clear_calls, read_calls, write_constant_grid, write_small_task
from helpers import read_records, write_config
from PIL import Image

from bench.config.loader import load_config
from bench.execution.scheduler import complete_step
from bench.execution.shared_fit import FitCache
from bench.execution.steps import prepare_steps
from bench.planning.planner import plan_runs
from bench.storage.run_directory import RunDirectory
from bench.storage.store import Store


@pytest.fixture
def run_directory(run_cli):
    """The directory of a complete run of the constant adapter."""
    write_constant_grid(write_small_task())
    run_cli("run")
    clear_calls()
    return next(Path("runs/small").glob("mine-*"))


def test_force_repeats_a_run_and_keeps_the_previous_one(run_cli, run_directory):
    previous = (run_directory / "run.json").read_text()
    run_cli("run", "--force")
    run_cli("run")
    assert len(read_calls("fit")) == 1
    assert [file.read_text() for file in Path("runs/.replaced").rglob("run.json")] == [previous]


def test_force_reaches_a_step_that_a_worker_plans_again(run_directory):
    RunDirectory(run_directory).force_marker.touch()
    store = Store(Path("runs"))
    (step,) = prepare_steps(plan_runs(load_config())[-1:], store)
    complete_step(step, store, FitCache(), keep_weights=False)
    assert (step.action, len(read_calls("fit"))) == ("run", 1)


def test_force_does_not_copy_a_run_with_another_name(run_cli, run_directory):
    write_config({"renamed": build_constant_table()}, write_small_task())
    run_cli("run", "--force")
    assert len(read_calls("fit")) == 1


@pytest.mark.parametrize(("pattern", "expected_fit_count"), [("predictions.jsonl", 0), ("*.jsonl", 1)])
def test_run_restores_truncated_predictions(run_cli, run_directory, pattern, expected_fit_count):
    expected = (run_directory / "predictions.jsonl").read_text()
    for file in run_directory.glob(pattern):
        file.write_bytes(file.read_bytes()[:20])
    assert "predictions.jsonl is damaged" in run_cli("run").err
    assert ((run_directory / "predictions.jsonl").read_text(), len(read_calls("fit"))) == (expected, expected_fit_count)


def test_plan_names_the_changed_setting(run_cli, run_directory):
    write_constant_grid(write_small_task(), settings={"label": "negative"}, seeds=[1, 2])
    reasons = [row["reason"] for row in run_cli("run", "--dry-run", "--format", "json").json if row["model"] == "mine"]
    assert reasons == ["changed: `label`", "no stored run"]


def test_reused_record_gets_trains_on_dev(run_cli, run_directory):
    file = run_directory / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"trains_on_dev": None}))
    run_cli("run")
    assert read_records("mine")[0]["trains_on_dev"] is False


def test_folds_with_replaced_images_form_another_row(run_cli):
    rows = [f"post {index},{('positive', 'negative')[index % 2]},1.png" for index in range(40)]
    Path("all.csv").write_text("\n".join(["text,label,image", *rows]))
    write_constant_grid({"folded": {"kind": "coarse", "file": "all.csv", "folds": 2}})
    for size in (4, 5):
        Image.new("RGB", (size, size)).save("1.png")
        run_cli("run")
    groups = [record["group"] for record in read_records("mine")]
    assert [groups.count(group) for group in groups] == [2] * 4


def test_requested_revision_overrides_the_pin(run_cli):
    write_constant_grid(write_small_task())
    Path("mine.py").write_text(CONSTANT_ADAPTER.replace("device=False", "device=False, checkpoints=('lab/old',)"))
    Path("bench.toml").write_text(Path("bench.toml").read_text() + f'[revisions]\n"lab/old" = "{"c" * 40}"\n')
    run_cli("run", "--refresh")
    assert read_records("mine")[0]["revisions"] == {"lab/old": "c" * 40}


@pytest.mark.parametrize("command", [["check", "mine", "-t", "small"], ["predict", "--text", "a"]])
def test_scratch_is_a_path_outside_a_run(run_cli, command):
    write_constant_grid(write_small_task())
    statement = 'context.scratch.mkdir(parents=True); log_call("scratch", str(context.scratch)); log_call("fit"'
    Path("mine.py").write_text(CONSTANT_ADAPTER.replace('log_call("fit"', statement))
    run_cli(*command)
    assert read_calls("scratch")
