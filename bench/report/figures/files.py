"""Figure files. Each stores the hash of its data, so it is checked without drawing it or importing Matplotlib."""

import io
import re
from pathlib import Path
from typing import Any

from bench.report.figures.data import FigureData, hash_figure_data
lazy from bench.report.figures.canvas import PaperFigure

FIGURE_SUFFIXES = (".svg", ".pdf", ".png")
_HASH_PREFIX = "msa-bench-data-sha256:"
HASH_PATTERN = _HASH_PREFIX + "([0-9a-f]{64})"


def render_figure(figure: PaperFigure, data: FigureData, suffix: str) -> bytes:
    """Return `figure`, which shows `data`, in the format of the file suffix `suffix`. It has no date or version."""
    tag = _HASH_PREFIX + hash_figure_data(data)
    metadata: dict[str, dict[str, Any]] = {
        ".svg": {"Description": tag, "Creator": None, "Date": None, "Format": None, "Type": None},
        ".pdf": {"Subject": tag, "Creator": None, "Producer": None, "CreationDate": None},
        ".png": {"Description": tag, "Software": None},
    }
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix.removeprefix("."), metadata=metadata[suffix])
    return buffer.getvalue()


def read_data_hash(path: Path) -> str | None:
    """Return the data hash in the figure file `path`, or None if it does not exist or has none."""
    match = re.search(HASH_PATTERN.encode(), path.read_bytes()) if path.is_file() else None
    return match[1].decode() if match else None


def is_figure_current(path: Path, data: FigureData) -> bool:
    """Return whether the figure file `path` was drawn from `data`."""
    return read_data_hash(path) == hash_figure_data(data)
