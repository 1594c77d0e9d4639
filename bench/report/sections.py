"""The format-independent content of a report: titled tables of text, which Markdown, LaTeX and HTML render."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from bench.report.row import LeaderboardRow, MeanStd
from bench.report.table import LeaderboardTable

MISSING_VALUE = "–"


class NumericCell(str):
    """The text of a table cell, with its sort value and its style."""

    value: float | None
    bold: bool
    superscript: str
    annotation: str
    """Text that follows in a smaller font, such as an interval."""

    def __new__(
        cls, text: str, value: float | None, *, bold: bool = False, superscript: str = "", annotation: str = ""
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        cell.bold = bold
        cell.superscript = superscript
        cell.annotation = annotation
        return cell

    @classmethod
    def from_text(cls, text: str) -> NumericCell:
        """Return `text` if it is a `NumericCell`, or else a cell with that text and no value or style."""
        return text if isinstance(text, NumericCell) else cls(text, None)


type Cells = Mapping[str, str]
"""The cells of one table row, by column name."""


class SectionNote(NamedTuple):
    subject: str
    """It is rendered in bold, and may be empty."""
    text: str
    """It follows `subject` directly, so it begins with any separator."""


class ColumnHeader(NamedTuple):
    """A header of two lines. Adjacent columns with the same `group` share the first line."""

    group: str
    name: str


@dataclass(frozen=True)
class ReportSection:
    title: str
    introduction: str
    rows: Sequence[Cells]
    notes: Sequence[SectionNote] = ()
    footnotes: Sequence[str] = ()
    """They are numbered from 1."""
    is_subsection: bool = False
    table: LeaderboardTable | None = None
    """The table that `rows` come from, if the section shows exactly one."""
    grouped_headers: Mapping[str, ColumnHeader] | None = None
    """By column name."""
    is_title_caption: bool = False
    """`title` is the whole caption in LaTeX, and `introduction` goes below the table."""
    label: str | None = None
    """The argument of LaTeX's `\\label`. It is not escaped."""


def build_shared_notes(
    rows: Iterable[tuple[LeaderboardTable, LeaderboardRow]], list_sentences: Callable[[LeaderboardRow], Iterable[str]]
) -> list[SectionNote]:
    """Return a note for each sentence that `list_sentences` gives for `rows`, with the names of its rows."""
    row_names: dict[str, dict[str, list[str]]] = {}  # by sentence, then by table title
    for table, row in rows:
        for sentence in list_sentences(row):
            row_names.setdefault(sentence, {}).setdefault(table.title, []).append(table.get_row_name(row))
    return [
        SectionNote("; ".join(f"{', '.join(names)} on {title}" for title, names in names_by_title.items()), f": {text}")
        for text, names_by_title in row_names.items()
    ]


def list_columns(rows: Sequence[Cells]) -> list[str]:
    """Return the column names of `rows` in their order, without the columns that are empty in every row."""
    names: list[str] = []
    for row_names in dict.fromkeys(map(tuple, rows)):
        for index, name in enumerate(row_names):
            if name not in names:
                names.insert(names.index(row_names[index - 1]) + 1 if index else 0, name)
    return [name for name in names if any(row.get(name) for row in rows)]


def format_mean_std(score: MeanStd) -> str:
    """Return `score` in the form "64.87 ± 0.50", or only its mean if it has no deviation."""
    return f"{score.mean:.2f}" + ("" if score.deviation is None else f" ± {score.deviation:.2f}")


def format_seconds(seconds: float) -> str:
    """Return `seconds` with three decimals if it is below 1, or else with one."""
    return f"{seconds:.3f}" if seconds < 1 else f"{seconds:.1f}"
