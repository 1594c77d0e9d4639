"""Renders rows as CSV whose cells a spreadsheet reads as text and numbers, never as formulas."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from bench.data.formula_escape import escape_formula


def render_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return `rows` as CSV, with a column for each key of any row."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    buffer = io.StringIO()
    # Text is always quoted, so that a semicolon or tab in it starts no cell in locales where those are the delimiters.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_cell, columns))
    writer.writerows([_escape_cell(row.get(name)) for name in columns] for row in rows)
    return buffer.getvalue()


def _escape_cell(cell: object) -> object:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it, and without lone surrogates."""
    return escape_formula(cell).encode(errors="replace").decode() if isinstance(cell, str) else cell
