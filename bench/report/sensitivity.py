"""The sensitivity table: how much a score depends on the value of one swept key, such as the prompt."""

import statistics
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.errors import BenchError
from bench.report.caveats import list_caveats
from bench.report.grouping import group_by
from bench.report.notes import describe_incomplete_row
from bench.report.options import ReportOptions, validate_names
from bench.report.row import LeaderboardRow, format_status_suffix
from bench.report.sections import Cells, NumericCell, ReportSection, SectionNote, build_shared_notes
from bench.report.table import LeaderboardTable, select_current_tables, validate_row_names
from bench.report.variants import format_swept_value, is_number
from bench.scoring.metrics import METRIC_TITLES
from bench.system.formatting import format_row_name, format_settings

# Each value of these keys defines another experiment, so a mean over them has no meaning.
EXPERIMENT_KEYS = ("test_images", "train_task")


@dataclass(frozen=True)
class Sensitivity:
    """The scores on `metric` of `rows`, which belong to `table` and differ only in the swept `key`."""

    table: LeaderboardTable
    rows: Sequence[LeaderboardRow]
    """There are at least two, sorted by their value of `key`."""
    key: str
    metric: str

    @property
    def other_settings(self) -> dict[str, Any]:
        """The swept settings that `rows` share."""
        return _get_other_settings(self.rows[0], self.key)

    @property
    def name(self) -> str:
        row = self.rows[0]
        return format_row_name(row.display_names.get(row.model_name, row.model_name), self.other_settings)

    @property
    def training(self) -> str:
        return "; ".join(dict.fromkeys(row.training_description for row in self.rows))

    @property
    def mean_score(self) -> float:
        return statistics.fmean(map(self.compute_score, self.rows))

    @property
    def score_range(self) -> float:
        return self.compute_score(self.best_row) - self.compute_score(self.worst_row)

    @property
    def worst_row(self) -> LeaderboardRow:
        return min(self.rows, key=self.compute_score)

    @property
    def best_row(self) -> LeaderboardRow:
        return max(self.rows, key=self.compute_score)

    def compute_score(self, row: LeaderboardRow) -> float:
        """Return the mean of `metric` over the seeds of `row`."""
        return row.compute_mean_std(self.metric).mean

    def format_value(self, row: LeaderboardRow) -> str:
        """Return the value of `key` in `row`."""
        return format_swept_value(row.variant[self.key])

    def to_json(self) -> dict[str, Any]:
        """Return the object of the JSON report."""
        record = self.rows[0].latest
        caveats = (f"{self.format_value(row)}: {text}" for row in self.rows for text in list_caveats(row))
        return {
            "task": self.table.title,
            "model": self.name,
            "model_name": record.model_name,
            "variant": self.other_settings,
            "key": self.key,
            "metric": self.metric,
            "mean": self.mean_score,
            "range": self.score_range,
            "worst": self.compute_score(self.worst_row),
            "worst_value": self.format_value(self.worst_row),
            "best": self.compute_score(self.best_row),
            "best_value": self.format_value(self.best_row),
            "by_value": {self.format_value(row): self.compute_score(row) for row in self.rows},
            "degenerate_count": sum(row.is_degenerate for row in self.rows),
            "training": self.training,
            "train_task": record.train_task,
            "test_images": record.test_images,
            "caveats": list(caveats),
        }


def compute_sensitivities(tables: Sequence[LeaderboardTable], key: str, options: ReportOptions) -> list[Sensitivity]:
    """Return the sensitivities to `key` of the models and metrics of `options`, or raise `BenchError` if none."""
    if key in EXPERIMENT_KEYS:
        raise BenchError(f"`{key}` has no sensitivity table. Test the difference of two rows with `bench compare`.")
    tables = select_current_tables(tables)
    validate_names("swept key", [key], _list_swept_values(tables))
    validate_names("metric", options.metrics, (metric for table in tables for metric in table.metrics))
    validate_row_names(tables, "model", options.models)
    if not (sensitivities := [entry for table in tables for entry in _iterate_sensitivities(table, key, options)]):
        raise BenchError(f"no selected model has complete rows for two values of `{key}` on one test set")
    return sensitivities


def build_categorical_sections(tables: Sequence[LeaderboardTable]) -> Iterator[ReportSection]:
    """Yield the sensitivity table of each swept key in `tables` that has a value other than a number."""
    tables = select_current_tables(tables)
    for key, values in _list_swept_values(tables).items():
        sensitivities = [entry for table in tables for entry in _iterate_sensitivities(table, key, ReportOptions())]
        if sensitivities and not all(map(is_number, values)):
            yield build_sensitivity_section(sensitivities)


