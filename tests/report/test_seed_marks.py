"""Verdicts and marks that depend on the number of seeds."""

import pytest
from report_helpers import parse_tables, write_records

from bench.scoring.outcomes import Outcome

SAMPLE_COUNT = 100


@pytest.fixture(autouse=True)
def write_rows(isolate_environment):
    """Write rows with predictions. The runs of "noisy" are far below "top", and far from each other."""
    rows = {"top": [90, 90], "close": [89, 89], "noisy": [20, 70], "single": [30]}
    for model, accuracies in rows.items():
        directories = write_records(
            model, accuracies, task_preset="own", samples=SAMPLE_COUNT, trains_on_dev=model == "close"
        )
        for directory, accuracy in zip(directories, accuracies, strict=True):
            outcomes = (Outcome(str(i), "ab"[i % 2], "ab"[(i + (i >= accuracy)) % 2]) for i in range(SAMPLE_COUNT))
            directory.predictions_file.write_text("".join(map(Outcome.format_line, outcomes)))


def test_rank_mark_separates_too_few_seeds_from_a_tie(run_cli):
    marks = {row["Model"]: row["Best"] for row in parse_tables(run_cli("leaderboard").out)["mvsa-s"]}
    assert marks == {"top": "best", "close": "≈", "noisy": "too few seeds", "single": ""}


def test_json_row_with_too_few_seeds_is_not_tied(run_cli):
    (row,) = (row for row in run_cli("leaderboard", "--format", "json").json if row["model"] == "noisy")
    assert (row["tied_with_best"], row["too_few_seeds"]) == (None, True)


def test_wide_marks_show_the_limits_of_the_seeds(run_cli):
    rows = parse_tables(run_cli("leaderboard", "--baseline", "top", "--metric", "accuracy").out)["Models by datasets"]
    cells = {row["Model"]: row["mvsa-s: Accuracy"] for row in rows}
    assert [cells[name] for name in ("close", "noisy", "single")] == ["89.00 ± 0.00", "45.00 ± 35.36 ?", "30.00 (↓)"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("noisy", "cannot tell: too few seeds"),
        ("single", "top (these runs only)"),
        ("close", "training data differs: few1, and few1 + dev"),
    ],
)
def test_compare_qualifies_its_verdict(run_cli, model, expected):
    assert expected in run_cli("compare", "top", model, "--task", "mvsa-s").out
