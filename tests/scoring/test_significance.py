"""Intervals and paired tests. benchmarks/calibration.py runs the same simulations at full size."""

import itertools
import sys

import numpy as np
import pytest
from helpers import PROJECT_ROOT
from scipy import stats

from bench.scoring.significance import RowScores, apply_holm_correction, compute_difference

sys.path.append(str(PROJECT_ROOT / "benchmarks"))
import calibration


@pytest.mark.parametrize("kind", ["coarse", "aspect", "mabsa"])
def test_simulated_error_rates_are_near_alpha(kind):
    seed_deviation = 0.05 if kind == "coarse" else 0
    rates = calibration.estimate_rates(
        kind, post_count=120, seed_count=3, seed_deviation=seed_deviation, trial_count=100
    )
    assert all(88 <= rate.coverage <= 99 for rate in rates.values())
    assert all(rate.false_positives <= 10 for rate in rates.values())
    if kind == "coarse":  # the false positive rate of a test that ignores the variance between seeds
        assert rates["accuracy"].false_positives_posts_only > 12


def test_compute_difference_matches_scipy_on_an_exhaustive_bootstrap():
    """All n**n resamples give exactly the plug-in variance, so t is scipy's paired t times sqrt(n / (n - 1))."""
    first = np.array([100.0, 5, 95, 100, 0, 95])
    second = np.array([0.0, 100, 5, 0, 100, 0])
    count = len(first)
    resamples = np.array(list(itertools.product(range(count), repeat=count)))
    rows = [
        RowScores((1,), scores.mean()[None], scores[resamples].mean(1)[None], count, count)
        for scores in (first, second)
    ]
    reference = stats.ttest_rel(first, second)
    expected_p = 2 * stats.t.sf(reference.statistic * np.sqrt(count / (count - 1)), reference.df)

    difference = compute_difference(*rows)
    assert difference.degrees_of_freedom == pytest.approx(reference.df)
    assert [difference.p, difference.p_posts_only] == pytest.approx([expected_p] * 2, rel=1e-9)


def test_apply_holm_correction_is_monotonic_in_rank():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def build_binomial_scores(success_count, post_count):
    """Return the scores of one run with `success_count` correct answers on `post_count` posts."""
    draws = 100 * np.random.default_rng(0).binomial(post_count, success_count / post_count, (1, 2000)) / post_count
    return RowScores((1,), np.array([100 * success_count / post_count]), draws, post_count, post_count)


@pytest.mark.parametrize(("success_count", "post_count"), [(10, 10), (0, 10), (1, 1), (4998, 5000)])
def test_score_interval_matches_clopper_pearson_near_the_limits(success_count, post_count):
    low, high = build_binomial_scores(success_count, post_count).compute_interval()
    expected = stats.binomtest(success_count, post_count).proportion_ci()
    assert low == pytest.approx(100 * expected.low, abs=1e-3)
    assert high >= 100 * expected.high - 1e-3


def test_score_interval_is_the_percentile_interval_on_a_large_sample():
    scores = build_binomial_scores(260, 400)
    assert scores.compute_interval() == pytest.approx(np.sort(scores.draws[0])[[50, -51]])


@pytest.mark.parametrize(("second_success_count", "expected"), [(10, (-30.85, 30.85)), (0, (38.3, 100))])
def test_difference_interval_has_width_without_variance(second_success_count, expected):
    difference = compute_difference(build_binomial_scores(10, 10), build_binomial_scores(second_success_count, 10))
    assert difference.compute_interval() == pytest.approx(expected, abs=0.01)
