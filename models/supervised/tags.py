"""Word tags for extraction: outside, inside, and one begin tag for each label."""

from collections.abc import Sequence

from bench.contracts import Aspect

OUTSIDE, INSIDE, FIRST_BEGIN = 0, 1, 2


def encode_tags(aspects: Sequence[Aspect], word_count: int, labels: Sequence[str]) -> list[int]:
    """Return the tags of the first `word_count` words of a text with `aspects`. `labels` orders the begin tags."""
    tags = [OUTSIDE] * max([word_count, *(aspect.end or 0 for aspect in aspects)])
    for aspect in aspects:
        assert aspect.start is not None and aspect.end is not None
        tags[aspect.start : aspect.end] = [INSIDE] * (aspect.end - aspect.start)
        tags[aspect.start] = FIRST_BEGIN + labels.index(aspect.label)
    return tags[:word_count]


def decode_tags(tags: Sequence[int], words: Sequence[str], labels: Sequence[str]) -> tuple[Aspect, ...]:
    """Return the aspects that `tags` mark in `words`.

    A begin tag opens a span and selects one of `labels`. An inside tag with no open span is ignored.
    """
    aspects = []
    for start, tag in enumerate(tags):
        if tag >= FIRST_BEGIN:
            end = next((end for end in range(start + 1, len(tags)) if tags[end] != INSIDE), len(tags))
            aspects.append(Aspect(" ".join(words[start:end]), labels[tag - FIRST_BEGIN], start, end))
    return tuple(aspects)
