"""Excludes spans of a text from searches, without changing any index."""

from collections.abc import Iterable
from typing import Protocol

MASK = "\0"


class Span(Protocol):
    """The range `text[start:end]`."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with each character in `spans` replaced by `MASK`."""
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = MASK * (span.end - span.start)
    return "".join(characters)
