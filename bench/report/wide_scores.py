"""Selects and tests the scores of the wide table, which has a row for each model and columns for each task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench.contracts import PublishedResult, TestImages
from bench.errors import BenchError
from bench.report.caveats import list_caveats
from bench.report.options import ReportOptions, validate_names
from bench.report.resources import RESOURCE_METRICS, TIME_METRIC
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable, select_current_tables, validate_row_names
from bench.report.variants import SortKey
from bench.scoring.significance import ALPHA, apply_holm_correction, has_too_few_seeds


@dataclass(frozen=True)
class WideScore:
    """One cell of the wide table. The field names are the keys of the JSON output."""

    model: str
    task: str
    metric: str
    source: str
    mean: float | None
    """It is None for a resource metric that is unknown."""
    deviation: float | None
    best: bool = False
    difference: float | None = None
    """`mean` minus that of the baseline."""
    p: float | None = None
    """The p-value of `difference`, with Holm's correction over the whole table."""
    degenerate: bool = False
    p_posts_only: float | None = None
    """Like `p`, without the variance between seeds."""
    single_seed_test: bool = False
    """This row or the baseline has one seed, so `p` omits its variance between seeds."""
    caveats: Sequence[str] = ()
    model_name: str | None = None
    variant: Mapping[str, Any] = field(default_factory=dict)
    training: str | None = None
    train_task: str | None = None
    test_images: TestImages = "original"
    hardware: str | None = None
    """Where `mean` was measured, if it is a time."""

    @property
    def too_few_seeds(self) -> bool:
        return self.p is not None and self.p_posts_only is not None and has_too_few_seeds(self.p, self.p_posts_only)

    @property
    def significance_mark(self) -> str:
        if self.p is None or self.p >= ALPHA:
            return "?" * self.too_few_seeds
        arrow = "↑" if (self.difference or 0) > 0 else "↓"
        return f"({arrow})" if self.single_seed_test else arrow


def compute_wide_scores(tables: Sequence[LeaderboardTable], options: ReportOptions) -> list[WideScore]:
    """Return the scores that `options` selects from the current ones of `tables`, grouped by model."""
    tables = select_current_tables(tables)
    _validate_options(tables, options)
    entries = [entry for table in tables for entry in _iterate_scores(table, options)]
    entries.sort(key=lambda entry: (entry[0], entry[1].model))
    return _correct_p_values([score for _, score in entries])


def _iterate_scores(table: LeaderboardTable, options: ReportOptions) -> Iterator[tuple[SortKey, WideScore]]:
    """Yield each score of `table` that `options` selects, after the key that orders its row."""
    baseline = table.find_row(options.baseline) if options.baseline else None
    row_indices = _select_row_indices(table, options)
    rows = list(row_indices)
    models = options.models
    results = [r for r in table.published_results if (r.printed_name in models if models else r.cited)]
    for metric in options.metrics or table.headline_metrics:
        if metric in RESOURCE_METRICS:
            for row, index in row_indices.items():
                yield (False, index, row.sort_key), _build_resource_score(table, row, metric, rows)
        elif metric in table.metrics:
            best_mean = _find_best_mean(rows, metric)
            for row, index in row_indices.items():
                yield (False, index, row.sort_key), _build_measured_score(table, row, metric, best_mean, baseline)
            for result in results:
                if metric in result.metrics:
                    index = models.index(result.printed_name) if models else 0
                    yield (True, index), _build_published_score(table, result, metric)


def _select_row_indices(table: LeaderboardTable, options: ReportOptions) -> dict[LeaderboardRow, int]:
    """Return the rows of `table` to show, each with the index of its name in `options.models`.

    A row's full name takes precedence over a name that selects several rows. An unlisted baseline has the index -1.
    """
    if not options.models:
        return dict.fromkeys(table.current_rows, 0)
    row_indices: dict[LeaderboardRow, int] = {}
    for index, name in enumerate(options.models):
        for row in table.select_rows(name):
            if row not in row_indices or name == table.get_stored_name(row):
                row_indices[row] = index
    if options.baseline and (baseline := table.find_row(options.baseline)):
        row_indices.setdefault(baseline, -1)
    return row_indices


