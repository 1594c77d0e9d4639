"""Finds JSON in a reply, and reads the answer fields of it."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic_core import from_json

# Keys in order of precedence, as `_normalize_keys` spells them.
LABEL_KEYS = ("final answer", "label", "answer", "sentiment", "polarity", "classification", "class", "prediction")
TERM_KEYS = ("term", "aspect", "aspect term", "target", "entity", "name", "text")
ASPECT_LIST_KEYS = ("final answer", "aspects", "answer", "targets", "entities")
_RESERVED_KEYS = {*LABEL_KEYS, *TERM_KEYS, *ASPECT_LIST_KEYS, "reasoning"}
_REASONING_KEY = re.compile(r"reason|explan|analys|rationale|thought|think|step|justif|note|text|post")

_JSON_START = re.compile(r"""(?:\[\s*+)?\{\s*+(?:"[^"\n]{1,80}"|'[^'\n]{1,80}')\s*+:""")
# A string, which may be unterminated, or a bracket.
_JSON_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[][{}]""", re.DOTALL)


class JsonSpan(NamedTuple):
    """A top-level JSON object, or an array of objects, at `text[start:end]`."""

    start: int
    end: int
    value: object
    """None if the span is malformed. For a truncated span, the members that are complete."""


def find_json_spans(text: str) -> Iterator[JsonSpan]:
    """Yield the JSON in `text`, in order. A span whose brackets are never closed extends to the end of `text`."""
    end = 0
    while opening := _JSON_START.search(text, end):
        start, end, depth = opening.start(), len(text), 0
        for token in _JSON_TOKEN.finditer(text, start):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if not depth:
                end = token.end()
                break
        yield JsonSpan(start, end, _decode_json(text[start:end], is_truncated=depth > 0))


def get_label_field(value: object) -> str | None:
    """Return the text of the answer field of the object `value`, or None if it has none."""
    while True:
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        elif isinstance(value, dict):
            value = _get_answer_field(value, LABEL_KEYS)
        else:
            return str(value) if isinstance(value, str | int | float) else None


def get_aspect_fields(value: object) -> list[tuple[str, str]] | None:
    """Return the term and label text of each aspect in `value`, or None if `value` does not list aspects.

    A last item that lacks a field is omitted, since a truncated reply ends with one.
    """
    if isinstance(value, dict):
        if pair := _get_term_and_label(value):
            return [pair]
        is_term_mapping = all(isinstance(field, str) for field in value.values())
        if value and is_term_mapping and _normalize_keys(value).keys().isdisjoint(_RESERVED_KEYS):
            return [(str(term), label) for term, label in value.items()]
        value = _get_answer_field(value, ASPECT_LIST_KEYS)
    if not isinstance(value, list):
        return None
    pairs = [_get_term_and_label(item) for item in value]
    if len(pairs) > 1 and pairs[-1] is None:
        pairs.pop()
    return [pair for pair in pairs if pair] if all(pairs) else None


def _decode_json(source: str, *, is_truncated: bool) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        if is_truncated:
            # Without this check, an array that was only just opened would be read as a complete empty one.
            return None if source.rstrip().endswith("[") else from_json(source.encode(), allow_partial=True)
        return json.loads(source, strict=False)
    # Python's literal syntax covers single quotes and trailing commas.
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(source)
    return None


def _get_term_and_label(item: object) -> tuple[str, str] | None:
    if not isinstance(item, dict):
        return None
    fields = _normalize_keys(item)
    term, label = _get_first_field(fields, TERM_KEYS), get_label_field(_get_first_field(fields, LABEL_KEYS))
    return (term.strip(), label) if isinstance(term, str) and term.strip() and label else None


def _get_answer_field(content: Mapping[object, object], keys: Sequence[str]) -> object:
    """Return the value of the first of `keys` in `content`, or else of its only field that is not reasoning."""
    fields = _normalize_keys(content)
    if not fields.keys().isdisjoint(keys):
        return _get_first_field(fields, keys)
    values = [value for key, value in fields.items() if not _REASONING_KEY.search(key)]
    return values[0] if len(values) == 1 else None


def _get_first_field(fields: Mapping[str, object], keys: Sequence[str]) -> object:
    return next((fields[key] for key in keys if key in fields), None)


def _normalize_keys(content: Mapping[object, object]) -> dict[str, object]:
    return {str(key).casefold().replace("_", " "): value for key, value in content.items()}
