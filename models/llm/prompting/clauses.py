"""Reads the aspects of a free-text extraction answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bench.contracts import Aspect

from .label_words import LabelMatcher

MAX_TERM_LENGTH = 300

_MARKUP = re.compile(r"\*\*|`+|\\text\w{0,2}\{([^{}]*)\}")
LIST_MARKER = re.compile(r"^[ \t]*+(?:[-*•+]|\d{1,2}[.)])[ \t]+")
_EXPLANATION_HEADING = re.compile(r"\n[ \t#(]*+(?:explanation|reason(?:ing)?|notes?|rationale)\b ?:?\s", re.IGNORECASE)
_INTRODUCTION = re.compile(
    r".*\b(?:(?:targets?|aspects?|entities|answer|sentiments?)\b(?:[^:]{0,60}(?<! ):|(?: [^:]{0,30}?)? (?:are|is))"
    r"|(?:post|tweet|text|review) (?:mentions|names|discusses|is about)) ",
    re.IGNORECASE,
)
_CONJUNCTION = re.compile(r"[\s,;.、，；。]*+(?:and\s)?")
_ENCLOSED_TERM = re.compile(r"""(["*]|__?|')(.+)\1|“(.+)”|["“](\w[^"”]*)""")
# A line such as "tea: positive" or "| tea | positive |", which chat models write instead of the requested clause.
_TERM_LINE = re.compile(r"\|? ?(.+?)(?:: |：| [-–—|→] | -> )([^:|(;]+?)(?:[;|]| \(.*| [-–—] .*)?")
_FIELD_PAIR = re.compile(
    r"(?:aspect|target|term|entity): (.{1,300}?)[\s,;|-]{1,9}(?:sentiment|label|polarity): ", re.IGNORECASE
)
_FIELD_NAME = re.compile(r"\b(?:sentiment|label|polarity|answer|overall)\b", re.IGNORECASE)
_NO_ASPECT = re.compile(
    r"(?:none|\[\]|n/a|(?:there (?:are|is) )?no (?:\w+ )?(?:aspect|target|entit)\w*(?: [\w ]{0,60})?)(?:[.;!]|$)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class ClauseTemplate:
    """The literal text of a clause template, which has the form `head{aspect}middle{label}tail`."""

    head: str
    middle: str
    tail: str

    @classmethod
    def from_template(cls, template: str) -> ClauseTemplate:
        """Return the literal text around the two slots of `template`."""
        return cls(*re.split(r"\{aspect\}|\{label\}", template))


class ClauseReader:
    """Reads clauses of the form `template`. `no_aspect_answer` is the answer for a sample without aspects."""

    def __init__(self, template: ClauseTemplate, no_aspect_answer: str, matcher: LabelMatcher) -> None:
        self.matcher = matcher
        self.no_aspect_answer = matcher.normalize_text(no_aspect_answer).rstrip(".")
        head, middle, tail = map(_build_literal_pattern, (template.head, template.middle, template.tail))
        closing = _build_literal_pattern(template.tail.strip()[:1])
        any_word = "|".join(map(re.escape, sorted(matcher.label_words.values(), key=len, reverse=True)))
        label = rf"""\s*+(?:sentiment: )?[*_"'“]{{0,2}}(?P<word>{any_word})(?![^\W_])[*_"'”]{{0,2}}+(?: sentiment)?"""
        not_hedged = r"(?!,? ?(?:or\b|and (?:" + any_word + r")\b|/|-\w)|, ?(?:" + any_word + r")[,)])"
        # The rest of a parenthesis, as in "tea (positive, since it is praised)".
        remark = r"(?:[^()\n]{0,200}(?=\)))?" if template.tail.startswith(")") else ""
        ending = rf"{not_hedged}{remark}(?:{tail}|{closing})?"
        self.label_pattern = re.compile(rf"{middle}{label}{ending}", re.IGNORECASE)
        # A term starts after `head`. Without one, it starts after any clause that has an invalid label.
        invalid_clause = rf"{middle}(?:(?!{middle}).){{1,60}}?(?:{tail or '[,;]'}|{closing}[,;])"
        self.term_start_pattern = re.compile(head or invalid_clause, re.IGNORECASE)
        self.has_head = bool(head)

    def read_aspects(self, text: str) -> tuple[Aspect, ...] | None:
        """Return the aspects in `text`, or None if it has no valid clause and does not state that there is none."""
        text = _MARKUP.sub(lambda match: match[1] or "", text).replace("（", "(").replace("）", ")").strip()
        text = _EXPLANATION_HEADING.split(text, maxsplit=1)[0]
        if aspects := tuple(self._find_clauses(text)) or tuple(self._find_term_lines(text)):
            return aspects
        statement = re.sub(r"^\w+: ?", "", self.matcher.normalize_text(text))
        is_no_aspect_answer = statement.partition("\n")[0].rstrip(".") == self.no_aspect_answer
        return () if is_no_aspect_answer or _NO_ASPECT.match(statement) else None

    def _find_clauses(self, text: str) -> Iterator[Aspect]:
        position = 0
        for match in self.label_pattern.finditer(text):
            _, line_break, term = text[position : match.start()].rpartition("\n")
            starts_line = bool(line_break) or not position
            position = match.end()
            term_starts = [start.end() for start in self.term_start_pattern.finditer(term)]
            if term_starts:
                term = term[term_starts[-1] :]
            if (self.has_head and not term_starts) or len(term) > MAX_TERM_LENGTH:
                continue
            if not self.has_head:
                term = _remove_prefix(LIST_MARKER if starts_line else _CONJUNCTION, term)
                term = _remove_prefix(_INTRODUCTION, term)
            if (term := _remove_quotes(term)) and (label := self.matcher.match_exactly(match["word"])):
                yield Aspect(term, label)

    def _find_term_lines(self, text: str) -> Iterator[Aspect]:
        for line in _FIELD_PAIR.sub(r"\1: ", text).splitlines():
            match = len(line) <= MAX_TERM_LENGTH and _TERM_LINE.fullmatch(_remove_prefix(LIST_MARKER, line).strip())
            if match and not _FIELD_NAME.search(match[1]) and (label := self.matcher.match_exactly(match[2])):
                yield Aspect(_remove_quotes(match[1]), label)


def _remove_prefix(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return text[match.end() :] if match else text


def _remove_quotes(term: str) -> str:
    """Return `term` without surrounding whitespace, quotes or emphasis."""
    match = _ENCLOSED_TERM.fullmatch(term.strip())
    return (match[2] or match[3] or match[4] if match else term).strip()


def _build_literal_pattern(literal: str) -> str:
    """Return a regular expression that matches the words of `literal` with any whitespace between them."""
    words = [re.escape(word) for word in literal.split()]
    pattern = r"\s*+".join(words)
    if words and literal[0].isspace() and literal.strip()[0].isalnum():
        return rf"\s{pattern}"  # without the space, the first word could match the end of a term
    return pattern
