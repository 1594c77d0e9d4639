"""The formats of a report. This module imports nothing heavy, because `bench --help` needs it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from bench.errors import BenchError

ReportFormat = Literal["markdown", "json", "csv", "latex", "html"]
FORMATS_BY_SUFFIX: Mapping[str, ReportFormat] = {
    ".md": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".tex": "latex",
    ".html": "html",
}


def select_format(requested_format: ReportFormat | None, file: Path | None) -> ReportFormat:
    """Return `requested_format`, or else the format of the suffix of `file`, or else "markdown"."""
    if file and (file.is_dir() or not (requested_format or file.suffix.lower() in FORMATS_BY_SUFFIX)):
        raise BenchError(f"--file must name a file that ends in {', '.join(FORMATS_BY_SUFFIX)}, or come with --format")
    return requested_format or (FORMATS_BY_SUFFIX[file.suffix.lower()] if file else "markdown")
