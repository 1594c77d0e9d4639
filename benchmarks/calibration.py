"""Estimates the coverage of confidence intervals and the false positive rate of paired tests, on simulated runs.

python benchmarks/calibration.py
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.contracts import Kind
from bench.report.markdown import render_table
from bench.scoring import bootstrap, metrics, significance
from bench.scoring.outcomes import Outcome

LABELS = "abc"
LABEL_PROBABILITIES = [0.6, 0.3, 0.1]
MEAN_ACCURACY = 0.65
# The probability that a run uses a post's shared difficulty instead of an independent draw.
SHARED_DIFFICULTY_PROBABILITY = 0.6
POPULATION_POST_COUNT = 40_000
METRICS_BY_KIND: dict[Kind, list[str]] = {
    "coarse": ["accuracy", "weighted_f1"],
    "aspect": ["accuracy", "weighted_f1"],
    "mabsa": ["micro_f1"],
}


class CalibrationRates(NamedTuple):
    """Percentages of the trials."""

    coverage: float
    false_positives: float
    false_positives_posts_only: float
    """Those of a test that ignores the variance between seeds."""


def simulate_runs(
    kind: Kind, post_count: int, accuracies: Sequence[float], rng: np.random.Generator
) -> list[list[Outcome]]:
    """Return the outcomes of a run on `post_count` posts for each expected accuracy in `accuracies`.

    A post's difficulty is shared by all runs and by its aspects, as on real data.
    """
    post_indices = np.repeat(np.arange(post_count), 1 if kind == "coarse" else rng.integers(1, 4, post_count))
    gold = rng.choice(3, len(post_indices), p=LABEL_PROBABILITIES)
    shared_difficulty = rng.random(post_count)[post_indices]
    runs = []
    for accuracy in accuracies:
        is_shared = rng.random(post_count)[post_indices] < SHARED_DIFFICULTY_PROBABILITY
        is_correct = np.where(is_shared, shared_difficulty, rng.random(post_count)[post_indices]) < accuracy
        predicted = np.where(is_correct, gold, (gold + rng.integers(1, 3, len(gold))) % 3)
        rows = list(zip(post_indices.tolist(), gold.tolist(), predicted.tolist(), strict=True))
        runs.append(_build_span_outcomes(rows) if kind == "mabsa" else _build_label_outcomes(rows))
    return runs


def _build_label_outcomes(rows: Sequence[tuple[int, int, int]]) -> list[Outcome]:
    """Return an outcome for each (post index, gold label index, predicted label index) in `rows`."""
    return [
        Outcome(str(index), LABELS[gold], LABELS[predicted], post=f"p{post_index}")
        for index, (post_index, gold, predicted) in enumerate(rows)
    ]


def _build_span_outcomes(rows: Sequence[tuple[int, int, int]]) -> list[Outcome]:
    """Return an extraction outcome for each post in `rows`. A wrong label other than the first omits the span."""
    gold_spans = defaultdict[int, list[object]](list)
    predicted_spans = defaultdict[int, list[object]](list)
    for post_index, gold, predicted in rows:
        start = len(gold_spans[post_index])
        gold_spans[post_index].append((start, start + 1, LABELS[gold]))
        if predicted in (gold, 0):
            predicted_spans[post_index].append((start, start + 1, LABELS[predicted]))
    return [Outcome(str(index), tuple(spans), tuple(predicted_spans[index])) for index, spans in gold_spans.items()]


def estimate_rates(
    kind: Kind, post_count: int, seed_count: int, seed_deviation: float, trial_count: int
) -> dict[str, CalibrationRates]:
    """Return the rates of each metric of `kind`, over `trial_count` comparisons of two equal models.

    Each model has `seed_count` runs on `post_count` posts, whose expected accuracies have the standard deviation
    `seed_deviation`. An interval's true value is the mean population score of the runs that it is computed from.
    """
    rng = np.random.default_rng(0)

    def score_run(run: Sequence[Outcome]) -> dict[str, float]:
        return metrics.compute_scores(kind, metrics.sum_counts(run))

    accuracy_grid = np.linspace(0.3, 1, 8)
    population_scores = [
        score_run(simulate_runs(kind, POPULATION_POST_COUNT, [accuracy], rng)[0]) for accuracy in accuracy_grid
    ]
    counts_by_metric = {metric: Counter[str]() for metric in METRICS_BY_KIND[kind]}
    for _ in range(trial_count):
        accuracies = rng.normal(MEAN_ACCURACY, seed_deviation, 2 * seed_count).tolist()
        runs = simulate_runs(kind, post_count, accuracies, rng)
        run_draws = bootstrap.resample_scores([bootstrap.PostCounts(kind, run) for run in runs])
        run_scores = [score_run(run) for run in runs]
        for metric, counts in counts_by_metric.items():
            values = np.array([scores[metric] for scores in run_scores])
            draws = np.array([draws.get_scores(metric) for draws in run_draws], float)
            trial_counts = np.array([draws.get_trial_count(metric) for draws in run_draws])
            first, second = (
                significance.RowScores(
                    tuple(range(seed_count)),
                    values[run_slice],
                    draws[run_slice],
                    post_count,
                    trial_counts[run_slice].mean(),
                )
                for run_slice in (slice(seed_count), slice(seed_count, None))
            )
            polynomial = np.polyfit(accuracy_grid, [scores[metric] for scores in population_scores], 2)
            true_score = np.polyval(polynomial, accuracies[:seed_count]).mean()
            low, high = first.compute_interval()
            difference = significance.compute_difference(first, second)
            counts["coverage"] += bool(low <= true_score <= high)
            counts["false_positives"] += difference.p < significance.ALPHA
            counts["false_positives_posts_only"] += difference.p_posts_only < significance.ALPHA
    return {
        metric: CalibrationRates(**{name: 100 * count / trial_count for name, count in counts.items()})
        for metric, counts in counts_by_metric.items()
    }


def estimate_single_run_coverage(kind: Kind, post_count: int, accuracy: float, trial_count: int) -> dict[str, float]:
    """Return each metric's coverage in percent, over `trial_count` runs on `post_count` posts with `accuracy`."""
    rng = np.random.default_rng(0)
    population = simulate_runs(kind, POPULATION_POST_COUNT, [accuracy], rng)[0]
    true_scores = metrics.compute_scores(kind, metrics.sum_counts(population))
    covered_counts = Counter[str]()
    for _ in range(trial_count):
        (run,) = simulate_runs(kind, post_count, [accuracy], rng)
        scores = metrics.compute_scores(kind, metrics.sum_counts(run))
        (draws,) = bootstrap.resample_scores([bootstrap.PostCounts(kind, run)])
        for metric in metrics.METRICS[kind][:3]:
            low, high = significance.RowScores(
                (0,),
                np.array([scores[metric]]),
                draws.get_scores(metric)[None],
                post_count,
                draws.get_trial_count(metric),
            ).compute_interval()
            covered_counts[metric] += low <= true_scores[metric] <= high
    return {metric: 100 * count / trial_count for metric, count in covered_counts.items()}


