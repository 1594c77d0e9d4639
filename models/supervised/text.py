"""Tokenises samples, and encodes their tokens without padding."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

from bench.contracts import Aspect, Sample, SubwordAspect
from bench.errors import BenchError
from bench.spans import get_significant_span, locate

from ..common import checkpoints
from ..common.packing import compute_token_outputs, get_context_length
from ..common.tokenization import PlainTextTokenizer
from ..common.transfer import copy_to_device
from .padding import PaddedTensor, pad_rows


class LabelledSpan(NamedTuple):
    """The words from index `start` up to, but not including, index `end`."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class TokenizedText:
    token_ids: list[int]
    truncated: bool


@dataclass(frozen=True)
class TokenizedWords(TokenizedText):
    words: list[str]
    """The words that remain after truncation."""
    word_starts: list[int]
    """For each word, the index of its first token in `token_ids`."""

    def build_aspect(self, start: int, end: int, label: str) -> Aspect:
        """Return the aspect with `label` that covers `words[start:end]`."""
        return Aspect(" ".join(self.words[start:end]), label, start, end)

    def select_spans(self, aspects: Sequence[Aspect]) -> list[LabelledSpan]:
        """Return the spans of the `aspects` that end before the truncation point."""
        return [
            LabelledSpan(aspect.start or 0, aspect.end, aspect.label)
            for aspect in aspects
            if aspect.end and aspect.end <= len(self.words)
        ]


class EncoderTokenizer:
    """Builds the inputs of a BERT-style encoder. `max_length` includes the special tokens."""

    def __init__(self, checkpoint: str, max_length: int) -> None:
        self.hf_tokenizer = tokenizer = checkpoints.load_tokenizer(checkpoint)
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise BenchError(
                f"`checkpoint` {checkpoint} has no CLS or SEP token. Use a text encoder such as BERT or RoBERTa."
            )
        self.cls_token_id: int = tokenizer.cls_token_id
        self.sep_token_id: int = tokenizer.sep_token_id
        self.tokenize_plain = PlainTextTokenizer(tokenizer)
        self.context_length = get_context_length(checkpoints.load_model_config(checkpoint))
        self.max_length = min(max_length, self.context_length)

    def tokenize_words(self, samples: Sequence[Sample]) -> list[TokenizedWords]:
        """Return the tokens of each of `samples`, aligned with its whitespace-separated words."""
        tokenize = cache(self.tokenize_plain)  # cached for this call only, since timings include tokenisation
        capacity = self.max_length - 1
        texts = []
        for sample in samples:
            words = sample.text.split()
            token_ids = [self.cls_token_id]
            word_starts = []
            for word in words:
                if len(token_ids) >= capacity:
                    break
                word_starts.append(len(token_ids))
                token_ids += tokenize(" " + word) or [self.hf_tokenizer.unk_token_id]
            word_count = len(word_starts)
            token_ids = [*token_ids[:capacity], self.sep_token_id]
            texts.append(TokenizedWords(token_ids, word_count < len(words), words[:word_count], word_starts))
        return texts

    def tokenize_sentences(self, first: str, second: str | None = None) -> TokenizedText:
        """Return the tokens of `first`, or of the pair `first` and `second`. The longer one is truncated first."""
        first_ids = self.tokenize_plain(first)
        capacity = self.max_length - 2
        if second is None:
            token_ids = [self.cls_token_id, *first_ids[:capacity], self.sep_token_id]
            return TokenizedText(token_ids, len(first_ids) > capacity)
        second_ids = self.tokenize_plain(second)[: max((capacity - 1) // 2, capacity - 1 - len(first_ids))]
        first_length = capacity - 1 - len(second_ids)
        token_ids = [self.cls_token_id, *first_ids[:first_length], self.sep_token_id, *second_ids, self.sep_token_id]
        return TokenizedText(token_ids, len(first_ids) > first_length)

    def get_segment_ids(self, text: TokenizedText) -> list[int]:
        """Return, for each token of `text`, 0 if it is in the first sentence and 1 if it is in the second."""
        separator_index = text.token_ids.index(self.sep_token_id)
        return [int(index > separator_index) for index in range(len(text.token_ids))]


def mask_aspect(sample: Sample) -> str:
    """Return the text of `sample`, with `$T$` at its `aspect_span`, or else at its aspect's first whole-word match."""
    if span := get_significant_span(sample):
        return f"{sample.text[: span[0]]}$T${sample.text[span[1] :]}"
    (aspect,) = locate(sample.text, [Aspect(sample.aspect or "", "")])
    if aspect.start is None or isinstance(aspect, SubwordAspect):
        return sample.text
    words = sample.text.split()
    return " ".join([*words[: aspect.start], "$T$", *words[aspect.end :]])


class TextEncoder(nn.Module):
    """A transformer encoder that runs on packed sequences."""

    def __init__(self, checkpoint: str, **config_overrides: Any) -> None:
        super().__init__()
        self.model = checkpoints.load_pretrained(
            transformers.AutoModel, checkpoint, dtype=torch.float32, **config_overrides
        )
        self.width: int = self.model.config.hidden_size

    def embed_tokens(self, sequences: Sequence[Sequence[int]]) -> Sequence[Tensor]:
        """Return the [tokens, width] input embeddings of each of the token ID `sequences`."""
        token_ids = copy_to_device(torch.tensor([*itertools.chain(*sequences)]), self.model.device)
        embeddings: Sequence[Tensor] = self.model.get_input_embeddings()(token_ids).split([*map(len, sequences)])
        return embeddings

    def forward(self, embeddings: Sequence[Tensor]) -> PaddedTensor:
        """Return the [sequences, tokens, width] hidden states for the input `embeddings`."""
        lengths = [*map(len, embeddings)]
        device = self.model.device
        states = compute_token_outputs(
            self.model, torch.cat([*embeddings]), lengths, torch.arange(sum(lengths), device=device)
        )
        padded_states = nn.utils.rnn.pad_sequence(list(states.split(lengths)), batch_first=True)
        return PaddedTensor(padded_states, pad_rows([range(length) for length in lengths], device).mask)

    def encode_texts(self, texts: Sequence[TokenizedText]) -> PaddedTensor:
        """Return the [texts, tokens, width] hidden states of `texts`."""
        states: PaddedTensor = self(self.embed_tokens([text.token_ids for text in texts]))
        return states
