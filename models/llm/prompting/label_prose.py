"""Decides which label a prose reply asserts.

Each occurrence of a label word is rated by its context, and the strongest occurrences must agree. All patterns apply to
normalised text, within a window of `CONTEXT_LENGTH` characters, so the time is linear in the length of the reply.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from .label_words import LabelMatch, LabelMatcher
from .masking import MASK, mask_spans

CONTEXT_LENGTH = 120

_SENTENCE_END = re.compile(r"[.!?](?: |$)|[!?]|\n")
_CLAUSE_BOUNDARY = re.compile(
    r"(?<!\bnot)[,;:(—–]|\)| - |\b(?:(?<!anything )but|(?<!not )so|therefore|thus|hence|and (?:is|it|the)|making)\b"
)
_NEGATION = re.compile(
    r"\b(?:not|no(?! doubt)|never|neither|nor|cannot|isnt|nothing|none|hardly|barely|without|than|instead of"
    r"|far from|anything but|free (?:of|from)|absence of|(?<!a )little"
    r"|opposite of|rules? out|lacks?|unlikely|unable|(?:wrong|incorrect|hard) to|doubt (?:it|that|this)"
    r"|nicht|kein\w*|pas|não|niet|tidak|bukan|không|не)\b|\bnon[ -]?$|\bnon è"
    r"|不(?![错过仅但])|[没沒未]|非(?!常)|[无無](?!疑)|ไม่"
)
_NEGATION_AFTER = re.compile(
    r" ?(?:(?:is|would be|seems) (?:not|wrong|incorrect|unlikely|ruled out)|(?:does|would) not)\b|: (?:no|false)\b"
    r"|[的な]?(?:では|じゃ|とは言え|でも)(?:な|あり?ません|ません)|\w{0,4} ?(?:아니|아닙|않)| değil| नहीं"
)
_SUPPOSITION = re.compile(
    r"\b(?:if|whether|unless|despite|although|though|while|usually|normally|typically|often|literally|initially"
    r"|at first|on the surface|some (?:might|may|would))\b|虽然|是否"
)
_INCIDENTAL_SUFFIX = re.compile(
    r" (?:word|term|phrase|element|aspect|part|emoji|connotation|language|adjective|cue)"
    r"| (?:at first|on the surface|if\b)"
)
# A label word that precedes any other word modifies it, as in "positive reviews are rare".
_PREDICATE_SUFFIX = re.compile(
    r"(?! [a-z])| (?:sentiment|tone|one|because|since|as|given|due|here|overall|to|towards?|in|at|with|and|is)\b"
    r"| (?:out of|stars?)\b"
)
_ADVERBS = r"(?:(?:\w+ly|very|quite|rather|somewhat|most|overall|therefore|thus|still|indeed|just|best|an?) ){0,3}"
# Joins two label words, as in "neutral to slightly positive".
_CONNECTOR = rf"(?: ?(?:,|、|,? and|-|to|-to-|vs\.?) ?|[ ,(]+(?:maybe|perhaps|leaning) ){_ADVERBS}"
_ALTERNATIVE_BEFORE = re.compile(rf"(?:(?:\bor|/|\||或者?|还是|หรือ) ?{_ADVERBS}|{MASK}{_CONNECTOR})$")
_ALTERNATIVE_AFTER = re.compile(rf"[ ,(]{{0,2}}(?:or\b|/(?!\d)|\||或|还是|หรือ)|{_CONNECTOR}{MASK}")

_ANSWER_NOUN = r"(?:sentiment|label|classification|polarity|category|class|verdict|prediction|rating|conclusion|result)"
_ANSWER_PREFIX = re.compile(
    rf"(?:\banswer(?: is| would be| should be|:| ?=)|答案[是为:]|答え[は:]|คำตอบ ?(?:คือ|:)):? ?{_ADVERBS}$"
)
_HEADING_PREFIX = re.compile(
    rf"\W*+(?:\d\. )?(?:(?:the|overall|final|predicted) ){{0,2}}(?:{_ANSWER_NOUN}(?: (?:towards?|for) [^:]+)?"
    r"|overall|情感) ?: ?$"
)
_STATEMENT_PREFIX = re.compile(
    rf"(?:\b(?:{_ANSWER_NOUN}|tone)\b[^,;]{{0,60}}?(?: is| be| as|:)"
    r"|\b(?:post|tweet|text|review|comment|it|this)(?: is|'s| expresses| conveys| has)"
    r"|\b(?:classif|label|categori|rate)\w*+[^,;]{0,40}? as|\b(?:go with|choose))"
    rf":? {_ADVERBS}$"
)
_CONCLUSION = re.compile(
    r"\b(?:overall|therefore|thus|hence|so|ultimately|in (?:conclusion|summary))\b|因此|所以|综上|总体"
)
_BARE_PREFIX = re.compile(r"\W*+$")
_BARE_SUFFIX = re.compile(r"\W*+$| ?[,;(—–]| - | (?:because|since)\b")
_CONTRAST = re.compile(r"\b(?:but|however|yet|in fact|really|instead)\b|但|然而|แต่")
_CORRECTION = re.compile(
    r"(?:^|[.!?,—-] ?|\b(?:but|no|hmm) )"
    r"(?:(?:wait|actually|correction) ?[,.:!—-]|on (?:second thought|reflection)|let me re(?:consider|think|-?check))",
    re.MULTILINE | re.IGNORECASE,
)


class Strength(IntEnum):
    """How directly an occurrence of a label word is given as the answer."""

    INCONCLUSIVE = 0
    """One of several alternatives ("positive or neutral"), or an attribute of something else."""
    MENTION = 1
    STATEMENT = 2
    """As in "The sentiment is positive"."""
    DECLARATION = 3
    """A label on its own, after a heading or in a conclusion."""
    ANSWER = 4
    """As in "The answer is positive"."""


@dataclass(frozen=True)
class Assertion:
    """An occurrence of a label word that is not negated, supposed or asked."""

    label: str
    start: int
    end: int
    strength: Strength
    is_bare: bool
    """Whether the word starts a sentence, and is all of its clause."""


def has_correction(text: str) -> bool:
    """Return whether `text` retracts what precedes it, as "Wait, ..." does."""
    return _CORRECTION.search(text) is not None


def read_first_sentence(text: str, matcher: LabelMatcher, *, is_cut_off: bool) -> str | None:
    """Return the label that the first sentence of `text` asserts. `text` follows a final answer marker."""
    text = matcher.normalize_text(text).lstrip(":. \n")
    matches = list(matcher.find_matches(text))
    # A label word can contain a period.
    sentence_end = _SENTENCE_END.search(mask_spans(text, matches))
    if sentence_end:
        return read_label(text[: sentence_end.end()], matcher)
    return read_label(text, matcher, is_cut_off=is_cut_off)


def read_label(
    text: str, matcher: LabelMatcher, *, is_cut_off: bool = False, expects_reasoning: bool = False
) -> str | None:
    """Return the label that `text` asserts, or None if there is none, or several and no clear choice among them.

    If `is_cut_off`, only a declaration or a statement in the first sentence gives the label. If `expects_reasoning`,
    only those and the last sentence do.
    """
    if label := matcher.match_exactly(text):
        return label
    text = matcher.normalize_text(text)
    assertions = list(_find_assertions(text, list(matcher.find_matches(text))))
    chosen = _choose_assertion(text, assertions)
    if chosen is None:
        return None
    preceding_text, following_text = text[: chosen.start], text[chosen.end :]
    last = assertions[-1]
    is_contradicted = last.label != chosen.label
    if has_correction(following_text) and (is_contradicted or is_cut_off or last is chosen):
        return None
    if chosen.strength >= Strength.DECLARATION:
        return chosen.label
    is_mention = chosen.strength == Strength.MENTION
    if _CONTRAST.search(following_text) and (is_contradicted or is_cut_off or is_mention):
        return None
    is_opening_statement = not is_mention and not _SENTENCE_END.search(preceding_text)
    if is_cut_off and not is_opening_statement:
        return None
    is_in_last_sentence = not any(map(str.strip, _SENTENCE_END.split(text[last.end :])[1:]))
    if expects_reasoning and (is_contradicted or not (is_in_last_sentence or is_opening_statement)):
        return None
    return chosen.label


def _choose_assertion(text: str, assertions: Sequence[Assertion]) -> Assertion | None:
    """Return the assertion that gives the answer of `text`, or None if the strongest `assertions` disagree."""
    if not assertions:
        return None
    first = assertions[0]
    if first.is_bare and _BARE_PREFIX.match(text[: first.start]) and not has_correction(text):
        # What follows a leading label is its explanation or another sample, unless the reply lists labels.
        return None if any(other.is_bare and other.label != first.label for other in assertions) else first
    strength = max(assertion.strength for assertion in assertions)
    strongest = [assertion for assertion in assertions if assertion.strength == strength]
    if strength == Strength.ANSWER:
        return strongest[-1]
    rivals = strongest if strength > Strength.MENTION else assertions
    is_unanimous = len({assertion.label for assertion in rivals}) == 1
    return strongest[-1] if is_unanimous and strength > Strength.INCONCLUSIVE else None


def _find_assertions(text: str, matches: Sequence[LabelMatch]) -> Iterator[Assertion]:
    # Masking keeps the "not" of the label word "not hateful" from negating a later one.
    masked_text = mask_spans(text, matches)
    for label, start, end in matches:
        before = _SENTENCE_END.split(masked_text[max(0, start - CONTEXT_LENGTH) : start])[-1]
        after = masked_text[end : end + CONTEXT_LENGTH]
        sentence_end = _SENTENCE_END.search(after)
        if sentence_end:
            after = after[: sentence_end.start()]
        # After "not," a parenthesis can separate the negation from the label.
        clause = before if " not," in before else _CLAUSE_BOUNDARY.split(before)[-1]
        is_negated = _NEGATION.search(clause) or _NEGATION_AFTER.match(after)
        is_incidental = _SUPPOSITION.search(clause) or _INCIDENTAL_SUFFIX.match(after)
        is_question = sentence_end and sentence_end[0].startswith("?")
        if not (is_negated or is_incidental or is_question):
            strength = _rate_context(before, after)
            is_bare = strength == Strength.DECLARATION and _BARE_PREFIX.match(before) is not None
            yield Assertion(label, start, end, strength, is_bare)


def _rate_context(before: str, after: str) -> Strength:
    """Return the strength of a label word whose sentence has the text `before` and `after` around it."""
    if _ALTERNATIVE_AFTER.match(after) or _ALTERNATIVE_BEFORE.search(before):
        return Strength.INCONCLUSIVE
    if _ANSWER_PREFIX.search(before):
        return Strength.ANSWER
    if _HEADING_PREFIX.match(before) or (_BARE_PREFIX.match(before) and _BARE_SUFFIX.match(after)):
        return Strength.DECLARATION
    is_statement = _STATEMENT_PREFIX.search(before) is not None
    if _CONCLUSION.search(before) and (is_statement or not after.strip()):
        return Strength.DECLARATION if is_statement else Strength.STATEMENT
    if is_statement:
        return Strength.STATEMENT
    return Strength.MENTION if _PREDICATE_SUFFIX.match(after) else Strength.INCONCLUSIVE
