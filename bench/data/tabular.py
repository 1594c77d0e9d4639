"""Reads rows from CSV, TSV, JSON, JSON Lines and Excel files. Cells are text, and each row has its line number."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from bench.errors import BenchError, describe_unknown_name
from bench.system.files import read_text
lazy from bench.data.excel import convert_sheets_to_csv

DELIMITERS = ",\t;|"
# The header may follow title lines, such as those of an exported report.
MAX_HEADER_LINE = 20
MAX_HEADER_CHARACTERS = 9999
MAX_ROW_CHARACTERS = 1_000_000
ENCODING_HINT = 'Save it as UTF-8 or, for a task\'s files, set `encoding` (such as "cp1252" or "utf-16").'


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: Mapping[str, Any]
    """Keyed by `normalize_column_name`."""

    def create_error(self, cause: str) -> BenchError:
        """Return an error whose message is the row's file and line, followed by `cause`."""
        return BenchError(f"{self.path}, line {self.line}: {cause}")

    def has_column(self, column: str) -> bool:
        """Return whether the row has a cell in `column`."""
        return normalize_column_name(column) in self.cells

    def get_value(self, column: str) -> Any:
        """Return the raw cell in `column`, which may be a JSON list or object, or None if it is absent."""
        return self.cells.get(normalize_column_name(column))

    def get_identifier(self, column: str) -> str:
        """Return the cell in `column` as an id. One that a spreadsheet has rounded raises `BenchError`."""
        if re.fullmatch(r"\d[.,]?\d*[Ee]\+\d\d", value := self.get_text(column)):
            raise self.create_error(f"a spreadsheet has rounded the {column!r} to {value}. Format that column as text.")
        return normalize_integer(value)

    def get_text(self, column: str) -> str:
        """Return the cell in `column` without surrounding whitespace, or "" if it is absent or null."""
        value = self.get_value(column)
        if isinstance(value, list | dict):
            raise self.create_error(f"{column!r} should be text, not a JSON list or object")
        return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value).strip()


@dataclass(frozen=True)
class InlineRows:
    """Rows that come from a program or from command-line options, serialised as JSON Lines."""

    text: str

    @classmethod
    def from_mappings(cls, rows: Iterable[Mapping[Any, Any]]) -> Self:
        """Return `rows` serialised. NumPy values become Python's, and other non-JSON values become strings."""

        def convert_value(value: Any) -> Any:
            return value.tolist() if hasattr(value, "tolist") else str(value)

        return cls("\n".join(json.dumps({str(k): v for k, v in row.items()}, default=convert_value) for row in rows))


class _Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded and without surrounding whitespace."""
    return name.strip().casefold()


def normalize_integer(text: str) -> str:
    """Return "5" for the `text` "5.0", which is how pandas and spreadsheets write integers. Other text is unchanged."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def read_table_text(path: Path, encoding: str | None = None, required_columns: Collection[str] = ()) -> str:
    """Return the text of the table file `path`, decoded with `encoding`.

    For a workbook, it is the CSV text of the sheet that has the `required_columns`.
    """
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _select_sheet(path, convert_sheets_to_csv(path), required_columns)
    if path.suffix.lower() in (".xls", ".ods", ".parquet", ".gz", ".zip"):
        raise BenchError(
            f"{path}: {path.suffix} files are not supported. Save it as CSV, TSV, JSON, JSON Lines or .xlsx."
        )
    text = read_text(path, encoding, encoding_hint=ENCODING_HINT)
    if "\0" in text:
        raise BenchError(f"{path}: has NUL bytes, so it is not UTF-8 text. {ENCODING_HINT}")
    return text


