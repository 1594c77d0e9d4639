from pathlib import Path

import pytest
from helpers import write_config

from bench.scoring.bootstrap import MAX_RESAMPLED_PARTS, PostCounts, resample_scores
from bench.scoring.outcomes import Outcome


def test_aspects_of_one_post_are_resampled_together(run_cli):
    rows = "".join(f"post {n},a{k},{'yes' if n % 2 else 'no'}\n" for n in range(30) for k in range(9))
    Path("test.csv").write_text("text,aspect,label\n" + rows)
    Path("train.csv").write_text("text,aspect,label\na,a,yes\nb,b,yes\nc,c,no\n")
    write_config(tasks={"reviews": {"kind": "aspect", "train": "train.csv", "test": "test.csv"}})
    low, high = run_cli("run", "--format", "json").json[0]["intervals"]["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * 50 / 30**0.5, abs=4)


def test_resample_scores_covers_only_the_largest_parts():
    outcomes = [Outcome(str(index), "a", "a", part=f"p{min(index, 999)}") for index in range(1020)]
    (draws,) = resample_scores([PostCounts("coarse", outcomes)])
    assert len(draws.scores) == 1 + MAX_RESAMPLED_PARTS
    assert set(draws.get_scores("accuracy", "p999")) == {100}


def test_trial_counts_are_the_denominators_of_the_metrics():
    pairs = [("yes", "yes")] * 2 + [("yes", "no")] * 4 + [("no", "no")] * 14
    (draws,) = resample_scores([PostCounts("coarse", [Outcome(str(i), *pair) for i, pair in enumerate(pairs)], "yes")])
    expected = {"accuracy": 20, "precision": 2, "recall": 6, "f1": 4, "macro_f1": 4 / (1 / 4 + 1 / 16)}
    assert {metric: draws.get_trial_count(metric) for metric in expected} == pytest.approx(expected)


def test_trial_count_is_at_most_the_post_count():
    outcomes = [Outcome(str(index), "a", "a", post=f"p{index % 3}") for index in range(12)]
    assert resample_scores([PostCounts("aspect", outcomes)])[0].get_trial_count("accuracy") == 3
