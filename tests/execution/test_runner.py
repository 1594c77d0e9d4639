"""Executing one run, with an adapter that logs its calls and fails on request."""

import subprocess
import sys
from pathlib import Path

import pytest
from grids import clear_calls, read_calls, write_constant_grid, write_small_task
from helpers import read_leaderboard, read_records, write_config

CHECKPOINTING_ADAPTER = """
from bench import BenchError
from bench.contracts import Model, Needs, Prediction

class Checkpointing(Model):
    def needs(self, brief):
        return Needs(images=False, device=False)

    def fit(self, train, dev, context):
        if not (state_file := context.scratch / "state").exists():
            context.scratch.mkdir(parents=True, exist_ok=True)
            state_file.touch()
            raise BenchError("interrupted")

    def predict(self, samples):
        return [Prediction(sample.id, "positive") for sample in samples]
"""


@pytest.fixture
def outage_result(run_cli):
    """The result of a run in which one sample failed. The fault is cleared afterwards."""
    Path("outage").touch()
    write_constant_grid(settings={"use": "mine.py:Resumable"})
    result = run_cli("run", code=1)
    Path("outage").unlink()
    return result


def test_fit_receives_no_test_sample(run_cli):
    write_constant_grid()
    run_cli("run")
    assert "test-" not in read_calls("fit")[0]


def test_run_warms_up_on_dev_before_the_timed_pass(run_cli):
    write_constant_grid(limit=2)
    run_cli("run")
    assert [call.split("-")[0] for call in read_calls("predict")] == ["predict dev"] * 4 + ["predict test"] * 2


def test_run_with_a_failed_sample_is_not_scored(outage_result):
    assert "1 of 66 samples got no answer (sample test-3: no route)" in outage_result.err
    assert read_records("mine")[0]["metrics"] == {}


def test_run_retries_only_the_failed_sample(run_cli, outage_result):
    clear_calls()
    run_cli("run")
    assert read_calls("predict test") == ["predict test-3"]
    assert [(record["status"], record["seconds_per_500"]) for record in read_records("mine")] == [("complete", None)]


def test_resumed_run_records_why_it_has_no_time(run_cli, outage_result):
    run_cli("run")
    assert read_records("mine")[0]["no_time_reason"] == "the run was resumed"


def test_resumed_training_records_no_fit_time(run_cli):
    Path("checkpointing.py").write_text(CHECKPOINTING_ADAPTER)
    write_config({"mine": {"use": "checkpointing.py:Checkpointing"}})
    run_cli("run", code=1)
    run_cli("run")
    assert {record["model"]: record["fit_s"] is None for record in read_records()} == {"majority": False, "mine": True}


@pytest.mark.parametrize(("adapter_class", "expected_call_count"), [("Resumable", 56), ("Constant", 66)])
def test_killed_run_resumes_after_a_truncated_line(run_cli, adapter_class, expected_call_count):
    Path("kill").touch()
    write_constant_grid(settings={"use": f"mine.py:{adapter_class}"})
    assert subprocess.run([sys.executable, "-m", "bench", "run"], capture_output=True, check=False).returncode == 9
    with next(Path("runs").glob("*/mine-*/details.jsonl")).open("a") as file:
        file.write('{"id": "test-11", "lab')
    Path("kill").unlink()
    clear_calls()
    run_cli("run")
    assert len(read_calls("predict test")) == expected_call_count
    assert read_records("mine")[0]["metrics"]["accuracy"] == pytest.approx(100 / 3)


def test_search_selects_on_dev_even_if_test_disagrees(run_cli):
    write_constant_grid(write_small_task(), settings={"search": {"label": ["positive", "negative"]}})
    run_cli("run")
    assert "Chosen on dev: label=negative" in read_leaderboard()
    (record,) = read_records("mine")
    assert [round(trial["dev_score"]) for trial in record["search"]] == [33, 67]
    assert (record["settings"]["label"], round(record["metrics"]["accuracy"])) == ("negative", 33)
