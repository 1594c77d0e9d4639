"""Lays out the wide table, of models by datasets, as a paper prints it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.report.caveats import list_caveats
from bench.report.hardware_legend import HardwareLegend
from bench.report.notes import describe_missing_time
from bench.report.options import ReportOptions
from bench.report.resources import RESOURCE_METRICS, TIME_METRIC
from bench.report.row import LeaderboardRow, MeanStd, format_status_suffix
from bench.report.sections import (
    MISSING_VALUE,
    ColumnHeader,
    NumericCell,
    ReportSection,
    SectionNote,
    build_shared_notes,
    format_mean_std,
)
from bench.report.table import LeaderboardTable, select_current_tables
from bench.report.wide_scores import WideScore, compute_wide_scores
from bench.scoring.metrics import METRIC_TITLES
from bench.scoring.significance import ALPHA

KIND_TITLES = {"coarse": "Post classification", "aspect": "Aspect classification", "mabsa": "Aspect extraction"}
COLUMN_TITLES = METRIC_TITLES | {name: metric.title for name, metric in RESOURCE_METRICS.items()}


def build_wide_section(tables: Sequence[LeaderboardTable], options: ReportOptions) -> ReportSection:
    """Return the wide table that `options` selects from `tables`, with the model notes of its rows."""
    scores = compute_wide_scores(tables, options)
    section = _build_section("Models by datasets", tables, scores, options)
    return replace(section, notes=[*section.notes, *_build_model_notes(tables, scores)])


def build_sections_by_kind(tables: Sequence[LeaderboardTable]) -> Iterator[ReportSection]:
    """Yield a wide table for each task kind in `tables`. Rows are sorted by their scores, from the first task on."""
    options = ReportOptions()
    for kind, title in KIND_TITLES.items():
        kind_tables = [table for table in select_current_tables(tables) if table.latest.kind == kind]
        kind_tables.sort(key=lambda table: -len(table.rows))
        if kind_tables:
            scores = _sort_by_score(compute_wide_scores(kind_tables, options), kind_tables)
            yield _build_section(title, kind_tables, scores, options)


def _sort_by_score(scores: Sequence[WideScore], tables: Sequence[LeaderboardTable]) -> list[WideScore]:
    """Return `scores` grouped by model, best first. Missing and unranked cells sort last in their column."""
    means = {
        (score.model, score.task, score.metric): score.mean
        for score in scores
        if score.mean is not None and not score.degenerate and score.test_images == "original"
    }

    def get_sort_key(score: WideScore) -> tuple[bool, list[float]]:
        model_means = [means.get((score.model, table.title, table.primary_metric), -1) for table in tables]
        return score.source == "published", [-mean for mean in model_means]

    return sorted(scores, key=get_sort_key)


def _build_section(
    title: str, tables: Sequence[LeaderboardTable], scores: Sequence[WideScore], options: ReportOptions
) -> ReportSection:
    task_order = [table.title for table in tables]
    metric_order = [*options.metrics, *METRIC_TITLES]
    headers = {
        _format_column_name(score): ColumnHeader(score.task, COLUMN_TITLES[score.metric])
        for score in sorted(scores, key=lambda score: (task_order.index(score.task), metric_order.index(score.metric)))
    }
    displayed_rows = [(table, row) for table in tables for row in _select_displayed_rows(table, scores)]
    hardware_legend = HardwareLegend(row for _, row in displayed_rows)
    rows: dict[str, dict[str, str]] = {}
    for score in scores:
        name = score.model + format_status_suffix(external=score.source == "external")
        cells = rows.setdefault(name, {"Model": name, **dict.fromkeys(headers, MISSING_VALUE)})
        cells[_format_column_name(score)] = _build_cell(score, hardware_legend)
    legend = _format_legend(scores, _get_baseline_name(tables, options))
    notes = [*_build_comparability_notes(tables, scores), *build_shared_notes(displayed_rows, list_caveats)]
    notes += _build_published_notes(scores)
    if TIME_METRIC in options.metrics:
        notes += build_shared_notes(displayed_rows, describe_missing_time) + hardware_legend.build_notes()
    return ReportSection(title, legend, list(rows.values()), notes, grouped_headers=headers)


def _build_cell(score: WideScore, hardware_legend: HardwareLegend) -> NumericCell:
    if score.mean is None:
        return NumericCell(MISSING_VALUE, None)
    if resource := RESOURCE_METRICS.get(score.metric):
        hardware_mark = f" {hardware_legend.get_mark(score.hardware)}" if score.metric == TIME_METRIC else ""
        return NumericCell(resource.format_value(score.mean) + hardware_mark, score.mean, bold=score.best)
    # A model can be degenerate on some tasks only, so that status belongs to the cell.
    text = format_mean_std(MeanStd(score.mean, score.deviation)) + format_status_suffix(degenerate=score.degenerate)
    return NumericCell(text, score.mean, bold=score.best, superscript=score.significance_mark)


def _get_baseline_name(tables: Sequence[LeaderboardTable], options: ReportOptions) -> str | None:
    """Return the printed name of the baseline row, or the name in `options` if the tasks print different ones."""
    if not (name := options.baseline):
        return None
    printed_names = {table.get_row_name(row) for table in tables if (row := table.find_row(name))}
    return printed_names.pop() if len(printed_names) == 1 else options.display_names.get(name, name)


def _format_column_name(score: WideScore) -> str:
    return f"{score.task}: {COLUMN_TITLES[score.metric]}"


def _format_legend(scores: Sequence[WideScore], baseline: str | None) -> str:
    legend = "Mean over seeds ± the sample standard deviation, in percent. The best in each column is in bold."
    if metrics := {score.metric for score in scores} & RESOURCE_METRICS.keys():
        has_scores = any(score.metric not in metrics for score in scores)
        legend = "Scores are the mean over seeds ± the sample standard deviation, in percent. " * has_scores
        legend += "The best in each column is in bold. For time, cost and tokens that is the lowest."
        legend += " Time and cost are per 500 samples." * bool(metrics & {TIME_METRIC, "cost_per_500"})
        legend += " Times are ranked only on the same hardware, which a letter marks." * (TIME_METRIC in metrics)
    if baseline:
        legend += (
            f" ↑ and ↓ mark a difference from {baseline} (p < {ALPHA}, paired over posts and seeds, with Holm's"
            " correction over this table)."
        )
    if any(score.significance_mark and score.single_seed_test for score in scores):
        legend += (
            " A mark in parentheses rests on one seed, so it shows that these runs differ, not that the methods do."
        )
    if any(score.too_few_seeds for score in scores):
        legend += " ? marks a difference between these runs that their seeds are too few to confirm for the methods."
    if any(score.source == "published" for score in scores):
        legend += " Rows with a source in brackets are quoted, and are neither ranked nor tested."
    if any(score.degenerate for score in scores):
        legend += " A degenerate row gives nearly every sample one label, and is neither ranked nor tested."
    return legend


def _build_comparability_notes(
    tables: Sequence[LeaderboardTable], scores: Sequence[WideScore]
) -> Iterator[SectionNote]:
    """Yield a note for each task whose rows differ in training data or class prior, which the columns do not show."""
    for table in tables:
        rows = _select_displayed_rows(table, scores)
        names_by_training: dict[str, list[str]] = {}
        for row in rows:
            names_by_training.setdefault(row.training_description, []).append(table.get_row_name(row))
        if len(names_by_training) > 1:
            listing = "; ".join(
                f"{training} for {' and '.join(names)}" for training, names in names_by_training.items()
            )
            yield SectionNote(table.title, f": training data differs: {listing}.")
        if {"estimated", "uniform"} <= {row.class_prior for row in rows}:
            listing = ", ".join(table.get_row_name(row) for row in rows if row.class_prior == "estimated")
            yield SectionNote(table.title, f": the class prior is estimated only for {listing}.")


def _build_published_notes(scores: Sequence[WideScore]) -> list[SectionNote]:
    """Return the flags of the published results in `scores`, such as a selection on the test set."""
    notes = (
        SectionNote(f"{score.model} on {score.task}", f": {' '.join(score.caveats)}")
        for score in scores
        if score.source == "published" and score.caveats
    )
    return list(dict.fromkeys(notes))


def _build_model_notes(tables: Sequence[LeaderboardTable], scores: Sequence[WideScore]) -> list[SectionNote]:
    """Return the adapters' notes, such as substituted checkpoints. Tasks with the same text share one note."""
    titles_by_note: dict[tuple[str, str], list[str]] = {}
    for table in tables:
        for row in _select_displayed_rows(table, scores):
            if text := " ".join(row.latest.notes):
                titles_by_note.setdefault((table.get_row_name(row), text), []).append(table.title)
    return [SectionNote(name, f" on {', '.join(titles)}: {text}") for (name, text), titles in titles_by_note.items()]


def _select_displayed_rows(table: LeaderboardTable, scores: Sequence[WideScore]) -> list[LeaderboardRow]:
    title = table.title
    row_names = {score.model for score in scores if score.task == title}
    return [row for row in sorted(table.rows, key=lambda row: row.sort_key) if table.get_row_name(row) in row_names]
