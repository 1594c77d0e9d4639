"""Merges the rows of a file that has one row for each aspect into extraction examples, one for each post."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from bench.contracts import Aspect, Example, SubwordAspect
from bench.data.aspect_reader import substitute_placeholder
from bench.data.sample_keys import get_extraction_key
from bench.data.tabular import Row
from bench.spans import create_aspect, get_position_key


class ParsedRow(NamedTuple):
    """An example and the row that it was read from."""

    row: Row
    example: Example


def fill_placeholder(text: str, term: str, label: str) -> tuple[str, Aspect]:
    """Return `text` with `term` substituted for `$T$`, and the aspect that has `term` and `label`.

    The aspect has positions only if `text` contains the placeholder.
    """
    text, span = substitute_placeholder(text, term)
    return text, create_aspect(text, span, term, label) if span else Aspect(term, label)


def merge_aspect_rows(parsed_rows: Iterable[ParsedRow], image_column: str) -> dict[tuple[str, str], ParsedRow]:
    """Return `parsed_rows` merged by `get_extraction_key`, with the image name from `image_column`.

    A merged example keeps the id and row of its first row. An aspect whose span is already present is dropped.
    """
    merged: dict[tuple[str, str], ParsedRow] = {}
    for row, example in parsed_rows:
        key = get_extraction_key(example, row.get_text(image_column))
        if key not in merged:
            merged[key] = ParsedRow(row, example)
            continue
        first_row, first_example = merged[key]
        spans = set(map(get_position_key, first_example.aspects))
        aspects = _align_aspects(example, first_example.text)
        new_aspects = [a for a in aspects if a.start is None or get_position_key(a) not in spans]
        merged[key] = ParsedRow(first_row, replace(first_example, aspects=(*first_example.aspects, *new_aspects)))
    return merged


def check_label_conflicts(parsed_rows: Iterable[ParsedRow], image_column: str) -> None:
    """Raise `BenchError` if two of `parsed_rows` label one span differently. `image_column` has the image names."""
    first_occurrences: dict[object, tuple[int, str]] = {}
    for row, example in parsed_rows:
        key = get_extraction_key(example, row.get_text(image_column))
        for aspect in _align_aspects(example, " ".join(example.text.split())):
            if aspect.start is None:
                continue
            line, label = first_occurrences.setdefault((key, get_position_key(aspect)), (row.line, aspect.label))
            if label != aspect.label:
                raise row.create_error(
                    f"the aspect {aspect.term!r} has the label {aspect.label!r}, but {label!r} on line {line}."
                    " Correct or remove one of the rows."
                )


def sort_aspects(example: Example) -> Example:
    """Return `example` with its aspects sorted by start position."""
    aspects = sorted(example.aspects, key=lambda a: (a.start or 0, a.char_start if isinstance(a, SubwordAspect) else 0))
    return replace(example, aspects=tuple(aspects))


def _align_aspects(example: Example, text: str) -> Iterator[Aspect]:
    """Yield the aspects of `example` with offsets into `text`, which differs from its text only in whitespace."""
    for aspect in example.aspects:
        if isinstance(aspect, SubwordAspect):
            source, target = (
                [index for index, character in enumerate(value) if not character.isspace()]
                for value in (example.text, text)
            )
            offsets = dict(zip(source, target, strict=True))
            aspect = replace(aspect, char_start=offsets[aspect.char_start], char_end=offsets[aspect.char_end - 1] + 1)
        yield aspect
