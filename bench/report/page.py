"""Renders report sections as one self-contained HTML page."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from bench.report.error_examples import ErrorExamples
from bench.report.sections import NumericCell, ReportSection, list_columns
from bench.report.table import LeaderboardTable
lazy from bench.report.plot import render_plot

SORT_SCRIPT = """
for (const heading of document.querySelectorAll("th button")) heading.addEventListener("click", () => {
  const cell = heading.parentElement, table = cell.closest("table"), rows = [...table.tBodies[0].rows];
  const numeric = rows.some(row => row.cells[cell.cellIndex].dataset.value);
  const sign = { ascending: -1, descending: 1 }[cell.getAttribute("aria-sort")] ?? (numeric ? -1 : 1);
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((first, second) => {
    const [a, b] = [first, second].map(row => row.cells[cell.cellIndex]);
    if (!numeric) return sign * a.textContent.localeCompare(b.textContent);
    return !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value);
  });
  table.tBodies[0].append(...rows);
});
"""


def render_page(
    title: str,
    legend: str,
    sections: Sequence[ReportSection],
    examples: Mapping[str, Sequence[ErrorExamples]] | None = None,
) -> str:
    """Return a page with `sections` and then `legend`. An empty `title` defaults to that of the first section.

    `examples` holds the wrong predictions to show below each section, by the section's title.
    """
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    html = template.render(
        title=title or sections[0].title,
        legend=legend,
        sections=sections,
        examples=examples or {},
        list_columns=list_columns,
        to_numeric_cell=NumericCell.from_text,
        render_plot=_render_inline_plot,
        script=Markup(SORT_SCRIPT),
        script_hash=base64.b64encode(hashlib.sha256(SORT_SCRIPT.encode()).digest()).decode(),
    )
    return re.sub("[\0-\x08\x0b-\x1f\ud800-\udfff]", "\ufffd", html)


def _render_inline_plot(table: LeaderboardTable) -> str:
    return Markup(render_plot(table)) if any(row.seconds_per_500 for row in table.rows) else ""
