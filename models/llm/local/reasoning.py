"""The first stage of an answer with reasoning: generates the reasoning, and appends it to the prompt.

The two stages follow Kojima et al. (2022, arXiv:2205.11916). The second is an ordinary ranking or generation.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..prompting.conversation import FINAL_ANSWER_MARKER, REASONING_OPENING, Conversation, PromptBuilder, Request
from .chat_template import ThoughtTurn, extend_answer
from .decoders import ReasoningDecoder, TokenSampler
from .language_model import GeneratedAnswer, LocalLanguageModel

# In the completion layout, a model takes a complete sentence for the answer and starts another sample. An unfinished
# sentence after `REASONING_OPENING` makes it reason.
COMPLETION_SENTENCE_START = " The text says"


class ReasonedRequest(NamedTuple):
    request: Request
    """The request with the reasoning appended, so that the answer follows directly."""
    reasoning: str
    is_cut_off: bool
    """Whether the reasoning reached its token limit."""
    prompt_length: int
    """The token count of the prompt before the reasoning."""
    token_count: int


class ReasoningGenerator:
    """Generates the reasoning that `builder.settings.reasoning` selects. If it is sampled, `seed` determines it."""

    def __init__(self, language_model: LocalLanguageModel, builder: PromptBuilder, temperature: float, seed: int):
        self.language_model = language_model
        self.builder = builder
        self.temperature = temperature
        self.seed = seed
        self.token_limit = builder.settings.get_reasoning_token_limit()
        self.is_native = builder.settings.reasoning == "native"
        answer_position = language_model.chat_tokenizer.template.answer_position
        self.stop_strings = [answer_position.stop_string] if self.is_native else _list_stop_strings(builder)

    def generate_reasoning(self, requests: Sequence[Request]) -> list[ReasonedRequest]:
        """Return the result for each of `requests`, in order. Their sample ids must be distinct."""
        opened = [replace(item, conversation=_open_reasoning(self.builder, item.conversation)) for item in requests]
        answers = self.language_model.generate_answers(opened, self._create_decoder)
        answers_by_id = {answer.request.sample.id: answer for answer in answers}
        return [self._create_result(request, answers_by_id[request.sample.id]) for request in requests]

    def _create_result(self, request: Request, answer: GeneratedAnswer) -> ReasonedRequest:
        decoder = answer.decoder
        if self.is_native:
            text = reasoning = decoder.text.strip()
        else:
            text = re.sub(r"\s[*#]+$", "", decoder.text.rstrip()).rstrip()  # the Markdown that precedes a marker
            reasoning = _get_opening(self.builder) + text
        request = replace(request, conversation=append_reasoning(self.builder, request.conversation, text))
        is_cut_off = decoder.finish_reason == "length"
        return ReasonedRequest(request, reasoning, is_cut_off, answer.prompt_length, len(decoder.tokens))

    def _create_decoder(self, request: Request) -> ReasoningDecoder:
        decoder = ReasoningDecoder(self.language_model.vocabulary, self.token_limit, self.stop_strings)
        if self.temperature:
            decoder.sampler = TokenSampler(self.temperature, f"reasoning:{self.seed}:{request.sample.id}")
        return decoder


def append_reasoning(builder: PromptBuilder, conversation: Conversation, text: str) -> Conversation:
    """Return `conversation` with the generated reasoning `text` and its delimiters, if `builder` selects reasoning."""
    match builder.settings.reasoning:
        case "off":
            return conversation
        case "native":
            return [*conversation, ThoughtTurn("assistant", ("",), text)]
        case "chain-of-thought":
            return extend_answer(_open_reasoning(builder, conversation), f"{text}\n{FINAL_ANSWER_MARKER}")


def _open_reasoning(builder: PromptBuilder, conversation: Conversation) -> Conversation:
    if builder.settings.reasoning == "native":  # the chat template opens the thought
        return conversation
    return extend_answer(conversation, builder.answer_prefix + _get_opening(builder))


def _get_opening(builder: PromptBuilder) -> str:
    return REASONING_OPENING + (COMPLETION_SENTENCE_START if builder.layout == "completion" else "")


def _list_stop_strings(builder: PromptBuilder) -> list[str]:
    """Return the strings that end a chain of thought: the final answer's marker, and the start of another sample."""
    markers = [FINAL_ANSWER_MARKER, FINAL_ANSWER_MARKER.title()]
    if builder.layout == "turns":  # an end token precedes the next sample
        return markers
    separator = builder.settings.separator
    # Reasoning has blank lines, so the separator alone ends it only if a sample has no fixed prefix.
    prefixes = [text for text in builder.stop_sequences if text != separator.strip(" ")]
    line_break = "\n" if separator.endswith("\n") else ""
    return [*markers, *([line_break + prefix for prefix in prefixes] or builder.stop_sequences)]
