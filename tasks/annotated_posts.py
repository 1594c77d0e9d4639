"""Converts posts whose aspects are character spans to rows. The SemEval and PyABSA parsers share it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bench.data.tabular import Row, check_row_length

from .data_file import DataFile


class LabelledSpan(NamedTuple):
    char_start: int
    char_end: int
    label: str


@dataclass(frozen=True)
class AnnotatedPost:
    line_number: int
    text: str
    """It has no surrounding whitespace."""
    spans: list[LabelledSpan]
    cells: Mapping[str, Any] = field(default_factory=dict)
    """The row's other cells, such as its id."""
    unlocated_aspects: Sequence[Mapping[str, str]] = ()
    """The `term` and `label` of aspects that do not occur in `text`. Only the aspect kind accepts them."""


def create_term_pattern(term: str) -> str:
    """Return a regular expression that matches `term` with any whitespace between its words."""
    return r"\s+".join(map(re.escape, term.split()))


def convert_word_range(words: Sequence[str], start: int, end: int, label: str) -> LabelledSpan:
    """Return the span of `words[start:end]` in the text that joins `words` with single spaces."""
    char_end = len(" ".join(words[:end]))
    return LabelledSpan(char_end - len(" ".join(words[start:end])), char_end, label)


def merge_repeated_posts(file: DataFile, posts: Iterable[AnnotatedPost]) -> Iterable[AnnotatedPost]:
    """Return `posts`, which repeat a text for each of its aspects. On the mabsa kind, equal texts are merged."""
    if file.kind != "mabsa":
        return posts
    posts_by_text: dict[str, AnnotatedPost] = {}
    for post in posts:
        posts_by_text.setdefault(post.text, AnnotatedPost(post.line_number, post.text, [])).spans.extend(post.spans)
    return posts_by_text.values()


def create_rows(file: DataFile, posts: Iterable[AnnotatedPost]) -> Iterator[Row]:
    """Yield a row with an `aspects` list for each of `posts`. A span that repeats with one label is listed once."""
    for post in posts:
        check_row_length(file.path, post.line_number, len(post.text))
        aspects = [
            {"term": post.text[span.char_start : span.char_end], **span._asdict()} for span in sorted({*post.spans})
        ]
        yield Row(
            file.path,
            post.line_number,
            {**post.cells, "text": post.text, "aspects": [*aspects, *post.unlocated_aspects]},
        )
