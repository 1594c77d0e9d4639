"""Locates aspect terms in a text. Word positions index `text.split()`, and character spans index `text`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from bench.contracts import Aspect, CharacterSpan, Sample, SubwordAspect

# A "+" or "#" that follows a name is part of it, as in C++ and C#.
_WORD_CORE = re.compile(r"\w(?:.*\w)?[+#]*")
_WORD = re.compile(r"\S+")
# Prefixes of Unicode character names. These scripts have no spaces between words, or none before a particle.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def normalize_word(word: str) -> str:
    """Return `word` case-folded and without leading or trailing punctuation."""
    return (match[0] if (match := _WORD_CORE.search(word)) else word).casefold()


def normalize_term(term: str) -> str:
    """Return the normalised words of `term`, joined by single spaces."""
    return " ".join(map(normalize_word, term.split()))


_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, str.casefold, normalize_word)


def locate(text: str, aspects: Iterable[Aspect]) -> tuple[Aspect, ...]:
    """Return `aspects`, where each one without positions has its first unused occurrence in `text`.

    Whole words are preferred: an exact match, then a case-insensitive one, then one that ignores attached punctuation.
    A match inside a word gives a `SubwordAspect`. A term that does not occur keeps None as its positions.
    """
    aspects = tuple(aspects)
    used_positions = set(map(get_position_key, aspects))
    located = []
    for aspect in aspects:
        if aspect.start is None:
            unused = (
                match for match in find_occurrences(text, aspect) if get_position_key(match) not in used_positions
            )
            aspect = next(unused, aspect)
            used_positions.add(get_position_key(aspect))
        located.append(aspect)
    return tuple(located)


def find_occurrences(text: str, aspect: Aspect, *, allow_substring: bool = True) -> Iterator[Aspect]:
    """Yield `aspect` at each distinct occurrence of its term in `text`, in the order that `locate` prefers.

    With `allow_substring`, a term that has no other occurrence also matches between letters, as in a compound noun.
    """
    term, label = aspect.term, aspect.label
    word_spans = dict.fromkeys(_find_word_spans(text.split(), term.split()))
    yield from (Aspect(term, label, *span) for span in word_spans)
    spans = _find_character_spans(text, term)
    delimited_spans = [span for span in spans if all(_is_boundary(text, index) for index in span)]
    for span in spans if allow_substring and not (word_spans or delimited_spans) else delimited_spans:
        if isinstance(match := create_aspect(text, span, term, label), SubwordAspect):
            yield match


def create_aspect(text: str, span: CharacterSpan, term: str, label: str) -> Aspect:
    """Return the aspect with `term` and `label` at the character `span` of `text`, which must not be blank.

    It is a `SubwordAspect` unless `span` covers whole words, apart from attached punctuation.
    """
    char_start, char_end = span
    span_text = text[char_start:char_end]
    end = len(text[:char_end].split())
    start = end - len(span_text.split())
    if normalize_term(span_text) == normalize_term(" ".join(text.split()[start:end])):
        return Aspect(term, label, start, end)
    return SubwordAspect(term, label, start, end, char_start, char_end)


def get_character_span(text: str, aspect: Aspect) -> CharacterSpan | None:
    """Return the span of `aspect` in `text`, without punctuation that its term lacks, or None if it is not located."""
    if isinstance(aspect, SubwordAspect):
        return aspect.char_start, aspect.char_end
    if aspect.start is None:
        return None
    words = list(_WORD.finditer(text))[aspect.start : aspect.end]
    offset, end = words[0].start(), words[-1].end()
    spans = _find_character_spans(text[offset:end], aspect.term)
    return (offset + spans[0][0], offset + spans[0][1]) if spans else (offset, end)


def get_position_key(aspect: Aspect) -> tuple[int | None, int | None]:
    """Return the positions by which `aspect` is compared and scored.

    They are its word positions, or for a `SubwordAspect` the bitwise complements of its character offsets. Those are
    negative, so they never equal word positions.
    """
    return (~aspect.char_start, ~aspect.char_end) if isinstance(aspect, SubwordAspect) else (aspect.start, aspect.end)


def get_span_text(text: str, start: int, end: int) -> str:
    """Return the part of `text` between `start` and `end`, which are a result of `get_position_key`."""
    return text[~start:~end] if start < 0 else " ".join(text.split()[start:end])


def get_significant_span(sample: Sample) -> CharacterSpan | None:
    """Return the `aspect_span` of `sample` if it can change a model's input: its term is repeated or inside a word."""
    if not (span := _get_valid_span(sample)):
        return None
    is_subword = isinstance(create_aspect(sample.text, span, "", ""), SubwordAspect)
    return span if is_subword or _has_other_occurrence(sample, span) else None


def mark_aspect[T: Sample](sample: T) -> T:
    """Return `sample` with [[ and ]] around its `aspect` and around `aspect_span` in its text.

    It is unchanged unless the term also occurs outside that span.
    """
    if not ((span := _get_valid_span(sample)) and _has_other_occurrence(sample, span)):
        return sample
    start, end = span
    text = f"{sample.text[:start]}[[{sample.text[start:end]}]]{sample.text[end:]}"
    return replace(sample, text=text, aspect=f"[[{sample.aspect}]]", aspect_span=None)


def _get_valid_span(sample: Sample) -> CharacterSpan | None:
    """Return the `aspect_span` of `sample`, or None if its term is not there, as after truncation of the text."""
    span = sample.aspect_span
    if span and sample.aspect and normalize_term(sample.text[slice(*span)]) == normalize_term(sample.aspect):
        return span
    return None


def _has_other_occurrence(sample: Sample, span: CharacterSpan) -> bool:
    aspect = create_aspect(sample.text, span, sample.aspect or "", "")
    return any(match != aspect for match in find_occurrences(sample.text, aspect))


def _find_word_spans(words: Sequence[str], term_words: Sequence[str]) -> Iterator[tuple[int, int]]:
    for normalize in _NORMALIZERS if term_words else ():
        normalized_words = [*map(normalize, words)]
        normalized_term = [*map(normalize, term_words)]
        for start in range(len(words) - len(term_words) + 1):
            if normalized_words[start : start + len(term_words)] == normalized_term:
                yield start, start + len(term_words)


def _find_character_spans(text: str, term: str) -> list[CharacterSpan]:
    """Return the spans of `text` that equal `term`, ignoring case and the kind of whitespace."""
    pattern = r"\s+".join(map(re.escape, term.split()))
    return [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)] if pattern else []


def _is_boundary(text: str, index: int) -> bool:
    """Return whether a term can start or end at `index` of `text` without splitting a run of letters or digits."""
    return index in (0, len(text)) or any(
        not character.isalnum() or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
        for character in text[index - 1 : index + 1]
    )
