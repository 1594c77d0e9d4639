"""The data of a figure of score against time, cost or parameter count, with its Pareto fronts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from bench.errors import BenchError
from bench.report.figures import rows as figure_rows
from bench.report.figures.data import Point, ScoreData, Series
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable

Resource = Literal["time", "cost", "parameters"]
MAX_LABEL_COUNT = 30


class _ResourceAxis(NamedTuple):
    title: str
    noun: str
    remedy: str
    get_value: Callable[[LeaderboardRow], float | None]


_AXES: Mapping[Resource, _ResourceAxis] = {
    "time": _ResourceAxis("Seconds per 500 samples", "time", "Run `bench time`.", lambda row: row.seconds_per_500),
    "cost": _ResourceAxis(
        "Cost per 500 samples", "cost", "Only a model with prices has one.", lambda row: row.cost_per_500
    ),
    "parameters": _ResourceAxis(
        "Parameters",
        "parameter count",
        "It is stored when a local model runs.",
        lambda row: row.parameter_count,
    ),
}


def build_tradeoff_data(
    table: LeaderboardTable, resource: Resource, metric: str | None = None, models: Sequence[str] = ()
) -> ScoreData:
    """Return `metric` against `resource` for the rows of `table` that `models` selects.

    Times have a series and a front for each hardware. A baseline is a reference line, since it uses almost no
    resources on any hardware, and so it bounds every front from below. If no row has `resource`, raise `BenchError`.
    """
    axis = _AXES[resource]
    metric = figure_rows.select_metric(table, metric)
    selected = figure_rows.select_rows(table, models)
    values = {row: value for row in selected if (value := axis.get_value(row)) is not None}
    if not values:
        raise BenchError(f"no {'selected ' * bool(models)}row of {table.title} has a {axis.noun}. {axis.remedy}")
    rows = [row for row in values if not row.is_baseline] or list(values)
    references = figure_rows.build_baseline_references(table, selected, metric)
    baseline_score = max((reference.score for reference in references), default=-math.inf)

    marks, condition_notes = figure_rows.mark_conditions([[row] for row in rows])
    points_by_series: dict[str, list[Point]] = {}
    for row, mark in zip(rows, marks, strict=True):
        point = figure_rows.build_point(row, values[row], metric)
        is_excluded = row.is_replaced or not row.is_ranked
        series_name = (row.hardware or "unknown hardware") if resource == "time" else ""
        points_by_series.setdefault(series_name, []).append(
            replace(point, label=_format_label(table, row) + mark, is_hollow=is_excluded)
        )
    series = [Series(name, _mark_front(points, baseline_score)) for name, points in points_by_series.items()]
    points = [point for one_series in series for point in one_series.points]

    notes = [*figure_rows.describe_intervals(points), *_describe_fronts(series, bool(references)), *condition_notes]
    if missing_count := sum(not row.is_baseline and row not in values for row in selected):
        notes.append(f"Rows without a {axis.noun}: {missing_count}.")
    if unselected_count := len(table.rows) - len(selected):
        notes.append(f"Rows not selected: {unselected_count}.")
    if len(points) > MAX_LABEL_COUNT:
        series = _limit_labels(series)
        notes.append(f"{MAX_LABEL_COUNT} of {len(points)} rows are labelled: the front, then the highest scores.")
    score_title = figure_rows.format_score_title(metric)
    return ScoreData("tradeoff", table.title, axis.title, score_title, tuple(series), tuple(references), tuple(notes))


def _format_label(table: LeaderboardTable, row: LeaderboardRow) -> str:
    label = table.get_row_name(row) + row.status_suffix
    test_images = row.latest.test_images
    return label if test_images == "original" or test_images in label else f"{label} ({test_images} images)"


def _mark_front(points: Sequence[Point], baseline_score: float) -> tuple[Point, ...]:
    """Return `points` sorted by `x`, with `is_on_front` set on the filled ones that nothing dominates."""
    marked = []
    best_score, best_x = baseline_score, -math.inf
    for point in sorted(points, key=lambda point: (point.x, -point.score, point.label)):
        is_on_front = not point.is_hollow and (
            point.score > best_score or (point.score, point.x) == (best_score, best_x)
        )
        if is_on_front:
            best_score, best_x = point.score, point.x
        marked.append(replace(point, is_on_front=is_on_front))
    return tuple(marked)


def _describe_fronts(series: Sequence[Series], has_baseline: bool) -> list[str]:
    points = [point for one_series in series for point in one_series.points]
    scope = " of each hardware" * (len(series) > 1) + ", above the baseline" * has_baseline
    notes = {
        f"Bold: the Pareto front{scope}.": any(point.is_on_front for point in points),
        "Hollow: excluded from the front.": any(point.is_hollow for point in points),
    }
    return [note for note, applies in notes.items() if applies]


def _limit_labels(series: Sequence[Series]) -> list[Series]:
    """Return `series` with only `MAX_LABEL_COUNT` labels: those of the fronts, then those of the highest scores."""
    points = [point for one_series in series for point in one_series.points]
    labelled = set(sorted(points, key=lambda point: (not point.is_on_front, -point.score))[:MAX_LABEL_COUNT])
    return [Series(s.name, tuple(p if p in labelled else replace(p, label="") for p in s.points)) for s in series]