def _select_sheet(path: Path, sheets: Mapping[str, str], required_columns: Collection[str]) -> str:
    """Return the only one of `sheets`, which maps titles to CSV text, or the only one with the `required_columns`."""
    if len(sheets) <= 1:
        return next(iter(sheets.values()), "")
    matching_titles = []
    for title, text in sheets.items():
        with suppress(BenchError):
            _find_header(path, text.split("\n", MAX_HEADER_LINE), required_columns)
            matching_titles.append(title)
    if len(matching_titles) == 1:
        return sheets[matching_titles[0]]
    columns = ", ".join(map(repr, dict.fromkeys(required_columns)))
    if not matching_titles:
        raise BenchError(
            f"{path}: none of the sheets {', '.join(map(repr, sheets))} has the columns {columns}."
            " In a task's files, `columns` renames them."
        )
    raise BenchError(
        f"{path}: the sheets {', '.join(map(repr, matching_titles))} all have the columns {columns}."
        " Save the data sheet as a separate file."
    )


def read_rows(source: Path | InlineRows, required_columns: Collection[str], encoding: str | None = None) -> list[Row]:
    """Return the rows of `source`, which must have the `required_columns`. A file is decoded with `encoding`."""
    if isinstance(source, InlineRows):
        return parse_rows(Path("the given rows"), source.text, required_columns)
    return parse_rows(source, read_table_text(source, encoding, required_columns), required_columns)


def parse_rows(path: Path, text: str, required_columns: Collection[str]) -> list[Row]:
    """Return the rows in `text`, the content of the file `path`. It must have the `required_columns` and a row."""
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        rows = list(_parse_json_rows(path, text))
        for row in rows:
            require_columns(row, required_columns)
    else:
        rows = list(_parse_delimited_rows(path, text, required_columns))
    if not rows:
        raise BenchError(f"{path}: has no rows")
    return rows


