"""Renders report sections as booktabs tables, to `\\input` into a paper."""

import itertools
import re
from collections.abc import Sequence

from bench.report.sections import ColumnHeader, NumericCell, ReportSection, list_columns

REPLACEMENTS = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*-'`!?"},  # braces prevent optional arguments and ligatures
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≈": r"$\approx$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "–": "--",
}
# LaTeX limits the number of pending floats, so `\clearpage` flushes them after this many.
MAX_PENDING_FLOATS = 12
# The characters that pdfLaTeX typesets without further packages.
_SUPPORTED_CHARACTER = re.compile(r"[ -~¡¿À-ÏÑ-Ýß-ïñ-ýÿ]")
# Shrinks box 0 if it is wider than the line and graphicx is loaded.
_SHRINK_TO_FIT = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"


def escape_text(text: str) -> str:
    """Return `text` on one line, as LaTeX source that typesets it literally."""
    return re.sub(r"[^A-Za-z0-9 .,()]", _escape_character, " ".join(text.split()))


def render_sections(legend: str, sections: Sequence[ReportSection]) -> str:
    """Return a float for each of `sections` that has rows. The caption of each task's table ends with `legend`."""
    blocks = [r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, wide tables shrink to fit."]
    parent_title = ""
    for index, section in enumerate((section for section in sections if section.rows), 1):
        if section.is_subsection:
            heading = f"{parent_title}: {section.title}"
        else:
            heading = parent_title = section.title
        caption = f"{heading}. {section.introduction} {legend if section.table else ''}"
        if section.is_title_caption:
            caption = section.title
        blocks.append(_render_float(section, caption) + "\n\\clearpage" * (index % MAX_PENDING_FLOATS == 0))
    return "\n\n".join(blocks) + "\n"


def _escape_character(match: re.Match[str]) -> str:
    character = match[0]
    if character == "-" and "--" not in match.string:
        return character
    if character in REPLACEMENTS or _SUPPORTED_CHARACTER.fullmatch(character):
        return REPLACEMENTS.get(character, character)
    # XeLaTeX and LuaLaTeX get the character itself. pdfLaTeX would fail on it, and gets its code point.
    code_point = f"(U+{ord(character):04X})"
    return rf"\ifdefined\Umathcode {character}\else {code_point}\fi{{}}" if character.isprintable() else code_point


def _render_float(section: ReportSection, caption: str) -> str:
    label = rf"\label{{{section.label}}}" if section.label else ""
    notes = [section.introduction] if section.is_title_caption else []
    notes += [note.subject + note.text for note in section.notes]
    notes += [f"{index}. {text}" for index, text in enumerate(section.footnotes, 1)]
    lines = [
        r"\begin{table*}[tp]",
        r"\centering\small",
        rf"\caption{{{escape_text(caption)}}}{label}\smallskip",
        r"\sbox0{%",
        *_render_tabular(section),
        rf"}}{_SHRINK_TO_FIT}\usebox0",
        *([r"\par\smallskip\footnotesize\raggedright"] if notes else []),
        *(rf"{escape_text(note)}\par" for note in notes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _render_tabular(section: ReportSection) -> list[str]:
    columns = list_columns(section.rows)
    alignments = [
        "c" if any(isinstance(row.get(name), NumericCell) for row in section.rows) else "l" for name in columns
    ]
    headers = [(section.grouped_headers or {}).get(name, ColumnHeader("", name)) for name in columns]
    return [
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        *_render_header_groups(headers),
        " & ".join(_render_column_name(header.name) for header in headers) + r" \\",
        r"\midrule",
        *("{}" + " & ".join(_render_cell(row.get(name, "")) for name in columns) + r" \\" for row in section.rows),
        r"\bottomrule",
        r"\end{tabular}%",
    ]


def _render_header_groups(headers: Sequence[ColumnHeader]) -> list[str]:
    """Return the line of group names and the line of rules below them, or nothing if `headers` has no groups."""
    cells = []
    rules = []
    first_column = 1
    for group, group_headers in itertools.groupby(headers, lambda header: header.group):
        column_count = len(list(group_headers))
        cells.append(rf"\multicolumn{{{column_count}}}{{c}}{{{escape_text(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + column_count - 1}}}")
        first_column += column_count
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def _render_column_name(name: str) -> str:
    """Return `name` with a line break after each colon, comma and slash, except in "/ 500"."""
    return _stack_lines([*map(escape_text, re.split("(?<=[:,/]) (?!500)", name))])


def _render_cell(cell: str) -> str:
    text = escape_text(cell)
    if not isinstance(cell, NumericCell):
        return text
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.superscript:
        text += rf"\textsuperscript{{{escape_text(cell.superscript)}}}"
    lines = text.split(" / ")
    if cell.annotation:
        lines.append(rf"\scriptsize {escape_text(cell.annotation)}")
    return _stack_lines(lines)


def _stack_lines(lines: Sequence[str]) -> str:
    """Return `lines` stacked vertically in one cell, which keeps the table narrow."""
    return lines[0] if len(lines) == 1 else r"\begin{tabular}[t]{@{}c@{}}" + r"\\{}".join(lines) + r"\end{tabular}"
