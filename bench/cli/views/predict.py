"""Renders the result of `bench predict`."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from bench.commands.predict import LabelledSample
from bench.report import markdown
from bench.report.as_csv import render_csv

MAX_CELL_LENGTH = 100


def render_predictions(samples: Sequence[LabelledSample], output_format: Literal["markdown", "json", "csv"]) -> str:
    """Return `samples` in `output_format`. Only Markdown shortens long values."""
    if output_format == "json":
        return json.dumps([sample.to_json() for sample in samples], indent=2) + "\n"
    rows = [sample.to_columns() for sample in samples]
    if output_format == "csv":
        return render_csv([row | {"aspects": json.dumps(row["aspects"])} if "aspects" in row else row for row in rows])
    return (
        markdown.render_table([{column: _format_cell(value) for column, value in row.items()} for row in rows]) + "\n"
    )


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(f"{aspect['term']}: {aspect['label']}" for aspect in value) or "(none)"
    return f"{value:.3f}" if isinstance(value, float) else str(value or "")[:MAX_CELL_LENGTH]
