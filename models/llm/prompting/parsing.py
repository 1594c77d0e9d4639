"""Parses a reply into a label or aspects. An ambiguous reply is unparseable.

In order of precedence, the answer is the match of `answer_pattern`, the last explicit final answer, JSON, or prose.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bench.contracts import Aspect, Brief

from ..settings import PromptTemplates
from .clauses import LIST_MARKER, ClauseReader, ClauseTemplate
from .json_answers import JsonSpan, find_json_spans, get_aspect_fields, get_label_field
from .label_prose import has_correction, read_first_sentence, read_label
from .label_words import LabelMatcher
from .masking import MASK, mask_spans
from .reasoning_tags import split_reasoning

# A first paragraph of at most this many words without a label, such as "mixed.", is an invalid answer, not a preamble.
MAX_INVALID_ANSWER_WORDS = 3

_CONTROL_TOKEN = re.compile(
    r"<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
    r"|<\|\w{1,30}\|>|<turn\|>|<end_of_turn>|</s>|\[END FINAL RESPONSE\]"
)
# A quoted "Final answer:" repeats the instruction, so it is not a marker.
_FINAL_ANSWER_MARKER = re.compile(
    r"""(?<!["“'])final[ _](?:answer|label|sentiment|classification|verdict)[*_ ]{0,4}+"""
    r"(?:(?:is|would be)\b:?|[:：=–—-])(?:[*_]{1,3}(?=\s))?"
    r"|^[#*_ ]{0,8}+final answer[*_ ]{0,4}+(?=\r?\n)"
    r"|最[终終]答案[*]{0,2}[是为為:：]{1,2}|\[BEGIN FINAL RESPONSE\]|Here is my response:"
    r"|<answer>(?P<tagged>(?:(?!</?answer>).)*+)"
    r"|\\boxed\{(?P<boxed>(?:[^{}]|\{[^{}]*+\})*+)\}",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_LABEL_FIELD = re.compile(r'"label"\s*+:\s*+"([^"]*+)"')
_CODE_FENCE = re.compile(r"```(?:\w{1,12}(?=\r?\n))?")
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")


@dataclass(frozen=True)
class ParsedAnswer:
    """A parsed answer: `label`, or `aspects` for the mabsa kind."""

    label: str | None = None
    aspects: tuple[Aspect, ...] = ()


class AnswerParser:
    """Parses replies on the task that `brief` describes.

    `stop_sequences` mark where a model starts another sample. `answer_pattern` is a regular expression that replaces
    the search for the answer: the first group of its last match, or else the whole match, is parsed.
    """

    def __init__(
        self, brief: Brief, prompts: PromptTemplates, stop_sequences: Sequence[str], answer_pattern: str | None = None
    ) -> None:
        self.is_extraction = brief.kind == "mabsa"
        # Whitespace also occurs within a reply, so it is weaker evidence of another sample than a template's text.
        self.separators = [sequence for sequence in stop_sequences if sequence.isspace()]
        self.sample_prefixes = [sequence for sequence in stop_sequences if sequence.strip()]
        self.answer_pattern = None if answer_pattern is None else re.compile(answer_pattern)
        self.matcher = LabelMatcher(brief.label_words)
        self.clause_reader = ClauseReader(ClauseTemplate.from_template(prompts.clause), prompts.no_aspect, self.matcher)

    def parse_answer(
        self, answer: str, *, is_cut_off: bool = False, expects_reasoning: bool = False
    ) -> ParsedAnswer | None:
        """Return the label or aspects in the reply `answer`, or None if it is unparseable.

        `is_cut_off` states that the reply reached its token limit, and `expects_reasoning` that the prompt requested a
        chain of thought in the same text. With both, only an explicit final answer or a JSON reply is accepted.
        """
        text = split_reasoning(answer).answer
        if self.answer_pattern:
            matches = list(self.answer_pattern.finditer(text))
            return self._parse_sample(matches[-1][min(1, self.answer_pattern.groups)] or "") if matches else None
        text = _CONTROL_TOKEN.sub("", text).strip()
        masked_text = mask_spans(text, find_json_spans(text))
        if expects_reasoning:
            return self._parse_reasoned_reply(text, masked_text, is_cut_off=is_cut_off)
        return self._parse_direct_reply(text, masked_text, is_cut_off=is_cut_off)

    def _parse_direct_reply(self, text: str, masked_text: str, *, is_cut_off: bool) -> ParsedAnswer | None:
        """Return the answer for the first sample in `text`. `masked_text` is `text` with its JSON masked.

        A separator can precede either another sample or the next paragraph of the answer.
        """
        end = _find_first(masked_text, self.sample_prefixes)
        first_end = _find_first(masked_text[:end], self.separators)
        first_part, masked_rest = text[:first_end], masked_text[first_end:end]
        first_answer = self._parse_sample(first_part, is_cut_off=is_cut_off and first_end == len(text))
        is_only_json = set(_CODE_FENCE.sub("", masked_text[:first_end])) - set(" \r\n") == {MASK}
        if first_end == len(text) or is_only_json or self.matcher.match_exactly(first_part) is not None:
            return first_answer
        if _FINAL_ANSWER_MARKER.search(masked_text):
            return self._parse_reasoned_reply(text, masked_text, is_cut_off=is_cut_off)
        whole_answer = self._parse_sample(text[:end], is_cut_off=is_cut_off and end == len(text))
        is_introduction = first_part.rstrip("*_ ").endswith(":") or (first_answer is None and MASK in masked_rest)
        if is_introduction:
            return whole_answer
        if first_answer is None:
            return whole_answer if len(first_part.split()) > MAX_INVALID_ANSWER_WORDS else None
        if self.is_extraction:
            return whole_answer if LIST_MARKER.match(masked_rest.lstrip()) else first_answer
        return first_answer if first_answer == whole_answer else None

    def _parse_reasoned_reply(self, text: str, masked_text: str, *, is_cut_off: bool) -> ParsedAnswer | None:
        """Return the answer of the first chain of thought in `text`. `masked_text` is `text` with its JSON masked.

        A sample prefix before the final answer can be either another sample or a quotation of the prompt.
        """
        marker = _FINAL_ANSWER_MARKER.search(masked_text)
        end = _find_first(masked_text, self.sample_prefixes, marker.start()) if marker else len(text)
        answer = self._parse_sample(text[:end], is_cut_off=is_cut_off and end == len(text), expects_reasoning=True)
        separated_prefixes = [separator + prefix for separator in self.separators for prefix in self.sample_prefixes]
        first_end = _find_first(masked_text[:end], separated_prefixes if marker else self.sample_prefixes)
        if first_end == end:
            return answer
        return answer if self._parse_sample(text[:first_end], expects_reasoning=True) in (None, answer) else None

    def _parse_sample(
        self, text: str, *, is_cut_off: bool = False, expects_reasoning: bool = False
    ) -> ParsedAnswer | None:
        """Return the answer in `text`, which has no delimited reasoning and concerns one sample."""
        text = _CODE_FENCE.sub("", text).strip()
        if is_cut_off and not self.is_extraction and self.matcher.ends_in_word_prefix(text):
            return None
        spans = list(find_json_spans(text))
        if markers := list(_FINAL_ANSWER_MARKER.finditer(mask_spans(text, spans))):
            return self._parse_final_answer(text, markers[-1], is_cut_off=is_cut_off)
        if is_cut_off and expects_reasoning and not (spans and spans[0].start == 0):
            return None
        if spans:
            return self._parse_json(text, spans)
        if self.is_extraction:
            return self._parse_last_paragraph(text) if expects_reasoning else self._parse_clauses(text)
        label = read_label(text, self.matcher, is_cut_off=is_cut_off, expects_reasoning=expects_reasoning)
        return None if label is None else ParsedAnswer(label)

    def _parse_final_answer(self, text: str, marker: re.Match[str], *, is_cut_off: bool) -> ParsedAnswer | None:
        """Return the answer that `marker` encloses or introduces in `text`, unless the reply then retracts it."""
        answer = text[slice(*marker.span(marker.lastgroup))] if marker.lastgroup else text[marker.end() :]
        spans = list(find_json_spans(answer))
        if has_correction(mask_spans(text, find_json_spans(text))[marker.end() :]):
            return None
        if spans:
            return self._parse_json(answer, spans)
        if self.is_extraction:
            is_inline = bool(answer.partition("\n")[0].strip())
            return self._parse_clauses(_BLANK_LINE.split(answer)[0] if is_inline else answer)
        label = read_first_sentence(answer, self.matcher, is_cut_off=is_cut_off and not marker.lastgroup)
        return None if label is None else ParsedAnswer(label)

    def _parse_last_paragraph(self, text: str) -> ParsedAnswer | None:
        """Return the aspects in the last paragraph of `text`, unless it omits a term of an earlier one."""
        answer = self._parse_clauses(_BLANK_LINE.split(text)[-1])
        all_terms = {aspect.term for aspect in self.clause_reader.read_aspects(text) or ()}
        return answer if answer and all_terms <= {aspect.term for aspect in answer.aspects} else None

    def _parse_clauses(self, text: str) -> ParsedAnswer | None:
        aspects = self.clause_reader.read_aspects(text)
        return None if aspects is None else ParsedAnswer(aspects=aspects)

    def _parse_json(self, text: str, spans: Sequence[JsonSpan]) -> ParsedAnswer | None:
        """Return the answer on which the JSON `spans` of `text` agree. A span without a valid answer is ignored."""
        if self.is_extraction:
            answers = [answer for span in spans if (answer := self._read_json_aspects(span.value))]
            if answers and all(isinstance(span.value, dict) and "term" in span.value for span in spans):  # JSON Lines
                return ParsedAnswer(aspects=tuple(aspect for answer in answers for aspect in answer.aspects))
        else:
            fields = [field for span in spans if (field := get_label_field(span.value))]
            # Unescaped quotes in a reasoning field make the JSON invalid, but leave the label field intact.
            labels = map(self.matcher.match_exactly, fields or _LABEL_FIELD.findall(text))
            answers = [ParsedAnswer(label) for label in labels if label is not None]
        return answers[0] if answers and all(answer == answers[0] for answer in answers) else None

    def _read_json_aspects(self, value: object) -> ParsedAnswer | None:
        pairs = get_aspect_fields(value)
        if pairs is None:
            return None
        aspects = tuple(Aspect(term, label) for term, word in pairs if (label := self.matcher.match_exactly(word)))
        return ParsedAnswer(aspects=aspects) if len(aspects) == len(pairs) else None


def _find_first(text: str, substrings: Sequence[str], start: int = 0) -> int:
    """Return the lowest index of any of `substrings` in `text[start:]`, or the length of `text` if none occurs."""
    return min((index for substring in substrings if (index := text.find(substring, start)) >= 0), default=len(text))
