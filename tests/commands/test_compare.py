"""`bench compare`, and the same statistics in the leaderboard."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import read_json_lines, write_config
from scipy import stats

from bench.scoring.bootstrap import RESAMPLE_COUNT, PostCounts, resample_scores
from bench.scoring.outcomes import Outcome

SAMPLE_COUNT = 66
INDICES = np.arange(SAMPLE_COUNT)
# The accuracy of each row on each sample. "close" has 1 more error than "best", and "worse" has 10 more.
BEST = 100.0 * (INDICES % 3 > 0)
CLOSE = BEST * (INDICES != 1)
WORSE = BEST * (INDICES > 14)


@pytest.fixture(autouse=True)
def score_rows(run_cli, isolate_environment):
    write_config()
    gold = [json.loads(line) for line in run_cli("data", "export", "demo-coarse").out.splitlines()]
    for name, accuracies in (("best", BEST), ("close", CLOSE), ("worse", WORSE)):
        rows = [
            {"id": row["id"], "label": row["label"] if accuracy else ""}
            for row, accuracy in zip(gold, accuracies, strict=True)
        ]
        Path("predictions.json").write_text(json.dumps(rows))
        run_cli("score", "predictions.json", "--name", name, "--seed", 0)


def compare_accuracy(run_cli, first, second):
    return run_cli("compare", first, second, "--format", "json").json[0]


def resample_accuracy(name):
    outcomes = [Outcome.from_json(row) for row in read_json_lines(f"runs/*/{name}-*/predictions.jsonl")]
    return resample_scores([PostCounts("coarse", outcomes)])[0].get_scores("accuracy")


def test_compare_matches_a_t_test_with_the_bootstrap_standard_error(run_cli):
    standard_error = np.std(resample_accuracy("best") - resample_accuracy("worse"), dtype=float)
    # A standard deviation estimated from B resamples has a relative standard error of about 1 / sqrt(2 B).
    monte_carlo_error = (2 * RESAMPLE_COUNT) ** -0.5
    assert standard_error == pytest.approx(stats.sem(BEST - WORSE, ddof=0), rel=3 * monte_carlo_error)

    result = compare_accuracy(run_cli, "best", "worse")
    expected_difference = 100 * 10 / SAMPLE_COUNT
    assert result["difference"] == pytest.approx(expected_difference)
    expected_p = 2 * stats.t.sf(expected_difference / standard_error, SAMPLE_COUNT - 1)
    assert result["p"] == pytest.approx(expected_p, rel=1e-4)  # the draws are float32


def test_compare_detects_a_difference_that_an_unpaired_test_misses(run_cli):
    assert compare_accuracy(run_cli, "best", "worse")["p"] < 0.01 < 0.05 < stats.ttest_ind(BEST, WORSE).pvalue


def test_compare_gives_identical_rows_a_p_value_of_one(run_cli):
    assert compare_accuracy(run_cli, "best", "best")["p"] == 1


def test_compare_reports_an_insignificant_difference(run_cli):
    assert "cannot tell" in run_cli("compare", "best", "close").out


def test_compare_suggests_the_closest_row_name(run_cli):
    assert "Did you mean 'worse'?" in run_cli("compare", "best", "wors", code=2).err


def test_leaderboard_marks_ties_with_the_best_row(run_cli):
    ties = {row["model"]: row["tied_with_best"] for row in run_cli("leaderboard", "--format", "json").json}
    assert ties == {"best": True, "close": True, "worse": False, "majority": False}


def test_leaderboard_interval_matches_the_binomial_interval(run_cli):
    interval = run_cli("leaderboard", "--format", "json").json[0]["intervals"]["accuracy"]
    expected = 100 * np.array(stats.binom.interval(0.95, SAMPLE_COUNT, 2 / 3)) / SAMPLE_COUNT
    assert interval == pytest.approx(expected, abs=1.6)  # one sample is 1.52 points
