"""Confidence intervals and paired tests, from runs' scores and their bootstrap draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betaincinv, stdtr, stdtrit

ALPHA = 0.05
# With fewer successes or failures than this, the percentile bootstrap is too narrow. With none, it has no width.
MIN_BOOTSTRAP_OUTCOMES = 15


@dataclass(frozen=True)
class RowScores:
    """One metric of the runs of one row."""

    seeds: tuple[int, ...]
    values: NDArray[Any]
    """[runs]"""
    draws: NDArray[Any]
    """[runs, resamples]"""
    post_count: int
    trial_count: float
    """The size of a binomial sample that is about as precise as the metric. See `metrics.count_trials`."""

    def compute_interval(self) -> tuple[float, float]:
        """Return the 95% interval, over posts, of the mean of the runs.

        It is the percentile interval of `draws`. Where that is invalid, it is the union with the Clopper-Pearson
        interval, and for a part that was not resampled it is the latter alone.
        """
        means = np.sort(self.draws.mean(0))
        means = means[~np.isnan(means)]  # a small part can be absent from a resample
        tail_count = int(len(means) * ALPHA / 2)
        bounds = [float(means[tail_count]), float(means[-1 - tail_count])] if len(means) else []
        success_count = self.trial_count * float(self.values.mean()) / 100
        failure_count = self.trial_count - success_count
        if not bounds or min(success_count, failure_count) < MIN_BOOTSTRAP_OUTCOMES:
            bounds += [
                _compute_exact_lower_bound(success_count, failure_count),
                100 - _compute_exact_lower_bound(failure_count, success_count),
            ]
        return round(min(bounds), 4), round(max(bounds), 4)


def _compute_exact_lower_bound(success_count: float, failure_count: float) -> float:
    """Return the lower end of the 95% Clopper-Pearson interval, in percent. The counts may be fractional."""
    return 100 * float(betaincinv(success_count, failure_count + 1, ALPHA / 2)) if success_count > 1e-9 else 0.0


@dataclass(frozen=True)
class Difference:
    mean: float
    p: float
    """The two-sided p-value, which accounts for the sampling of both posts and seeds."""
    standard_error: float
    degrees_of_freedom: float
    p_posts_only: float
    """The p-value for these particular runs, which accounts for the sampling of posts only."""
    post_count: int

    def compute_interval(self) -> tuple[float, float]:
        """Return the 95% interval of the mean difference.

        The standard error is 0 if the rows differ equally on all posts. The margin therefore also covers the largest
        share of posts that a sample of `post_count` can miss, on which the difference may be 100 points the other way.
        """
        unsampled_share = 1 - (ALPHA / 2) ** (1 / self.post_count)
        t_margin = float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2)) * self.standard_error
        low = self.mean - max(t_margin, unsampled_share * (100 + self.mean))
        high = self.mean + max(t_margin, unsampled_share * (100 - self.mean))
        return max(low, -100.0), min(high, 100.0)


def compute_difference(first: RowScores, second: RowScores) -> Difference:
    """Return a t test of `first` minus `second`. Its variance is the paired bootstrap's plus that of the seeds.

    Part of the variance between a row's runs is sampling noise from the posts, which the bootstrap already includes.
    Only the remainder is added, as in two-way clustering (Cameron, Gelbach and Miller, 2011). The degrees of freedom
    are Satterthwaite's.
    """
    mean = float(first.values.mean() - second.values.mean())
    post_count = min(first.post_count, second.post_count)
    post_variance = float((first.draws.mean(0) - second.draws.mean(0)).var())
    post_degrees = max(post_count - 1, 1)
    samples = [(first.values, first.draws), (second.values, second.draws)]
    if first.seeds == second.seeds:  # a seed may also draw the training split, which both models then share
        samples = [(first.values - second.values, first.draws - second.draws)]
    variance = post_variance
    satterthwaite_denominator = post_variance**2 / post_degrees
    for values, draws in samples:
        if (run_count := len(values)) > 1:
            seed_variance = float(values.var(ddof=1)) / run_count
            noise_variance = float((draws - draws.mean(0)).var(1).sum()) / (run_count - 1) / run_count
            if seed_variance > noise_variance:
                variance = variance + seed_variance - noise_variance
                satterthwaite_denominator += seed_variance**2 / (run_count - 1)
    degrees = max(variance**2 / satterthwaite_denominator, 1) if satterthwaite_denominator else post_degrees
    return Difference(
        mean=mean,
        p=_compute_p_value(mean, variance, degrees, post_count),
        standard_error=math.sqrt(variance),
        degrees_of_freedom=degrees,
        p_posts_only=_compute_p_value(mean, post_variance, post_degrees, post_count),
        post_count=post_count,
    )


def _compute_p_value(mean: float, variance: float, degrees_of_freedom: float, post_count: int) -> float:
    if abs(mean) < 1e-9:
        return 1.0
    p = 2 * float(stdtr(degrees_of_freedom, -abs(mean) / math.sqrt(variance))) if variance else 0.0
    # This matches the minimum margin of `Difference.compute_interval`. At 100 points it is the exact sign test.
    minimum_p = 2 * (1 + abs(mean) / 100) ** -post_count
    return min(max(p, minimum_p), 1.0)


def has_too_few_seeds(p: float, p_posts_only: float) -> bool:
    """Return whether the runs differ significantly, and only the variance between their seeds leaves `p` too high."""
    return p_posts_only < ALPHA <= p


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, with Holm's correction for multiple tests."""
    corrected = [1.0] * len(p_values)
    running_max = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_max = min(max(running_max, (len(p_values) - rank) * p_values[index]), 1.0)
        corrected[index] = running_max
    return corrected