def build_sensitivity_section(sensitivities: Sequence[Sensitivity]) -> ReportSection:
    """Return the table of `sensitivities`, which is not empty and has a single key."""
    key = sensitivities[0].key
    introduction = (
        f"Each value of {key} has one score, its mean over seeds, in percent. Mean is the mean of these scores, and"
        " range is the best minus the worst. The range includes the variation between seeds."
    )
    tables_by_row = {row: entry.table for entry in sensitivities for row in entry.rows}
    rows = [*map(_build_cells, sensitivities)]
    if any(row.is_degenerate for row in tables_by_row):
        introduction += " A degenerate value gives nearly every sample one label, and is included."
    elif len({cells["Values"] for cells in rows}) == 1:  # a constant column would only widen the table
        introduction += f" The values are {rows[0]['Values']}."
        rows = [{**cells, "Values": ""} for cells in rows]
    notes = build_shared_notes(((table, row) for row, table in tables_by_row.items()), list_caveats)
    notes += dict.fromkeys(
        SectionNote(f"{row.latest.model} on {entry.table.title}", describe_incomplete_row(row))
        for entry in sensitivities
        for row in entry.table.incomplete_rows
        if key in row.variant and row.model_name == entry.rows[0].model_name
    )
    return ReportSection(f"Sensitivity to {key}", introduction, rows, notes)


def _build_cells(entry: Sensitivity) -> Cells:
    def build_extreme_cell(row: LeaderboardRow) -> NumericCell:
        score = entry.compute_score(row)
        return NumericCell(f"{score:.2f} ({entry.format_value(row)})", score)

    values = (entry.format_value(row) + format_status_suffix(degenerate=row.is_degenerate) for row in entry.rows)
    return {
        "Task": f"{entry.table.title}: {METRIC_TITLES[entry.metric]}",
        "Model": entry.name,
        "Training": entry.training,
        "Values": ", ".join(values),
        "Mean": NumericCell(f"{entry.mean_score:.2f}", entry.mean_score),
        "Range": NumericCell(f"{entry.score_range:.2f}", entry.score_range),
        "Worst": build_extreme_cell(entry.worst_row),
        "Best": build_extreme_cell(entry.best_row),
    }


def _list_swept_values(tables: Sequence[LeaderboardTable]) -> dict[str, list[Any]]:
    """Return the values of each swept key in `tables`, except `EXPERIMENT_KEYS`, sorted by key."""
    values_by_key: dict[str, list[Any]] = {}
    for row in (row for table in tables for row in table.current_rows):
        for key in row.variant.keys() - EXPERIMENT_KEYS:
            values_by_key.setdefault(key, []).append(row.variant[key])
    return dict(sorted(values_by_key.items()))


def _iterate_sensitivities(table: LeaderboardTable, key: str, options: ReportOptions) -> Iterator[Sensitivity]:
    rows = sorted(table.current_rows, key=lambda row: row.sort_key)
    if options.models:
        selections = [set(table.select_rows(name, include_variants=True)) for name in options.models]
        rows = list(dict.fromkeys(row for selection in selections for row in rows if row in selection))
    groups = _group_rows([row for row in rows if key in row.variant], key)
    for metric in options.metrics or [table.primary_metric]:
        if metric in table.metrics:
            yield from (Sensitivity(table, group, key, metric) for group in groups if len(group) > 1)


def _group_rows(rows: Sequence[LeaderboardRow], key: str) -> list[list[LeaderboardRow]]:
    """Return the sets of `rows` that differ only in `key`, and in the training data or image mode that it selects."""

    def get_group_key(row: LeaderboardRow) -> Hashable:
        record = row.latest
        is_task_key = format_settings({key: row.variant[key]}) in record.task_variant
        training = None if is_task_key else (record.training, row.is_outdated)
        other_settings = format_settings(dict(sorted(_get_other_settings(row, key).items())))
        return row.model_name, other_settings, record.train_task, record.test_images, training

    groups = []
    for group in group_by(rows, get_group_key):
        has_repeated_value = len({format_swept_value(row.variant[key]) for row in group}) < len(group)
        groups += group_by(group, lambda r: (r.latest.training, r.latest.images)) if has_repeated_value else [group]
    return [sorted(group, key=lambda row: row.get_value_order(key)) for group in groups]


def _get_other_settings(row: LeaderboardRow, key: str) -> dict[str, Any]:
    return {name: value for name, value in row.variant.items() if name != key}
