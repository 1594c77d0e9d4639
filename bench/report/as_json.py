"""Converts the leaderboard to a list of JSON objects, for the JSON and CSV reports and for pandas."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.contracts import PublishedResult
from bench.report.notes import list_row_notes
from bench.report.resources import RESOURCE_METRICS
from bench.report.row import LeaderboardRow
from bench.report.table import TOO_FEW_SEEDS_MARK, LeaderboardTable
from bench.report.variants import format_swept_value

# In a flat row, the keys of these objects get a suffix. Those of other objects get the object's key as a prefix.
_COLUMN_SUFFIXES = {"metrics": "", "deviations": "_sd"}
_KEYS_WITHOUT_COLUMNS = {"by_seed", "middle_three", "counts", "part_intervals", "facts"}


def build_json_rows(tables: Sequence[LeaderboardTable]) -> list[dict[str, Any]]:
    """Return an object for each row and each published result of `tables`, as in leaderboard.json."""
    json_rows = []
    for table in tables:
        json_rows += [_serialize_row(table, row) for row in table.rows]
        json_rows += [_serialize_published_result(table, result) for result in table.published_results]
    return json_rows


def flatten_row(json_row: Mapping[str, Any]) -> dict[str, Any]:
    """Return `json_row` with a column for each nested value: `accuracy`, `accuracy_sd`, `accuracy_low` and so on."""
    cells: dict[str, Any] = {}
    for key, value in json_row.items():
        if key in _KEYS_WITHOUT_COLUMNS:
            continue
        if key in _COLUMN_SUFFIXES:
            cells |= {metric + _COLUMN_SUFFIXES[key]: score for metric, score in value.items()}
        elif key == "interval":
            cells |= _flatten_interval("", value)
        elif key == "intervals":
            for metric, interval in value.items():
                cells |= _flatten_interval(f"{metric}_", interval)
        elif key == "variant":
            cells |= {f"variant_{name}": _flatten_swept_value(swept) for name, swept in value.items()}
        elif key == "precision":  # a metric has the same name
            cells["number_format"] = value
        elif isinstance(value, Mapping):
            cells |= _flatten_mapping(key, value)
        else:
            cells[key] = " ".join(map(str, value)) if key in ("seeds", "notes", "caveats") else value
    return cells


def _flatten_swept_value(value: object) -> object:
    """Return a list or table as text, so that each swept key has exactly one column. A scalar keeps its type."""
    return format_swept_value(value) if isinstance(value, list | Mapping) else value


def _flatten_interval(prefix: str, interval: Sequence[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{prefix}low": low, f"{prefix}high": high}


def _flatten_mapping(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in values.items():
        column = f"{prefix}_{key}"
        cells |= _flatten_mapping(column, value) if isinstance(value, Mapping) else {column: value}
    return cells


def _serialize_row(table: LeaderboardTable, row: LeaderboardRow) -> dict[str, Any]:
    record = row.latest
    metrics = table.metrics
    scores = {metric: row.compute_mean_std(metric) for metric in metrics}
    middle_three = {metric: vars(score) for metric in metrics if (score := row.compute_middle_three(metric))}
    is_tested = row.get_bootstrap_scores(table.primary_metric) and row.is_ranked
    rank_mark = table.get_rank_mark(row)
    too_few_seeds = rank_mark == TOO_FEW_SEEDS_MARK
    return {
        "task": record.task,
        "model": record.model,
        "model_name": row.model_name,
        "variant": record.variant,
        "source": record.source,
        "metrics": {metric: score.mean for metric, score in scores.items()},
        "deviations": {metric: score.deviation for metric, score in scores.items()},
        "intervals": {metric: row.compute_interval(metric) for metric in metrics},
        "tied_with_best": (row is table.rows[0] or bool(rank_mark)) if is_tested and not too_few_seeds else None,
        "too_few_seeds": too_few_seeds,
        "degenerate": row.is_degenerate,
        "family": row.family,
        "middle_three": middle_three or None,
        "seeds": [run.seed for run in row.runs],
        "by_seed": {metric: row.get_scores(metric) for metric in metrics},
        "parts": {part: {metric: row.compute_mean_std(metric, part).mean for metric in metrics} for part in row.parts},
        "part_intervals": {
            part: {metric: row.compute_interval(metric, part) for metric in metrics} for part in row.parts
        },
        "samples": row.sample_count,
        "limit": record.limit,
        "test_set": record.test_set[:12],
        "training": row.training,
        "train_task": record.train_task,
        "trains_on_dev": row.trains_on_dev,
        "labelled_sample_count": record.labelled_sample_count,
        "class_prior": row.class_prior,
        "images": record.images,
        "test_images": record.test_images,
        **{name: metric.get_value(row) for name, metric in RESOURCE_METRICS.items()},
        "no_time_reason": row.no_time_reason,
        "hardware": row.hardware,
        "precision": record.precision,
        "counts": {name: row.sum_count(name) for name in sorted({name for run in row.runs for name in run.counts})},
        "notes": list_row_notes(row),
    }


def _serialize_published_result(table: LeaderboardTable, result: PublishedResult) -> dict[str, Any]:
    return {
        "task": table.latest.task,
        "model": result.printed_name,
        "source": "published",
        "metrics": dict(result.metrics),
        "deviations": dict(result.deviations),
        "seeds": [],
        "samples": table.latest.samples,
        "seconds_per_500": result.seconds_per_500,
        "table": result.table,
        "notes": list(result.flags),
    }
