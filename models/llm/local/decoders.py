"""The decoding state of one answer: unconstrained, or constrained by llguidance to spans of the sample's text."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import llguidance
import llguidance.hf
import torch
from torch import Tensor

from bench.contracts import Aspect
from bench.errors import BenchError

from ..prompting.clauses import ClauseTemplate
from ..prompting.conversation import PromptBuilder
from ..prompting.parsing import ParsedAnswer

MAX_TERM_WORDS = 12


@dataclass(frozen=True)
class DecoderVocabulary:
    tokenizer: Any
    size: int
    """The number of logits, which may differ from the size of `tokenizer`."""
    end_ids: tuple[int, ...]
    _token_texts: dict[int, str] = field(default_factory=dict, repr=False, compare=False)

    def may_contain(self, token: int, characters: str) -> bool:
        """Return False if `token` adds none of `characters` to a text. This is much faster than decoding the text."""
        if token not in self._token_texts:
            self._token_texts[token] = self.tokenizer.decode([token])
        # Decoded alone, a token may lose its leading space, or be only some bytes of a character.
        text = " " + self._token_texts[token]
        return "\ufffd" in text or any(character in text for character in characters)

    @cached_property
    def llguidance_tokenizer(self) -> llguidance.LLTokenizer:
        size = max(self.size, len(self.tokenizer))
        return llguidance.hf.from_tokenizer(self.tokenizer, n_vocab=size, eos_token=list(self.end_ids), slices=[])


class TokenSampler:
    """Samples the tokens of one answer at `temperature`, from a random stream that only `seed` determines."""

    def __init__(self, temperature: float, seed: str) -> None:
        self.temperature = temperature
        self.rng = random.Random(seed)

    def draw_noise(self, token_count: int, device: torch.device) -> Tensor:
        """Return Gumbel noise, such that the argmax of its sum with `token_count` logits is a sampled token."""
        generator = torch.Generator(device).manual_seed(self.rng.getrandbits(63))
        uniform = torch.rand(token_count, generator=generator, device=device)
        return -self.temperature * uniform.clamp_min(torch.finfo().tiny).log().neg().log()


class Decoder(ABC):
    """Accumulates the tokens of one answer, and decides which tokens are allowed and when the answer ends."""

    supports_drafts = True
    """False if a grammar forces the fixed tokens and masks the logits of each step."""

    def __init__(self, vocabulary: DecoderVocabulary, max_new_tokens: int) -> None:
        self.vocabulary = vocabulary
        self.max_new_tokens = max_new_tokens
        self.tokens: list[int] = []
        self.finish_reason: str | None = None
        self.sampler: TokenSampler | None = None
        """None selects greedy decoding."""

    @property
    def uses_drafts(self) -> bool:
        """Whether to verify draft tokens. With a sampler, rejected ones would advance its random stream."""
        return self.supports_drafts and not self.sampler

    @property
    def text(self) -> str:
        return self._decode_tokens(self.tokens)

    def start_answer(self) -> list[int]:
        """Return the forced tokens at the start of the answer. Call this once, before `accept_token`."""
        return []

    def compute_token_mask(self) -> bytes | None:
        """Return a bitmask of the allowed next tokens, or None if all tokens are allowed."""
        return None

    def get_token_bias(self) -> Mapping[int, float]:
        """Return the values to add to the logits of the next token, by token id."""
        return {}

    def accept_token(self, token: int) -> list[int]:
        """Return the tokens that selecting `token` appends: none for an end token, or else it and any forced tokens."""
        previous_length = len(self.tokens)
        if token in self.vocabulary.end_ids:
            self.finish_reason = "stop"
        else:
            self._append_token(token)
            if not self.finish_reason and len(self.tokens) >= self.max_new_tokens:
                self.finish_reason = "length"
        return self.tokens[previous_length:]

    def _decode_tokens(self, tokens: list[int]) -> str:
        return str(self.vocabulary.tokenizer.decode(tokens, skip_special_tokens=True))

    @abstractmethod
    def _append_token(self, token: int) -> None:
        """Append `token` and any forced tokens to `tokens`, and set `finish_reason` if the answer is complete."""


class FreeDecoder(Decoder):
    """Decodes without constraints, until an end token, one of `stop_strings` or `max_new_tokens`."""

    def __init__(self, vocabulary: DecoderVocabulary, max_new_tokens: int, stop_strings: Sequence[str]) -> None:
        super().__init__(vocabulary, max_new_tokens)
        self.stop_strings = stop_strings
        self.final_characters = "".join(stop_string[-1:] for stop_string in stop_strings)
        # A token may be a single byte.
        self.window_size = max((len(stop_string.encode()) for stop_string in stop_strings), default=0) + 1

    @property
    def text(self) -> str:
        text = super().text
        for stop_string in self.stop_strings:
            text = text.partition(stop_string)[0]
        return text

    def _append_token(self, token: int) -> None:
        self.tokens.append(token)
        if not (self.stop_strings and self.vocabulary.may_contain(token, self.final_characters)):
            return
        recent_text = self.vocabulary.tokenizer.decode(self.tokens[-self.window_size :])
        if any(stop_string in recent_text for stop_string in self.stop_strings):
            self.finish_reason = "stop"


class ReasoningDecoder(FreeDecoder):
    """Decodes text that continues the prompt, so it keeps the leading space that SentencePiece tokenizers remove."""

    def _decode_tokens(self, tokens: list[int]) -> str:
        context = self.vocabulary.tokenizer.encode("a", add_special_tokens=False)
        return super()._decode_tokens([*context, *tokens]).removeprefix(super()._decode_tokens(context))


@dataclass(frozen=True)
class ClauseGrammar:
    """The format of an extraction answer: a sequence of clauses, or the text `no_aspect`."""

    clause: ClauseTemplate
    labels_by_word: dict[str, str]
    answer_prefix: str
    separator: str
    """The text after an answer in the demonstrations. It is empty if the end of a turn follows instead."""
    no_aspect: str
    allows_no_aspect: bool
    label_token_bias: Mapping[int, float]
    """Added to the logit of each label word's first token, at the positions where a label starts."""

    @classmethod
    def from_prompt_builder(
        cls, builder: PromptBuilder, answer_prefix: str, allows_no_aspect: bool, label_token_bias: Mapping[int, float]
    ) -> Self:
        """Return the grammar of the answers of `builder`, each of which starts with `answer_prefix`."""
        prompts = builder.settings.prompts
        return cls(
            clause=ClauseTemplate.from_template(prompts.clause),
            labels_by_word={word: label for label, word in builder.brief.label_words.items()},
            answer_prefix=answer_prefix,
            separator=builder.settings.separator.rstrip(" ") if builder.layout == "completion" else "",
            no_aspect=prompts.no_aspect,
            allows_no_aspect=allows_no_aspect,
            label_token_bias=label_token_bias,
        )


