from pathlib import Path

import pytest
from grids import read_calls, write_constant_grid
from helpers import load_datasets, read_leaderboard, read_records, write_config, write_samples

from bench import BenchError

SOURCE_TASK = """
from bench.contracts import Task
from bench.tasks.demo import task

class Source(Task):
    def load(self, seed):
        return task.DemoTask(task.DemoTask.settings_type(kind="coarse"), self.data_directory).load(seed)
"""


@pytest.fixture
def tasks():
    return {"target": write_samples("target.csv", 60), "source": write_samples("source.csv", 150)}


def test_transfer_row_shares_the_table_but_not_the_training_data(run_cli, tasks):
    tasks["target"]["sweep"] = {"train_task": ["target", "source"]}
    tasks["source"]["train_task"] = "target"  # a cycle
    write_config(tasks=tasks)
    run_cli("run", "--task", "target")
    (own,), (transfer,) = (read_records(f"majority (train_task={name})") for name in tasks)
    assert (own["train_task"], transfer["train_task"]) == (None, "source")
    assert own["test_set"] == transfer["test_set"]
    assert transfer["training"] == f"source {own['training']}"
    assert own["training_set"] != transfer["training_set"]
    assert own["seen"] == 0 < transfer["seen"]  # the source's file starts with the target's rows
    assert "(earlier)" not in read_leaderboard()


def test_adding_train_task_keeps_the_in_domain_row(run_cli, tasks):
    for extra in ({}, {"train_task": "source"}):
        write_config(tasks=tasks | {"target": tasks["target"] | extra})
        run_cli("run", "--task", "target")
    assert len(run_cli("leaderboard", "--format", "json").json) == 2
    assert "(earlier)" not in read_leaderboard()


def test_shots_are_drawn_from_the_source(tasks):
    source = load_datasets({"source": tasks["source"] | {"shots": 3}}, seeds=[1, 2])
    transfer = load_datasets(tasks | {"target": tasks["target"] | {"train_task": "source", "shots": 3}}, seeds=[1, 2])
    for seed in (1, 2):
        assert transfer[seed].training.train == source[seed].training.train
        assert transfer[seed].training.dev == source[seed].training.dev
        assert list(transfer[seed].load_unlabelled()) == source[seed].load_unlabelled()


@pytest.mark.parametrize("folded_task", ["target", "source"])
def test_folds_give_one_complete_row_in_the_in_domain_table(run_cli, tasks, folded_task):
    tasks[folded_task]["folds"] = 3
    tasks["target"]["sweep"] = {"train_task": ["target", "source"]}
    write_config(tasks=tasks, seeds=[5, 6])
    rows = run_cli("run", "--task", "target", "--format", "json").json
    assert [row["seeds"] for row in rows] == [[1, 2, 3] if folded_task == "target" else [5, 6]] * 2
    assert len({record["test_set"] for record in read_records()}) == 1


def test_on_dev_scores_the_dev_rows_of_the_target(run_cli, tasks):
    expected_ids = [example.id for example in load_datasets(tasks)[1].training.dev]
    tasks["target"]["train_task"] = "source"
    write_constant_grid(tasks, settings={"label": "yes"})
    run_cli("run", "--task", "target", "--on", "dev")
    assert [call.split()[1] for call in read_calls("predict")][-len(expected_ids) :] == expected_ids
    assert read_records("mine")[0]["samples"] == len(expected_ids)


@pytest.mark.parametrize(
    ("source", "message"),
    [("demo-aspect", "has the kind"), ("other", "has the labels"), ("captioned", "image mode"), ("x", "unknown task")],
)
def test_incompatible_source_is_rejected(source, message):
    others = {"other": write_samples("other.csv"), "captioned": {"use": "demo-coarse", "images": "captions"}}
    with pytest.raises(BenchError, match=message):
        load_datasets({"demo-coarse": {"train_task": source}} | others)


def test_absolute_train_task_is_stored_as_a_relative_path(run_cli):
    source = Path("source.py").absolute()
    source.write_text(SOURCE_TASK)
    write_config(tasks={"demo-coarse": {"train_task": str(source)}})
    run_cli("run")
    assert [record["train_task"] for record in read_records()] == ["source.py"]
    assert str(source.parent) not in read_leaderboard()
