"""Replaces the names of models, rows and tasks with the text that a paper prints."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bench.errors import BenchError
from bench.report.options import validate_names
from bench.report.table import LeaderboardTable

# An equals sign in parentheses belongs to the swept settings of a row's name.
_ASSIGNMENT_PATTERN = re.compile(r"((?:[^=(]|\([^)]*\)|\((?![^)]*\)))+)=(.*)", re.DOTALL)


def parse_display_names(assignments: Iterable[str]) -> dict[str, str]:
    """Return the display names in `assignments`, each of the form "NAME=TEXT", by name."""
    display_names = {}
    for assignment in assignments:
        if not (match := _ASSIGNMENT_PATTERN.fullmatch(assignment)):
            raise BenchError(f"--display-name is {assignment!r}. Expected NAME=TEXT, such as mvsa-s=MVSA-Single.")
        display_names[match[1].strip()] = match[2].strip()
    return display_names


def apply_display_names(tables: Sequence[LeaderboardTable], display_names: Mapping[str, str]) -> list[LeaderboardTable]:
    """Return `tables` with titles and row names that use `display_names`. Rows are still selected by stored name.

    An unknown name, an empty text, or a text that makes two rows or two tasks indistinguishable raises `BenchError`.
    """
    validate_names("model or task", display_names, (name for table in tables for name in _list_names(table)))
    for name, text in display_names.items():
        if not (isinstance(text, str) and text.strip()):
            raise BenchError(f"the display name of {name} is {text!r}. Expected a non-empty string.")
    renamed_tables = [
        replace(table, display_names=display_names, rows=[replace(r, display_names=display_names) for r in table.rows])
        for table in tables
    ]
    _check_distinct("tasks", {(old.title, new.title) for old, new in zip(tables, renamed_tables, strict=True)})
    for table in renamed_tables:
        _check_distinct("rows", {(table.get_stored_name(row), table.get_row_name(row)) for row in table.rows})
    return renamed_tables


def _list_names(table: LeaderboardTable) -> list[str]:
    names = [table.latest.task, table.title]
    for row in table.rows:
        names += filter(None, [row.model_name, row.latest.model, table.get_stored_name(row), row.latest.train_task])
    return names


def _check_distinct(category: str, name_pairs: set[tuple[str, str]]) -> None:
    """Raise `BenchError` if two of `name_pairs`, each a stored name and a displayed name, display the same text."""
    for text, count in Counter(text for _, text in name_pairs).items():
        if count > 1:
            raise BenchError(f"{count} {category} have the display name {text!r}. Give each a different one.")