class ClauseDecoder(Decoder):
    """Decodes one clause at a time, each with a regex over the words of `sample_text` that no earlier aspect covers.

    A clause's regex ends at its label, so that one token may span the clause's final punctuation and the text after it.
    """

    supports_drafts = False

    def __init__(
        self, vocabulary: DecoderVocabulary, max_new_tokens: int, grammar: ClauseGrammar, sample_text: str
    ) -> None:
        super().__init__(vocabulary, max_new_tokens)
        self.grammar = grammar
        self.words = sample_text.encode(errors="replace").decode().split()
        self.parsed = ParsedAnswer()

    def start_answer(self) -> list[int]:
        self._start_clause()
        self._consume_forced_tokens()
        return list(self.tokens)

    def compute_token_mask(self) -> bytes:
        return self.matcher.compute_bitmask()

    def get_token_bias(self) -> Mapping[int, float]:
        if not self.grammar.label_token_bias:
            return {}
        expects_label = self._decode_clause().rstrip().endswith(self.grammar.clause.middle.rstrip())
        return self.grammar.label_token_bias if expects_label else {}

    def accept_token(self, token: int) -> list[int]:
        if token in self.vocabulary.end_ids:  # allowed after a label word that is a prefix of another
            self._record_aspect()
        return super().accept_token(token)

    def _append_token(self, token: int) -> None:
        self._consume_tokens([token])
        self._consume_forced_tokens()

    def _consume_forced_tokens(self) -> None:
        while not self.finish_reason:
            if self.matcher.is_stopped():
                if self._record_aspect():
                    self._start_clause()
                else:
                    self.finish_reason = "stop"
            elif forced_tokens := self.matcher.compute_ff_tokens():
                self._consume_tokens(forced_tokens)
            else:
                return

    def _consume_tokens(self, tokens: list[int]) -> None:
        if not self.matcher.consume_tokens(tokens):
            raise BenchError(f"constrained decoding failed: {self.matcher.get_error().splitlines()[0]}")
        self.tokens += tokens

    def _start_clause(self) -> None:
        """Create the matcher that accepts either the next clause or the end of the answer."""
        grammar = self.grammar
        clause = grammar.clause
        aspects = self.parsed.aspects
        covered = {position for aspect in aspects for position in range(aspect.start or 0, aspect.end or 0)}
        self.spans_by_term: dict[str, tuple[int, int]] = {}
        term_patterns = []
        for start in range(len(self.words)):
            limit = min(start + MAX_TERM_WORDS, len(self.words))
            max_end = min((position for position in covered if start <= position < limit), default=limit)
            for end in range(start + 1, max_end + 1):
                self.spans_by_term.setdefault(" ".join(self.words[start:end]), (start, end))
            if words := [*map(_escape_regex, self.words[start:max_end])]:
                term_patterns.append("( ".join(words) + ")?" * (len(words) - 1))
        self.term_prefix = (f"{clause.tail} " if aspects else grammar.answer_prefix) + clause.head
        alternatives = []
        if term_patterns:
            terms = "|".join(term_patterns)
            labels = "|".join(map(_escape_regex, grammar.labels_by_word))
            alternatives.append(f"{_escape_regex(self.term_prefix)}({terms}){_escape_regex(clause.middle)}({labels})")
        if aspects or grammar.allows_no_aspect or not term_patterns:
            final_text = clause.tail if aspects else grammar.answer_prefix + grammar.no_aspect
            alternatives.append(f"{_escape_regex(final_text)}({_escape_regex(grammar.separator)})?")
        clause_grammar = llguidance.LLMatcher.grammar_from_regex("|".join(alternatives))
        self.matcher = llguidance.LLMatcher(self.vocabulary.llguidance_tokenizer, clause_grammar, log_level=0)
        self.clause_start = len(self.tokens)

    def _decode_clause(self) -> str:
        return self.vocabulary.llguidance_tokenizer.decode_str(self.tokens[self.clause_start :])

    def _record_aspect(self) -> bool:
        """Add the aspect of the current clause to `parsed`. Return False if the text is not a complete clause."""
        clause_text = self._decode_clause()
        for word, label in self.grammar.labels_by_word.items():
            term_suffix = self.grammar.clause.middle + word
            term = clause_text[len(self.term_prefix) : -len(term_suffix)]
            if clause_text == self.term_prefix + term + term_suffix and term in self.spans_by_term:
                self.parsed = ParsedAnswer(
                    aspects=(*self.parsed.aspects, Aspect(term, label, *self.spans_by_term[term]))
                )
                return True
        return False


def _escape_regex(text: str) -> str:
    """Escape `text` for Rust's regex syntax, which differs from Python's."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)
