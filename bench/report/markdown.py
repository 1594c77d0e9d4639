"""Renders report sections as Markdown. Names and settings are escaped, so they are never interpreted as markup."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import tabulate

from bench.report.sections import Cells, NumericCell, ReportSection, SectionNote, list_columns

MIN_COLUMN_WIDTH = 3
# Unlike tabulate's "github" format, this one pads the delimiter row with spaces, like the other rows.
_TABLE_FORMAT = tabulate.TableFormat(
    lineabove=None,
    linebelowheader=tabulate.Line("| ", "-", " | ", " |"),
    linebetweenrows=None,
    linebelow=None,
    headerrow=tabulate.DataRow("| ", " | ", " |"),
    datarow=tabulate.DataRow("| ", " | ", " |"),
    padding=0,
    with_header_hide=None,
)


def escape_text(text: str) -> str:
    """Return `text` on one line, with Markdown syntax escaped and without control characters or lone surrogates."""
    text = re.sub(r"[\s\0-\x1f\x7f-\x9f]+", " ", text).strip().encode(errors="replace").decode()
    return re.sub(r"[\\`*\[\]<>|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def render_code_block(text: str) -> str:
    """Return `text` verbatim in a fenced block. Control characters are escaped, since a terminal would execute them."""
    content = re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}\n{content}\n{fence}"


def render_table(rows: Sequence[Cells]) -> str:
    """Return `rows` as a table with aligned columns, without the columns that are empty in every row."""
    columns = list_columns(rows)
    if not columns:
        return ""
    headers = [escape_text(name).ljust(MIN_COLUMN_WIDTH) for name in columns]
    cells = [[_render_cell(row.get(name, "")) for name in columns] for row in rows]
    with _use_fixed_column_widths():
        return tabulate.tabulate(cells, headers, _TABLE_FORMAT, disable_numparse=True)


def render_document(title: str, legend: str, sections: Sequence[ReportSection]) -> str:
    """Return a document with `title`, `sections` and then `legend`. An empty `title` or `legend` is omitted."""
    blocks = [title and f"# {escape_text(title)}"]
    for section in sections:
        plot_path = section.table and section.table.plot_path
        blocks += [
            f"{'###' if section.is_subsection else '##'} {escape_text(section.title)}",
            escape_text(section.introduction),
            render_table(section.rows) if section.rows else "",
            "\n".join(map(_render_note, section.notes)),
            "\n".join(f"{index}. {escape_text(text)}" for index, text in enumerate(section.footnotes, 1)),
            f"![Score against time]({plot_path})" if plot_path else "",
        ]
    if legend:
        blocks += ["## How to read the tables", escape_text(legend)]
    return "\n\n".join(filter(None, blocks)) + "\n"


@contextmanager
def _use_fixed_column_widths() -> Iterator[None]:
    """Make tabulate measure a column as the `len` of its longest cell. It has only module-level settings for this.

    By default it widens headers by two characters, and its widths depend on whether wcwidth is installed, which would
    make `bench leaderboard --check` depend on the environment.
    """
    saved_settings = tabulate.MIN_PADDING, tabulate.WIDE_CHARS_MODE
    tabulate.MIN_PADDING, tabulate.WIDE_CHARS_MODE = 0, False
    try:
        yield
    finally:
        tabulate.MIN_PADDING, tabulate.WIDE_CHARS_MODE = saved_settings


def _render_note(note: SectionNote) -> str:
    subject = note.subject and f"**{escape_text(note.subject)}**"
    separator = " " * note.text.startswith(" ")  # `escape_text` strips it
    return f"- {subject}{separator}{escape_text(note.text)}"


def _render_cell(text: str) -> str:
    cell = NumericCell.from_text(text)
    content = f"**{escape_text(cell)}**" if cell.bold else escape_text(cell)
    return " ".join(filter(None, [content, cell.superscript, cell.annotation]))
