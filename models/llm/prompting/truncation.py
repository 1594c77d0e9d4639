"""Limits the length of the text and caption that a sample contributes to a prompt."""

from collections.abc import Callable
from dataclasses import replace

from bench.contracts import Aspect, Example, Sample, SubwordAspect


def truncate_sample[T: Sample](sample: T, truncate_text: Callable[[str], str]) -> T:
    """Return `sample` with `truncate_text` applied to its text and caption.

    The text ends at a word boundary, unless it is a single word. An `Example` loses the aspects that end after it.
    """
    if sample.caption:
        sample = replace(sample, caption=truncate_text(sample.caption))
    text = truncate_text(sample.text)
    if text == sample.text:
        return sample
    if not sample.text[len(text)].isspace() and len(text.split()) > 1:
        text = text.rsplit(maxsplit=1)[0]  # a partial word could be extracted as an aspect
    if isinstance(sample, Example):
        remaining_aspects = tuple(aspect for aspect in sample.aspects if _is_within_text(aspect, text))
        return replace(sample, text=text, aspects=remaining_aspects)
    return replace(sample, text=text)


def _is_within_text(aspect: Aspect, text: str) -> bool:
    return aspect.char_end <= len(text) if isinstance(aspect, SubwordAspect) else (aspect.end or 0) <= len(text.split())
