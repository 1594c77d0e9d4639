"""Separates a model's delimited reasoning from the rest of its reply."""

import re
from typing import NamedTuple

_XML_TAG_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
# The opening and closing patterns of each format.
_DELIMITERS = (
    *((f"(?i:<{name}>)", f"(?i:</{name}>)") for name in _XML_TAG_NAMES),
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    # In gpt-oss's harmony format, everything before the final channel is reasoning.
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|> ?\w{1,20})?<\|message\|>",
    ),
    # Harmony decoded without special tokens, which joins the role and channel names to the text.
    (r"\A(?:assistant)?analysis(?=[^\s:,.])", r"assistantfinal|\Afinal(?=[A-Z{*])"),
)
_CLOSING_PATTERNS = [re.compile(closing) for _, closing in _DELIMITERS]
_ANY_CLOSING = re.compile("|".join(closing for _, closing in _DELIMITERS))
# Group n is the opening of format n - 1. No group matches for a closing delimiter.
_ANY_DELIMITER = re.compile("|".join([*(f"({opening})" for opening, _ in _DELIMITERS), _ANY_CLOSING.pattern]))


class SplitReply(NamedTuple):
    """A reply in two parts, without the delimiters."""

    reasoning: str | None
    """None if the reply has no reasoning, or only an empty block."""
    answer: str


def split_reasoning(text: str, *, starts_in_reasoning: bool = False) -> SplitReply:
    """Return the reasoning in `text`, and the rest. A `text` without reasoning is returned unchanged.

    A block that is never closed extends to the end of `text`. A closing delimiter without an opening one ends a block
    that the prompt opened. `starts_in_reasoning` states that the prompt did so, for a reply that may not close it.
    """
    if starts_in_reasoning and not _ANY_CLOSING.search(text):
        return SplitReply(text.strip() or None, "")
    reasoning_parts: list[str] = []
    answer_parts: list[str] = []
    position = 0
    while delimiter := _ANY_DELIMITER.search(text, position):
        answer_parts.append(text[position : delimiter.start()])
        position = delimiter.end()
        if starts_in_reasoning or not delimiter.lastindex:
            reasoning_parts += answer_parts
            answer_parts.clear()
            starts_in_reasoning = False
        if delimiter.lastindex:
            closing = _CLOSING_PATTERNS[delimiter.lastindex - 1].search(text, position)
            reasoning_parts.append(text[position : closing.start() if closing else None])
            position = closing.end() if closing else len(text)
    if not position:
        return SplitReply(None, text)
    return SplitReply(_join_parts(reasoning_parts) or None, _join_parts([*answer_parts, text[position:]]))


def _join_parts(parts: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, parts)))
