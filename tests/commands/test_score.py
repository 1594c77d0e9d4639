"""An external run is replaced only on request."""

from pathlib import Path

import pytest
from helpers import read_records, write_config, write_samples


@pytest.fixture(autouse=True)
def store_external_run(run_cli, isolate_environment):
    write_config(tasks={"reviews": write_samples("samples.csv", 30)})
    Path("gold.jsonl").write_text(run_cli("data", "export", "reviews").out)
    Path("wrong.jsonl").write_text(Path("gold.jsonl").read_text().replace("yes", "no"))
    run_cli("score", "gold.jsonl", "--name", "mine")


@pytest.mark.parametrize("arguments", [["wrong.jsonl"], ["gold.jsonl", "--seed", 2, "--training", "other"]])
def test_score_refuses_to_replace_a_stored_run(run_cli, arguments):
    assert "--replace" in run_cli("score", *arguments, "--name", "mine", code=2).err
    assert len(read_records("mine")) == 1


def test_score_accepts_the_same_predictions_again(run_cli):
    run_cli("score", "gold.jsonl", "--name", "mine")
    assert len(read_records("mine")) == 1


def test_score_keeps_the_replaced_run(run_cli):
    run_cli("score", "wrong.jsonl", "--name", "mine", "--replace")
    (row,) = [row for row in run_cli("leaderboard", "--format", "json").json if row["model"] == "mine"]
    assert row["metrics"]["accuracy"] < max(record["metrics"]["accuracy"] for record in read_records("mine")) == 100
