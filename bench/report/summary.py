"""The first table of a leaderboard: for each task, the reference model and the best row of each family."""

from collections.abc import Sequence

from bench import registry
from bench.report.caveats import describe_ablation, list_caveats
from bench.report.hardware_legend import HardwareLegend
from bench.report.notes import describe_degenerate_row, describe_incomplete_row, describe_missing_time
from bench.report.resources import format_cost
from bench.report.row import LeaderboardRow
from bench.report.sections import (
    MISSING_VALUE,
    Cells,
    NumericCell,
    ReportSection,
    SectionNote,
    build_shared_notes,
    format_mean_std,
)
from bench.report.table import LeaderboardTable, select_current_tables
from bench.scoring.metrics import METRIC_TITLES
from bench.system.formatting import format_settings

FAMILY_TITLES = {"prompt": "prompt", "llm": "LLM", "supervised": "supervised", "baseline": "baseline", None: "other"}
INTRODUCTION = (
    "The best row of each family on each task, in percent. A difference is paired over posts and seeds, with its 95%"
    " interval and no correction for choosing the best row. Seconds and cost are per 500 samples; only API models have"
    " a cost. Labelled data counts the train and dev samples whose labels were read. In the leaderboard, each task's"
    " table names its rows' stand-ins and changed settings."
)


def build_summary(tables: Sequence[LeaderboardTable]) -> ReportSection:
    """Return the summary of `tables`."""
    # Tasks with a reference row come first, since the summary compares the other rows with it.
    current_tables = sorted(select_current_tables(tables), key=lambda table: not _has_reference_row(table))
    selections = [(table, row) for table in current_tables for row in _select_rows(table)]
    hardware_legend = HardwareLegend(row for _, row in selections)
    notes = [
        SectionNote(f"{table.get_row_name(row)} on {table.title}", f": {describe_degenerate_row(row)}")
        for table in current_tables
        for row in table.current_rows
        if row.is_degenerate
    ]
    notes += [
        SectionNote(f"{row.latest.model} on {table.title}", describe_incomplete_row(row))
        for table in tables
        for row in table.incomplete_rows
    ]
    all_rows = [
        (table, row) for table in current_tables for row in sorted(table.current_rows, key=lambda r: r.sort_key)
    ]
    notes += build_shared_notes(all_rows, describe_ablation)
    notes += build_shared_notes(selections, list_caveats) + build_shared_notes(selections, describe_missing_time)
    rows = [_build_cells(table, row, hardware_legend) for table, row in selections]
    return ReportSection("Summary", INTRODUCTION, rows, notes + hardware_legend.build_notes())


def _select_rows(table: LeaderboardTable) -> list[LeaderboardRow]:
    """Return each family's best row, and the reference and baseline rows of these, in rank order.

    A family that has only degenerate rows is represented by one of them. Ablated rows are omitted.
    """
    best_rows = {row.family: row for row in reversed(table.current_rows) if not row.is_ablated}.values()
    selected = {*best_rows, *(reference for row in best_rows for reference in _list_references(table, row))}
    return [row for row in table.current_rows if row in selected]


def _list_reference_names() -> list[str]:
    return [name for name, preset in registry.get_presets("models").items() if preset.reference]


def _has_reference_row(table: LeaderboardTable) -> bool:
    return bool(_select_unmodified_rows(table, _list_reference_names()))


def _list_references(table: LeaderboardTable, row: LeaderboardRow) -> list[LeaderboardRow]:
    """Return the reference row and then the baseline row, where they exist with the task settings of `row`."""
    references = []
    for model_names in (_list_reference_names(), registry.list_baselines()):
        candidates = [
            candidate
            for candidate in _select_unmodified_rows(table, model_names)
            if candidate.latest.task_variant in ("", row.latest.task_variant)
            and candidate.latest.train_task == row.latest.train_task
        ]
        references += sorted(candidates, key=lambda other: (other.latest.task_variant, other.latest.requested))[-1:]
    return references


def _select_unmodified_rows(table: LeaderboardTable, model_names: Sequence[str]) -> list[LeaderboardRow]:
    """Return the rows of `model_names` that have the original test images, and no swept setting of the model."""
    return [
        row
        for row in table.current_rows
        if row.model_name in model_names
        and not row.is_ablated
        and format_settings(row.variant) in ("", row.latest.task_variant)
    ]


def _build_cells(table: LeaderboardTable, row: LeaderboardRow, hardware_legend: HardwareLegend) -> Cells:
    record = row.latest
    score = row.compute_mean_std(table.primary_metric)
    cost = row.cost_per_500
    count_suffix = f": {record.labelled_sample_count:,}" if record.labelled_sample_count else ""
    return {
        "Task": f"{table.title}: {METRIC_TITLES[table.primary_metric]}",
        "Family": FAMILY_TITLES[row.family],
        "Model": table.get_row_name(row) + row.status_suffix,
        "Score": NumericCell(format_mean_std(score), score.mean),
        "Difference": _build_difference_cell(table, row),
        "s / 500": hardware_legend.build_time_cell(row),
        "Cost / 500": NumericCell(MISSING_VALUE if cost is None else format_cost(cost), cost),
        "Labelled data": MISSING_VALUE if row.is_baseline else row.training_description + count_suffix,
        "Prior": row.class_prior or MISSING_VALUE,
        "Images": record.images,
    }


def _build_difference_cell(table: LeaderboardTable, row: LeaderboardRow) -> NumericCell:
    """Return the paired difference of `row` from the reference row or, without a usable one, from the baseline."""
    metric = table.primary_metric
    candidates = _list_references(table, row)
    reference = next((candidate for candidate in candidates if not candidate.is_degenerate), None)
    if not reference or row is reference or row.is_degenerate:
        return NumericCell(MISSING_VALUE, None)
    if not (row.get_bootstrap_scores(metric) and reference.get_bootstrap_scores(metric)):
        return NumericCell(MISSING_VALUE, None)
    difference = table.compute_difference(row, reference, metric)
    interval = "({:+.1f} to {:+.1f})".format(*difference.compute_interval())
    return NumericCell(f"{difference.mean:+.2f} from {reference.latest.model}", difference.mean, annotation=interval)
