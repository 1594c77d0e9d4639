"""Converts leaderboard rows to the points, reference lines and notes that all score figures share."""

import statistics
from collections.abc import Iterator, Sequence
from itertools import chain, count

from bench.errors import BenchError, describe_unknown_name
from bench.report.figures.data import Point, Reference
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable
from bench.scoring.metrics import METRIC_TITLES

# Superscript digits would read as part of a name such as "smollm2".
_FOOTNOTE_MARKS = "*†‡§¶"


def select_metric(table: LeaderboardTable, metric: str | None) -> str:
    """Return `metric`, or else the primary metric of `table`. A metric that `table` lacks raises `BenchError`."""
    if metric is not None and metric not in table.metrics:
        raise BenchError(f"{table.title}: {describe_unknown_name('metric', metric, table.metrics)}")
    return metric or table.primary_metric


def format_score_title(metric: str) -> str:
    return f"{METRIC_TITLES[metric]} (%)"


def select_rows(table: LeaderboardTable, names: Sequence[str]) -> list[LeaderboardRow]:
    """Return the baselines of `table` and its rows with a model name or row name in `names`, or else all rows."""
    selected: set[LeaderboardRow] = set()
    for name in names:
        if not (matches := table.select_rows(name, include_variants=True)):
            valid_names = dict.fromkeys(alias for row in table.rows for alias in (row.model_name, row.latest.model))
            raise BenchError(f"{table.title}: {describe_unknown_name('row', name, valid_names)}")
        selected.update(matches)
    return [row for row in table.rows if not names or row.is_baseline or row in selected]


def build_point(row: LeaderboardRow, x: float, metric: str) -> Point:
    """Return the unlabelled point of `row` at `x`. It is hollow if `row` is degenerate."""
    return Point("", x, row.compute_mean_std(metric).mean, row.compute_interval(metric), row.is_degenerate)


def build_baseline_references(table: LeaderboardTable, rows: Sequence[LeaderboardRow], metric: str) -> list[Reference]:
    """Return a line for each distinct score of each baseline in `rows`. A task's sweep repeats its baselines."""
    rows_by_model: dict[str, dict[float, LeaderboardRow]] = {}
    for row in rows:
        if row.is_baseline and not row.is_replaced:
            rows_by_model.setdefault(row.model_name, {}).setdefault(row.compute_mean_std(metric).mean, row)
    return [
        Reference(model_name if len(rows_by_score) == 1 else table.get_row_name(row), score)
        for model_name, rows_by_score in rows_by_model.items()
        for score, row in rows_by_score.items()
    ]


def describe_intervals(points: Sequence[Point]) -> list[str]:
    """Return the note that explains the error bars of `points`, if they have any."""
    return ["Bars: 95% intervals over test posts."] if any(point.interval for point in points) else []


def mark_conditions(groups: Sequence[Sequence[LeaderboardRow]]) -> tuple[list[str], list[str]]:
    """Return the footnote marks of each of `groups`, and the notes that explain them.

    Each group has one label in the figure. It is marked if its training data differs from that of most groups, and
    for each input condition that other groups lack.
    """
    groups = [[row for row in rows if not row.is_baseline] for rows in groups]
    trainings = [", ".join(dict.fromkeys(row.training_description for row in rows)) for rows in groups]
    if not any(trainings):
        return [""] * len(groups), []
    usual_training = statistics.mode(filter(None, trainings))
    conditions = [
        [f"Training data: {training}."] * (training not in ("", usual_training))
        + list(dict.fromkeys(condition for row in rows for condition in _iterate_conditions(row)))
        for rows, training in zip(groups, trainings, strict=True)
    ]
    distinct = list(dict.fromkeys(condition for group_conditions in conditions for condition in group_conditions))
    shared = [c for c in distinct if all(c in own for own, rows in zip(conditions, groups, strict=True) if rows)]
    symbols = chain(_FOOTNOTE_MARKS, map("[{}]".format, count(1)))
    marks = {condition: next(symbols) for condition in distinct if condition not in shared}
    exception = " unless marked" * (len(set(filter(None, trainings))) > 1)
    return (
        ["".join(mark for condition, mark in marks.items() if condition in own) for own in conditions],
        [f"Training data{exception}: {usual_training}.", *shared, *(mark + text for text, mark in marks.items())],
    )


def _iterate_conditions(row: LeaderboardRow) -> Iterator[str]:
    if row.class_prior == "estimated":
        yield "Estimated class prior."
    if row.latest.images == "none":
        yield "Every image was blank."
    if row.latest.images == "captions":
        yield "Captions replaced the images."
