"""A row's aggregate scores, and the treatment of degenerate rows in every report."""

import json
from pathlib import Path

import pytest
from helpers import read_leaderboard, write_config, write_samples
from report_helpers import parse_tables, read_measured_rows, write_records


def test_row_aggregates_all_seeds(run_cli):
    write_records("msap", [50, 90, 60, 10, 70])
    (row,) = read_measured_rows(run_cli)
    assert (row["metrics"]["accuracy"], row["seconds_per_500"], row["seeds"]) == (56, 4, [0, 1, 2, 3, 4])
    assert row["deviations"]["accuracy"] == pytest.approx(29.665, abs=1e-3)


def test_middle_three_drops_extreme_seeds(run_cli):
    write_records("msap", [50, 90, 60, 10, 70])
    (row,) = read_measured_rows(run_cli)
    assert row["middle_three"]["accuracy"] == {"mean": 60, "deviation": 10}
    assert "| 60.00 ± 10.00 / 60.00 ± 10.00" in read_leaderboard()


@pytest.mark.parametrize(
    ("gold_count", "predicted_counts", "expected"),
    [(60, [95], False), (60, [96], True), (60, [100, 0], True), (98, [98], False), (98, [100], True)],
)
def test_is_degenerate_applies_threshold(run_cli, gold_count, predicted_counts, expected):
    """The counts are those of the label "yes" among 100 samples: in the test set, and in each seed's predictions."""

    def write_labels(file_name, count):
        rows = [
            {"id": index, "text": f"post {index}", "label": "yes" if index < count else "no"} for index in range(100)
        ]
        Path(file_name).write_text(json.dumps(rows))

    write_labels("test.json", gold_count)
    write_config(tasks={"posts": {"kind": "coarse", "train": write_samples("train.csv")["file"], "test": "test.json"}})
    for seed, count in enumerate(predicted_counts):
        write_labels("predictions.json", count)
        run_cli("score", "predictions.json", "--name", "mine", "--seed", seed)
    rows = run_cli("leaderboard", "--format", "json").json
    assert {row["model"]: row["degenerate"] for row in rows} == {"mine": expected, "majority": False}


@pytest.mark.parametrize("options", [[], ["--wide"]])
@pytest.mark.parametrize("report_format", ["markdown", "html", "latex"])
def test_degenerate_row_is_marked_in_text_reports(run_cli, run_models, report_format, options):
    run_models("constant")
    assert "(degenerate)" in run_cli("leaderboard", "--format", report_format, *options).out


def test_degenerate_row_is_excluded_from_ranking(run_cli, run_models):
    run_models("constant", "good-llm", "weak-llm")
    rows = run_cli("leaderboard", "--format", "json").json
    assert [(row["model"], row["degenerate"]) for row in rows][2:] == [("weak-llm", False), ("constant", True)]
    assert rows[-1]["tied_with_best"] is None
    scores = run_cli("leaderboard", "--baseline", "good-llm", "--format", "json").json
    assert {(s["best"], s["p"], s["degenerate"]) for s in scores if s["model"] == "constant"} == {(False, None, True)}


def test_compare_makes_no_claim_about_degenerate_row(run_cli, run_models):
    run_models("constant", "best-prompt")
    result = run_cli("compare", "best-prompt", "constant", "--format", "json").json[1]
    assert result["p"] < 0.001
    assert not result["different"]
    assert "constant is degenerate" in run_cli("compare", "best-prompt", "constant").out


def test_baseline_is_not_best_among_degenerate_rows(run_cli, run_models):
    run_models("constant")
    assert "Best" not in parse_tables(run_cli("leaderboard").out)["posts"][0]
    assert not any(score["best"] for score in run_cli("leaderboard", "--wide", "--format", "json").json)
