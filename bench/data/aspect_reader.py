"""Parses the aspects of data files and prediction files, with their positions."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bench.contracts import Aspect, CharacterSpan, Sample, SubwordAspect
from bench.data.sample_keys import get_normalized_text
from bench.data.sample_reader import ASPECT_PLACEHOLDER
from bench.data.tabular import LabelParser, Row, normalize_column_name, normalize_integer
from bench.errors import BenchError
from bench.spans import create_aspect, find_occurrences, get_character_span, get_significant_span, normalize_term


def parse_aspect_rows(row: Row, column: str) -> list[Row]:
    """Return each object of the JSON list in `column` of `row`, as a row with the same file and line."""
    value = row.get_value(column) or []
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        items = None
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise row.create_error(f'{column!r} should be a JSON list such as [{{"term": "soup", "label": "positive"}}]')
    return [Row(row.path, row.line, {normalize_column_name(key): cell for key, cell in item.items()}) for item in items]


def read_aspect(
    row: Row, text: str, labels: LabelParser, term_column: str = "term", label_column: str = "label"
) -> Aspect:
    """Return the aspect of `text` that `row` describes. Its positions are optional, but must match its term."""
    term = row.get_text(term_column)
    label = labels.read_label(row, label_column)
    if span := _read_character_span(row, text, term):
        return create_aspect(text, span, term or text[slice(*span)], label)
    if not (aspect := _read_word_positions(row, text, term, label)).term:
        raise row.create_error(f"an aspect needs {term_column!r}, or 'start' and 'end'")
    return aspect


def read_aspect_sample[T: Sample](row: Row, sample: T, column: str) -> T:
    """Return `sample` with the aspect in `column` of `row`, and with its span if `$T$` or the row gives one."""
    if not (term := row.get_text(column)):
        raise row.create_error(f"{column!r} is empty")
    text, span = substitute_placeholder(sample.text, term)
    span = span or _read_character_span(row, text, term)
    if not span:
        with suppress(BenchError):  # this kind needs no positions, so `start` and `end` may have another meaning
            span = get_character_span(text, _read_word_positions(row, text, term, ""))
    return replace(sample, text=text, aspect=term, aspect_span=span or infer_subword_span(text, term))


def serialize_aspect_span(sample: Sample) -> dict[str, int]:
    """Return the columns from which `read_aspect_sample` restores the span of `sample`, if the span is significant."""
    span = get_significant_span(sample)
    return {"char_start": span[0], "char_end": span[1]} if span else {}


def substitute_placeholder(text: str, term: str) -> tuple[str, CharacterSpan | None]:
    """Return `text` with `term` substituted for `$T$`, and the span of the first substitution if there is one."""
    start = text.find(ASPECT_PLACEHOLDER)
    return text.replace(ASPECT_PLACEHOLDER, term), (start, start + len(term)) if start >= 0 else None


def infer_subword_span(text: str, term: str) -> CharacterSpan | None:
    """Return the span of `term` in `text` if its only occurrence is inside a word."""
    match list(find_occurrences(text, Aspect(term, ""), allow_substring=False)):
        case [SubwordAspect() as aspect]:
            return aspect.char_start, aspect.char_end
    return None


def suffix_shared_ids[T: Sample](samples: Sequence[T]) -> list[T]:
    """Return `samples`, where the aspects of one post that share an id have -1, -2 and so on appended to it.

    An id that samples of different posts share is unchanged, so that the caller rejects it.
    """
    keys = [(sample.id, sample.image or get_normalized_text(sample)) for sample in samples]
    id_counts, key_counts = Counter(sample.id for sample in samples), Counter(keys)
    ordinals: Counter[str] = Counter()
    renamed = []
    for sample, key in zip(samples, keys, strict=True):
        ordinals[sample.id] += 1
        is_shared = sample.aspect and key_counts[key] == id_counts[sample.id] > 1
        renamed.append(replace(sample, id=f"{sample.id}-{ordinals[sample.id]}") if is_shared else sample)
    return renamed


def _read_character_span(row: Row, text: str, term: str) -> CharacterSpan | None:
    """Return `char_start` and `char_end` of `row` without surrounding whitespace, or None if both are empty."""
    start, end = (normalize_integer(row.get_text(column)) for column in ("char_start", "char_end"))
    if not (start or end):
        return None
    convention = "They count characters from 0, and `char_end` is exclusive."
    if not (start.isdecimal() and end.isdecimal() and int(start) < int(end) <= len(text)):
        raise row.create_error(
            f"char_start {start!r} and char_end {end!r} are not offsets among the text's {len(text)} characters."
            f" {convention}"
        )
    span_text = text[int(start) : int(end)]
    if span_text.isspace() or (term and normalize_term(term) != normalize_term(span_text)):
        raise row.create_error(
            f"char_start {start} and char_end {end} select {span_text!r}, not {term!r}. {convention}"
        )
    return int(end) - len(span_text.lstrip()), int(start) + len(span_text.rstrip())


def _read_word_positions(row: Row, text: str, term: str, label: str) -> Aspect:
    """Return the aspect with `term` and `label`, at the `start` and `end` of `row` if it has them."""
    words = text.split()
    start, end = (normalize_integer(row.get_text(column)) for column in ("start", "end"))
    if not (start or end):
        return Aspect(term, label)
    if not (start.isdecimal() and end.isdecimal() and int(start) < int(end) <= len(words)):
        raise row.create_error(
            f"start {start!r} and end {end!r} are not positions among the text's {len(words)} words."
            " They count words from 0, and `end` is exclusive."
        )
    span_text = " ".join(words[int(start) : int(end)])
    if term and normalize_term(term) != normalize_term(span_text):
        raise row.create_error(
            f"the words from {start} to {end} are {span_text!r}, not {term!r}."
            " Positions count words from 0, and `end` is exclusive."
        )
    return Aspect(term or span_text, label, int(start), int(end))
