"""Keeps a self-hosted server from tokenising text in a sample, such as <|im_end|>, as a control token."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bench.contracts import Example, Sample
from bench.spans import mark_aspect

from ..prompting.conversation import PromptBuilder, Turn

ZERO_WIDTH_SPACE = "\u200b"
# The server's vocabulary is unknown, so this matches the forms: <|im_end|>, </s>, <start_of_turn> and [/INST].
_TOKEN_OPENING = re.compile(r"<(?=[^\s<>]{1,64}>)|\[(?=/?g?[A-Z][A-Z_]{2,32}\])")


def escape_control_tokens(text: str) -> str:
    """Return `text` with a zero-width space after the first character of each possible control token."""
    return _TOKEN_OPENING.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)


def unescape_control_tokens(text: str) -> str:
    """Return `text` without the spaces that `escape_control_tokens` inserts, so that a copied term matches its post."""
    return re.sub(rf"(?<=[<\[]){ZERO_WIDTH_SPACE}", "", text)


class EscapingPromptBuilder(PromptBuilder):
    """Escapes control tokens in samples. Templates are unchanged, since their control tokens are intended."""

    def build_conversation(self, query: Sample, demonstrations: Sequence[Example]) -> list[Turn]:
        return super().build_conversation(_escape_sample(query), [_escape_sample(item) for item in demonstrations])


def _escape_sample[T: Sample](sample: T) -> T:
    sample = mark_aspect(sample)  # escaping would invalidate `aspect_span`
    sample = replace(
        sample,
        text=escape_control_tokens(sample.text),
        caption=sample.caption and escape_control_tokens(sample.caption),
        aspect=sample.aspect and escape_control_tokens(sample.aspect),
    )
    if isinstance(sample, Example):
        aspects = tuple(replace(aspect, term=escape_control_tokens(aspect.term)) for aspect in sample.aspects)
        return replace(sample, aspects=aspects)
    return sample
