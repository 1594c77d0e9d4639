"""Which stored runs form the rows and tables, and how old or corrupt records are handled."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT, read_leaderboard, write_config, write_samples
from report_helpers import edit_record, read_measured_rows, write_records

from bench.config.loader import load_config
from bench.planning.planner import plan_runs
from bench.storage.store import Store

UNREADABLE_RECORDS = [("{", "damaged"), (json.dumps({"format": 99}), "newer msa-bench")]


@pytest.fixture
def competing_groups():
    write_records("pf", [10, 10], "old", day=1)
    write_records("pf", [20, 20], "new", day=2)
    write_records("pf", [99], "incomplete", day=3, planned_seed_count=2)


@pytest.fixture
def released_runs():
    shutil.copytree(PROJECT_ROOT / "tests" / "released" / "format-1", "runs")
    write_config(tasks=["demo-coarse", "demo-aspect", "demo-mabsa"])


@pytest.mark.parametrize(("options", "expected_scores"), [([], [20]), (["--all"], [20, 10])])
def test_newest_complete_group_replaces_older_groups(run_cli, competing_groups, options, expected_scores):
    assert [row["metrics"]["accuracy"] for row in read_measured_rows(run_cli, *options)] == expected_scores


def test_incomplete_group_reports_missing_seed(run_cli, competing_groups):
    run_cli("leaderboard")
    assert "lacks seed 1" in read_leaderboard()


def test_reverting_settings_restores_their_row(run_cli):
    for question in ("One?", "Two?", "One?"):
        write_config(tasks={"demo-coarse": {"question": question}})
        run_cli("run")
    records = sorted(Store(Path("runs")).iterate_records(), key=lambda record: record.requested)
    assert len(records) == 2
    assert run_cli("run", "--dry-run", "--format", "json").json[0]["action"] == "reuse"
    assert records[-1].identity == plan_runs(load_config())[0].identity


def test_different_test_sets_have_separate_tables(run_cli):
    write_records("pf", [10], task_preset="")
    write_records("pvlm", [20], test_set="other", day=2, task_preset="")
    newer_section, older_section = run_cli("leaderboard").out.split("\n## ")[2:-1]
    assert "pvlm" in newer_section
    assert "pf" not in newer_section
    assert "an earlier test set" in older_section


def test_external_row_keeps_newest_run_of_each_seed(run_cli):
    write_config()
    examples = [json.loads(line) for line in run_cli("data", "export", "demo-coarse").out.splitlines()]
    for seed, label in ((1, ""), (2, ""), (1, "neutral")):
        Path("predictions.json").write_text(json.dumps([{"id": example["id"], "label": label} for example in examples]))
        run_cli("score", "predictions.json", "--name", "mine", "--seed", seed, "--replace")
    assert run_cli("leaderboard", "--format", "json").json[1]["by_seed"]["accuracy"] == pytest.approx([100 / 3, 0])


def test_external_row_cannot_take_measured_name(run_cli, mixed_leaderboard):
    assert "is a measured row" in run_cli("score", "gold.jsonl", "-t", "demo-coarse", "--name", "words", code=2).err


def corrupt_first_record(run_cli, content):
    """Run seeds 1 and 2, overwrite the record of seed 1 with `content`, and return its path."""
    write_config(seeds=[1, 2])
    run_cli("run")
    file = next(Path("runs").glob("*/*seed1*/run.json"))
    file.write_text(content)
    return file


@pytest.mark.parametrize(("content", "message"), UNREADABLE_RECORDS)
def test_unreadable_record_is_reported_once(run_cli, content, message):
    corrupt_first_record(run_cli, content)
    assert message in run_cli("leaderboard").err
    assert run_cli("run").err.count(message) == 1


@pytest.mark.parametrize("content", [content for content, _ in UNREADABLE_RECORDS])
def test_unreadable_record_is_rerun_in_new_directory(run_cli, content):
    file = corrupt_first_record(run_cli, content)
    run_cli("leaderboard")
    run_cli("run")
    assert file.read_text() == content
    assert read_measured_rows(run_cli)[0]["seeds"] == [1, 2]
    assert {row["action"] for row in run_cli("run", "--dry-run", "--format", "json").json} == {"reuse"}


def test_row_with_corrupt_predictions_keeps_scores(run_cli):
    write_config()
    run_cli("run")
    file = next(Path("runs").glob("*/*/predictions.jsonl"))
    file.write_text(file.read_text()[:-30])
    result = run_cli("leaderboard")
    assert "predictions.jsonl is damaged" in result.err
    assert "33.33" in result.out


def test_released_records_are_upgraded_without_rerun(run_cli, released_runs):
    released_rows = json.loads(Path("runs/leaderboard.json").read_text())
    for expected_intervals in ([False, True, True], [True] * 3):
        rows = read_measured_rows(run_cli)
        for row, released_row in zip(rows, released_rows, strict=True):
            assert {key: row[key] for key in released_row} | {"notes": []} == released_row
        assert [next(iter(row["intervals"].values())) is not None for row in rows] == expected_intervals
        assert run_cli("run").err.count("(reused)") == 3


def test_missing_label_counts_are_computed_from_outcomes(run_cli, run_models):
    run_models("constant")
    edit_record("*/constant-*", lambda record: record.pop("label_counts"))
    assert run_cli("leaderboard", "--format", "json").json[-1]["degenerate"]


def test_missing_metric_is_computed_from_outcomes(run_cli, released_runs):
    def remove_macro_f1(record):
        for scores in (record["metrics"], *record["parts"].values()):
            del scores["macro_f1"]

    expected_rows = read_measured_rows(run_cli)
    edit_record("demo-coarse/*", remove_macro_f1)
    assert read_measured_rows(run_cli) == expected_rows


def test_rescoring_keeps_stored_string_f1(run_cli, released_runs):
    """The released outcomes have no `string_hits`, so recomputing `string_f1` would give 0."""

    def replace_span_f1(record):
        for scores in (record["metrics"], *record["parts"].values()):
            del scores["span_f1"]
            scores["string_f1"] = 12.5

    edit_record("demo-mabsa/*", replace_span_f1)
    (row,) = read_measured_rows(run_cli, "--task", "demo-mabsa")
    assert row["parts"]
    assert {(scores["span_f1"], scores["string_f1"]) for scores in (row["metrics"], *row["parts"].values())} == {
        (0, 12.5)
    }


def test_rows_are_rescored_for_newest_positive_label(run_cli):
    task = write_samples("posts.csv")
    write_config(tasks={"posts": task | {"positive_label": "yes"}})
    run_cli("run")
    write_config(tasks={"posts": task | {"positive_label": "no"}})
    Path("gold.jsonl").write_text(run_cli("data", "export", "posts").out)
    run_cli("score", "gold.jsonl", "--name", "mine")
    (majority_row,) = read_measured_rows(run_cli)
    assert majority_row["metrics"]["recall"] == 0