def _find_best_mean(rows: Sequence[LeaderboardRow], metric: str) -> float | None:
    """Return the highest rounded mean of `metric`, or None if only unranked rows compete with it."""
    means = [round(row.compute_mean_std(metric).mean, 2) for row in rows if row.is_ranked]
    return max(means) if len(means) > 1 or len(means) == len(rows) > 0 else None


def _build_measured_score(
    table: LeaderboardTable, row: LeaderboardRow, metric: str, best_mean: float | None, baseline: LeaderboardRow | None
) -> WideScore:
    mean_std = row.compute_mean_std(metric)
    is_best = row.is_ranked and round(mean_std.mean, 2) == best_mean
    score = replace(_create_score(table, row, metric, mean_std.mean), deviation=mean_std.deviation, best=is_best)
    if not baseline or row is baseline or row.is_degenerate or baseline.is_degenerate:
        return score
    difference = table.compute_difference(row, baseline, metric)
    return replace(
        score,
        difference=difference.mean,
        p=difference.p,
        p_posts_only=difference.p_posts_only,
        single_seed_test=row.has_single_seed or baseline.has_single_seed,
    )


def _build_resource_score(
    table: LeaderboardTable, row: LeaderboardRow, metric: str, displayed_rows: Sequence[LeaderboardRow]
) -> WideScore:
    """Return the resource `metric` of `row`. It is best if it is the lowest of unequal ones in `displayed_rows`."""
    resource = RESOURCE_METRICS[metric]
    value = resource.get_value(row)
    score = _create_score(table, row, metric, value)
    if value is None:
        return score
    is_time = metric == TIME_METRIC
    competitors = [
        other for other in displayed_rows if other.is_ranked and not (is_time and other.hardware != row.hardware)
    ]
    values = [other_value for other_value in map(resource.get_value, competitors) if other_value is not None]
    is_lowest = len({*map(resource.format_value, values)}) > 1 and resource.format_value(
        min(values)
    ) == resource.format_value(value)
    is_best = resource.is_lower_better and row.is_ranked and is_lowest
    return replace(score, best=is_best, hardware=row.hardware if is_time else None)


def _create_score(table: LeaderboardTable, row: LeaderboardRow, metric: str, mean: float | None) -> WideScore:
    return WideScore(
        table.get_row_name(row),
        table.title,
        metric,
        row.latest.source,
        mean,
        deviation=None,
        degenerate=row.is_degenerate,
        caveats=list_caveats(row),
        model_name=row.model_name,
        variant=row.variant,
        training=row.training,
        train_task=row.latest.train_task,
        test_images=row.latest.test_images,
    )


def _build_published_score(table: LeaderboardTable, result: PublishedResult, metric: str) -> WideScore:
    paper = result.table if result.cited else result.table.partition(" Table")[0]
    name = f"{result.printed_name} [{paper}]"
    mean, deviation = result.metrics[metric], result.deviations.get(metric)
    return WideScore(name, table.title, metric, "published", mean, deviation, caveats=list(result.flags))


def _correct_p_values(scores: Sequence[WideScore]) -> list[WideScore]:
    """Return `scores` with Holm's correction applied to their p-values, rounded to four significant digits."""
    tested = [
        (score.p, score.p_posts_only) for score in scores if score.p is not None and score.p_posts_only is not None
    ]
    corrected, corrected_posts_only = (
        (float(f"{p:.4g}") for p in apply_holm_correction([pair[index] for pair in tested])) for index in (0, 1)
    )
    return [
        score if score.p is None else replace(score, p=next(corrected), p_posts_only=next(corrected_posts_only))
        for score in scores
    ]


def _validate_options(tables: Sequence[LeaderboardTable], options: ReportOptions) -> None:
    published_names = [result.printed_name for table in tables for result in table.published_results]
    validate_row_names(tables, "model", options.models, published_names)
    validate_row_names(tables, "baseline", [options.baseline] if options.baseline else [])
    validate_names("metric", options.metrics, [*(m for table in tables for m in table.metrics), *RESOURCE_METRICS])
    for table in tables:
        if options.baseline and not table.select_rows(options.baseline):
            raise BenchError(f"the baseline {options.baseline} has no row on {table.title}. Choose tasks with --task.")
