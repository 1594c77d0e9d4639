"""Matches a task's label words in text, regardless of case, emphasis and script."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces between words, and Hangul attaches particles to them.
_UNSPACED_RANGES = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_SPACED_LETTER = rf"[^\W{_UNSPACED_RANGES}]"
_MARKUP_CHARACTERS = '*`"“”„«»「」『』$#'
_LATEX_COMMAND = re.compile(r"\\(?:text|math)[a-z]{0,4}|\\[][()]")
_SINGLE_QUOTE = re.compile(r"(?<!\w)'|'(?!\w)")
_HORIZONTAL_SPACE = re.compile(r"(?:[^\S\n]|_)+")

# A label word that also occurs in ordinary prose counts only before punctuation or a few words.
_COMMON_WORD = re.compile(r".|[-+]?[\d.]+|no|none|other|true")
_COMMON_WORD_SUFFIX = r"(?= ?(?:$|[^\w\s'-]|- )| (?:stars?|out of|because|or|and)\b)(?![.,]\d)"
# The label word "not toxic" also matches "non-toxic" and "not appear to be toxic".
_NEGATIVE_PREFIX = "no[nt](?: (?:appear|seem)(?: to be)?| at all| really| considered)?"
# The denominator in "4 out of 5" or "4/5", and the number of a list item.
_NON_LABEL_NUMBER = r"(?:out of |(?<=\d)/|step )\d+|^\d{1,2}[.)] (?=\w)"


class LabelMatch(NamedTuple):
    """An occurrence of the word of `label` at `text[start:end]`."""

    label: str
    start: int
    end: int


class LabelMatcher:
    """Finds the words in `label_words`, which maps labels to words. Of overlapping words, the longest is matched."""

    def __init__(self, label_words: Mapping[str, str]) -> None:
        self.label_words = label_words
        self.labels_by_word = {word.casefold(): label for label, word in label_words.items()}
        markup = set(_MARKUP_CHARACTERS).difference(*label_words.values())
        self.translation = str.maketrans({"’": "'", "‘": "'", "。": ". ", **dict.fromkeys(markup, "")})
        self.words = {label: self.normalize_text(word) or word for label, word in label_words.items()}
        self.labels = sorted(self.words, key=lambda label: len(self.words[label]), reverse=True)
        # Group n is the word of self.labels[n - 1].
        alternatives = [f"({_build_word_pattern(self.words[label])})" for label in self.labels]
        self.pattern = re.compile("|".join([_NON_LABEL_NUMBER, *alternatives]), re.MULTILINE)

    def normalize_text(self, text: str) -> str:
        """Return `text` case-folded, without emphasis, quotes or repeated spaces, and with "n't" expanded."""
        text = _LATEX_COMMAND.sub("", unicodedata.normalize("NFKC", text).casefold()).translate(self.translation)
        text = _HORIZONTAL_SPACE.sub(" ", _SINGLE_QUOTE.sub("", text.replace("n't", " not")))
        return "\n".join(filter(None, map(str.strip, text.split("\n")))).replace(":\n", ": ")

    def find_matches(self, normalized_text: str) -> Iterator[LabelMatch]:
        """Yield the label words in `normalized_text`, which is a result of `normalize_text`."""
        for match in self.pattern.finditer(normalized_text):
            if match.lastindex:
                yield LabelMatch(self.labels[match.lastindex - 1], *match.span())

    def match_exactly(self, text: str) -> str | None:
        """Return the label whose word is all of `text`, apart from markup and final punctuation."""
        word = text.strip().casefold()
        if label := self.labels_by_word.get(word) or self.labels_by_word.get(word.removesuffix(".")):
            return label
        match = self.pattern.fullmatch(self.normalize_text(text).rstrip(".! "))
        return self.labels[match.lastindex - 1] if match and match.lastindex else None

    def ends_in_word_prefix(self, text: str) -> bool:
        """Return whether `text` ends with a label word that is also the start of a longer one."""
        normalized_text = self.normalize_text(text)
        matches = list(self.find_matches(normalized_text))
        suffix = normalized_text[matches[-1].start :] if matches else None
        return suffix is not None and any(word != suffix and word.startswith(suffix) for word in self.words.values())


def _build_word_pattern(word: str) -> str:
    """Return a pattern for the normalised label word `word`, with word boundaries if its script has them."""
    pattern = "[ -]".join(map(re.escape, re.split(r"(?<=\w)[ -](?=\w)", word)))
    pattern = re.sub(r"^no[nt](?=\[ -\])", _NEGATIVE_PREFIX, pattern)
    if word[:1].isdigit():
        pattern = rf"(?<![-+])(?<!\d[.,]){pattern}"
    if re.match(_SPACED_LETTER, word[:1]):
        pattern = rf"(?<!{_SPACED_LETTER}){pattern}"
    if re.match(_SPACED_LETTER, word[-1:]):
        pattern = rf"{pattern}(?!{_SPACED_LETTER})"
    if len(word) == 1 and not re.match(_SPACED_LETTER, word):
        pattern = rf"(?<![\w-]){pattern}"
    return pattern + _COMMON_WORD_SUFFIX if _COMMON_WORD.fullmatch(word) else pattern