def check_row_length(path: Path, line: int, length: int) -> None:
    """Raise `BenchError` if `length`, the number of characters in the row at `line` of `path`, exceeds the limit."""
    if length > MAX_ROW_CHARACTERS:
        raise BenchError(f"{path}, line {line}: the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


def require_columns(row: Row, required_columns: Collection[str]) -> None:
    """Raise `BenchError` unless `row` has all the `required_columns`."""
    for column in required_columns:
        if not row.has_column(column):
            listing = ", ".join(map(repr, list(row.cells)[:20]))[:300]
            raise row.create_error(
                f"no {column!r} column. Found: {listing}. In a task's files, `columns` renames them."
            )


def _parse_json_rows(path: Path, text: str) -> Iterator[Row]:
    """Yield the objects of one JSON array, or of a sequence of objects such as JSON Lines."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    separator = re.compile(r"[\s,]*")
    offset, end = 0, len(text.rstrip())
    line = 1
    row_start = 0
    try:
        if text.lstrip().startswith("["):
            with suppress(RecursionError):  # the loop raises it again, at the line of its row
                decoder.decode(text)
            offset, end = text.index("[") + 1, end - 1
        while (offset := separator.match(text, offset).end()) < end:  # type: ignore[union-attr]
            line += text.count("\n", row_start, offset)
            row_start = offset
            value, offset = decoder.raw_decode(text, offset)
            check_row_length(path, line, offset - row_start)
            if not isinstance(value, dict):
                raise BenchError(f"{path}, line {line}: a row should be a JSON object")
            yield Row(path, line, {normalize_column_name(key): cell for key, cell in value.items()})
    except json.JSONDecodeError as error:
        raise BenchError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise BenchError(f"{path}, line {line}: the JSON is nested too deeply") from None


def _parse_delimited_rows(path: Path, text: str, required_columns: Collection[str]) -> Iterator[Row]:
    lines = text.split("\n")
    longest_line = max(lines, key=len)
    check_row_length(path, lines.index(longest_line) + 1, len(longest_line))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    header = _find_header(path, lines, required_columns)
    names = [name for name in header.columns if name]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise BenchError(f"{path}, line {header.line}: the column {duplicates[0]!r} appears twice")
    column_count = header.columns.index(names[-1]) + 1  # without trailing unnamed columns
    for line, cells in _split_cells(path, lines[header.line :], header):
        if not any(cell.strip() for cell in cells) or [*map(normalize_column_name, cells)] == header.columns:
            continue
        row = Row(path, line, dict(zip(header.columns, cells, strict=False)))
        if len(cells) > column_count and any(cell.strip() for cell in cells[column_count:]):
            raise row.create_error(
                f"{len(cells)} cells under {column_count} columns."
                f" Put text that has {header.delimiter!r} in double quotes."
            )
        if len(cells) < len(header.columns) and not all(map(row.has_column, required_columns)):
            raise row.create_error(f"{len(cells)} cells under {len(header.columns)} columns")
        yield row


def _find_header(path: Path, lines: Sequence[str], required_columns: Collection[str]) -> _Header:
    """Return the first line, with its delimiter, that has the most of the `required_columns`."""
    required_names = set(map(normalize_column_name, required_columns))
    candidates = []
    for line_number, line in enumerate(lines[:MAX_HEADER_LINE], 1):
        for delimiter in DELIMITERS if line.strip() else ():
            cells = next(csv.reader([line[:MAX_HEADER_CHARACTERS]], delimiter=delimiter))
            candidates.append(_Header(line_number, delimiter, [normalize_column_name(c).strip('"') for c in cells]))
    if not candidates:
        raise BenchError(f"{path}: has no rows")
    header = max(candidates, key=lambda h: (len(required_names.intersection(h.columns)), -h.line, len(h.columns)))
    require_columns(Row(path, header.line, dict.fromkeys(header.columns)), required_columns)
    return header


def _split_cells(path: Path, lines: Sequence[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each row in `lines`, which follow `header`."""
    is_tsv = header.delimiter == "\t"
    # Research TSV files are unquoted, and a text may start with a quotation mark. Spreadsheets quote their cells.
    # If each line is a complete row, no quoted cell spans lines, so only fully quoted cells are unquoted.
    if is_tsv and all(line.count("\t") == len(header.columns) - 1 for line in lines if line.strip()):
        for line_number, line in enumerate(lines, header.line + 1):
            yield line_number, [_unquote_cell(cell) for cell in line.split("\t")]
        return
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=header.delimiter, strict=True, skipinitialspace=True)
    line_number = header.line + 1
    try:
        for cells in reader:
            if is_tsv and any("\n" in cell and "\t" in cell for cell in cells):
                raise BenchError(
                    f"{path}, line {line_number}: a double quote opens a cell that spans other rows. Give every line"
                    f" {len(header.columns)} cells, so that quotes are read as text."
                )
            yield line_number, cells
            line_number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BenchError(
            f"{path}, line {line_number}: {error}. A cell that opens with a double quote must close with one,"
            " and quotes inside it are doubled."
        ) from None


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def normalize_label(value: str) -> str:
    """Return the label cell `value` with normalised case, whitespace, Unicode form and integer notation."""
    return normalize_integer(unicodedata.normalize("NFKC", " ".join(value.split()).casefold()))


class LabelParser:
    """Parses label cells, ignoring case. `label_map` maps each value in a file to its label."""

    def __init__(self, label_map: Mapping[str, str]) -> None:
        self.names = tuple(dict.fromkeys(label_map.values()))
        self._labels_by_value = {normalize_label(name): name for name in self.names}
        self._labels_by_value |= {normalize_label(value): name for value, name in label_map.items()}

    def find_label(self, value: str) -> str | None:
        """Return the label that the cell `value` denotes, or None."""
        return self._labels_by_value.get(value) or self._labels_by_value.get(normalize_label(value))

    def read_label(self, row: Row, column: str) -> str:
        """Return the label in `column` of `row`. An empty or unknown one raises `BenchError`."""
        value = row.get_text(column)
        if (label := self.find_label(value)) is not None:
            return label
        raise row.create_error(
            describe_unknown_name("label", value[:80], self._labels_by_value) if value else f"{column!r} is empty"
        )