def render_small_sample_coverage(trial_count: int) -> str:
    """Return a table of the lowest coverage among each kind's metrics, on small samples and near 100%."""
    rows = [
        {"Posts": str(post_count), "Accuracy, %": f"{100 * accuracy:g}"}
        | {
            f"{kind}, %": f"{min(estimate_single_run_coverage(kind, post_count, accuracy, trial_count).values()):.1f}"
            for kind in METRICS_BY_KIND
        }
        for post_count, accuracy in ((10, 0.65), (10, 0.95), (30, 0.65), (30, 0.95), (100, 0.8), (100, 0.99))
    ]
    return render_table(rows)


def main() -> None:
    rows = [
        {
            "Kind": kind,
            "Seeds": str(seed_count),
            "Seed deviation, points": f"{100 * seed_deviation:g}",
            "Metric": metric,
            "Interval covers the truth, %": f"{rates.coverage:.1f}",
            "Called different, %": f"{rates.false_positives:.1f}",
            "The same on posts only, %": f"{rates.false_positives_posts_only:.1f}",
        }
        for kind in METRICS_BY_KIND
        for seed_count, seed_deviation in ((1, 0), (5, 0), (5, 0.04))
        for metric, rates in estimate_rates(kind, 400, seed_count, seed_deviation, trial_count=1000).items()
    ]
    print(render_table(rows), render_small_sample_coverage(trial_count=300), sep="\n\n")


if __name__ == "__main__":
    main()
