"""Renders the leaderboard in each format. The same records always give the same bytes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.report import latex, markdown, per_task, sensitivity, wide
from bench.report.as_csv import render_csv
from bench.report.as_json import build_json_rows, flatten_row
from bench.report.display_names import apply_display_names
from bench.report.error_examples import ErrorExamples
from bench.report.formats import ReportFormat
from bench.report.options import ReportOptions
from bench.report.sections import ReportSection
from bench.report.summary import build_summary
from bench.report.table import LeaderboardTable
from bench.report.wide_scores import compute_wide_scores
lazy from bench.report import page


def render_leaderboard(
    tables: Sequence[LeaderboardTable],
    report_format: ReportFormat,
    options: ReportOptions | None = None,
    examples: Mapping[str, Sequence[ErrorExamples]] | None = None,
) -> str:
    """Return `tables` in `report_format`: the single table that `options` selects, or else the whole leaderboard.

    `examples`, keyed by table title, are shown on the HTML page.
    """
    options = options or ReportOptions()
    if report_format in ("json", "csv"):
        rows = _build_data_rows(tables, options)
        return json.dumps(rows, indent=2) + "\n" if report_format == "json" else render_csv([*map(flatten_row, rows)])
    if options.is_single_table:
        return render_sections(report_format, "", "", [_build_single_section(tables, options)])
    has_several_tasks = len({table.latest.task for table in tables if table.rows}) > 1
    sections = [
        build_summary(tables),
        *(wide.build_sections_by_kind(tables) if has_several_tasks else ()),
        *sensitivity.build_categorical_sections(tables),
        *per_task.build_task_sections(tables),
    ]
    return render_sections(report_format, "Leaderboard", per_task.LEGEND, sections, examples)


def render_summary(tables: Sequence[LeaderboardTable]) -> str:
    """Return the summary of `tables`, as Markdown."""
    return markdown.render_document("", "", [build_summary(tables)]) if tables else ""


def render_sections(
    report_format: ReportFormat,
    title: str,
    legend: str,
    sections: Sequence[ReportSection],
    examples: Mapping[str, Sequence[ErrorExamples]] | None = None,
) -> str:
    """Return a document with `title`, `sections` and `legend` in `report_format`, which is not JSON or CSV.

    `examples`, keyed by section title, are shown on the HTML page.
    """
    if report_format == "html":
        return page.render_page(title, legend, sections, examples)
    if report_format == "latex":
        return latex.render_sections(legend, sections)
    return markdown.render_document(title, legend, sections)


def _build_data_rows(tables: Sequence[LeaderboardTable], options: ReportOptions) -> list[dict[str, Any]]:
    if options.sensitivity:
        return [entry.to_json() for entry in sensitivity.compute_sensitivities(tables, options.sensitivity, options)]
    return [*map(vars, compute_wide_scores(tables, options))] if options.is_single_table else build_json_rows(tables)


def _build_single_section(tables: Sequence[LeaderboardTable], options: ReportOptions) -> ReportSection:
    tables = apply_display_names(tables, options.display_names)
    if key := options.sensitivity:
        section = sensitivity.build_sensitivity_section(sensitivity.compute_sensitivities(tables, key, options))
    else:
        section = wide.build_wide_section(tables, options)
    title = options.caption or section.title
    return replace(section, title=title, is_title_caption=bool(options.caption), label=options.label)
