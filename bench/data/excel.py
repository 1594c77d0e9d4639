"""Converts the sheets of an Excel workbook to CSV."""

import csv
import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

import openpyxl
from openpyxl.utils.escape import unescape

from bench.errors import BenchError
from bench.system.files import MAX_TEXT_BYTES


def convert_sheets_to_csv(path: Path) -> dict[str, str]:
    """Return the CSV text of each non-empty sheet of the workbook `path`, by title."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise BenchError(f"{path}: unpacks to more than the limit of {MAX_TEXT_BYTES // 10**9} GB")
        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # the size that a sheet declares may be stale
            sheets = {sheet.title: list(sheet.values) for sheet in workbook.worksheets}
    except zipfile.BadZipFile, KeyError, ValueError, SyntaxError:
        raise BenchError(f"{path}: not a valid .xlsx workbook, or it has a password. Save it as CSV.") from None
    except OSError as error:
        raise BenchError(f"{path}: {error.strerror or error}") from None
    return {
        title: _render_sheet(rows)
        for title, rows in sheets.items()
        if any(cell is not None for row in rows for cell in row)
    }


def _render_sheet(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    cells = (["" if cell is None else unescape(str(cell)) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue()
