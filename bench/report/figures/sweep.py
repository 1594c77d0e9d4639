"""The data of a figure of score against a swept key."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from bench.errors import BenchError, describe_unknown_name
from bench.report.figures import rows as figure_rows
from bench.report.figures.data import Reference, ScoreData, Series
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable
from bench.report.variants import SortKey, format_swept_value, get_variant_sort_key, is_number
from bench.system.formatting import format_row_name

# Rows of one model with the same swept values can still differ in these fields of their records.
_INPUT_FIELDS = ("training", "train_task", "images")


def build_sweep_data(
    table: LeaderboardTable, key: str | None = None, metric: str | None = None, models: Sequence[str] = ()
) -> ScoreData:
    """Return `metric` against the swept `key`, with a series for each model and combination of the other keys.

    `key` defaults to the only swept key. Baselines, and the rows in `models` that lack `key`, are reference lines.
    """
    metric = figure_rows.select_metric(table, metric)
    selected = figure_rows.select_rows(table, models)
    key = _select_key(table, selected, key)
    rows = [row for row in selected if key in row.variant]
    # A task's sweep applies to baselines too. They are a curve only if it changes their score.
    if len({row.compute_mean_std(metric).mean for row in rows if row.is_baseline}) == 1:
        rows = [row for row in rows if not row.is_baseline] or rows
    rows.sort(key=lambda row: row.get_value_order(key))
    categories = list(dict.fromkeys(format_swept_value(row.variant[key]) for row in rows))
    if len(categories) == 1:
        reason = " Its other values give other test sets, which never share a figure." * bool(table.variant)
        raise BenchError(f"{table.title} has rows for only one value of {key}: {categories[0]}.{reason}")
    is_numeric = all(is_number(row.variant[key]) and math.isfinite(row.variant[key]) for row in rows)

    def get_x(row: LeaderboardRow) -> float:
        value = row.variant[key]
        return float(value if is_numeric else categories.index(format_swept_value(value)))

    curves = dict(_iterate_curves(rows, key))
    unswept_rows = [row for row in selected if models and key not in row.variant and not row.is_baseline]
    marks, condition_notes = figure_rows.mark_conditions([*curves.values(), *([row] for row in unswept_rows)])
    series = tuple(
        Series(name + mark, tuple(figure_rows.build_point(row, get_x(row), metric) for row in curve_rows))
        for (name, curve_rows), mark in zip(curves.items(), marks[: len(curves)], strict=True)
    )
    references = figure_rows.build_baseline_references(table, [row for row in selected if row not in rows], metric)
    references += [
        Reference(table.get_row_name(row) + row.status_suffix + mark, row.compute_mean_std(metric).mean)
        for row, mark in zip(unswept_rows, marks[len(curves) :], strict=True)
    ]
    points = [point for one_series in series for point in one_series.points]
    hollow_notes = ["Hollow: degenerate, nearly every prediction is one label."] * any(p.is_hollow for p in points)
    return ScoreData(
        kind="curves" if is_numeric else "categories",
        title=table.title,
        x_title=key,
        score_title=figure_rows.format_score_title(metric),
        series=series,
        references=tuple(references),
        notes=(*figure_rows.describe_intervals(points), *hollow_notes, *condition_notes),
        categories=() if is_numeric else tuple(categories),
    )


def _select_key(table: LeaderboardTable, rows: Sequence[LeaderboardRow], key: str | None) -> str:
    keys = sorted({name for row in rows for name in row.variant})
    if not keys:
        raise BenchError(f"no selected row of {table.title} stores a swept key. Set a `sweep`, and run `bench run`.")
    if key is None and len(keys) > 1:
        raise BenchError(f"{table.title} has several swept keys. Name one with --key: {', '.join(keys)}")
    if key is not None and key not in keys:
        raise BenchError(f"{table.title}: {describe_unknown_name('swept key', key, keys)}")
    return key or keys[0]


def _iterate_curves(rows: Sequence[LeaderboardRow], key: str) -> Iterator[tuple[str, list[LeaderboardRow]]]:
    """Yield the name and the rows of each curve, sorted by model and then by the values of the other keys."""

    def get_other_settings(row: LeaderboardRow) -> dict[str, Any]:
        record = row.latest
        control = {"test_images": record.test_images} if row.is_ablated else {}
        return {name: value for name, value in sorted((control | record.variant).items()) if name != key}

    def get_curve_order(row: LeaderboardRow) -> tuple[str, SortKey]:
        return row.model_name, get_variant_sort_key(get_other_settings(row), row.latest.name_indices)

    groups: dict[str, list[LeaderboardRow]] = {}
    for row in sorted(rows, key=get_curve_order):
        groups.setdefault(format_row_name(row.model_name, get_other_settings(row)), []).append(row)
    for name, group_rows in groups.items():
        # A field that changes only with `key`, as `training` does with a task's shots, must not split the curve.
        values = [format_swept_value(row.variant[key]) for row in group_rows]
        fields = [
            field
            for field in _INPUT_FIELDS
            if len({(value, getattr(row.latest, field)) for value, row in zip(values, group_rows, strict=True)})
            > len(set(values))
        ]
        curves: dict[str, list[LeaderboardRow]] = {}
        for row in group_rows:
            qualifiers = filter(None, (getattr(row.latest, field) for field in fields))
            curves.setdefault(", ".join([name, *qualifiers]), []).append(row)
        yield from sorted(curves.items(), key=lambda item: item[0])
