"""Builds the inputs of a sequence classifier of any architecture, from one text or a pair."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.errors import BenchError

from ..common import checkpoints
from ..common.packing import get_context_length
from ..common.tokenization import PlainTextTokenizer
from ..supervised.entailment import clean_text
from .settings import TextInputSettings

PROBE_TEXT = "a"
# These architectures reserve their first two positions, at any context length.
OFFSET_POSITION_MODEL_TYPES = {"roberta", "xlm-roberta", "camembert"}


@dataclass(frozen=True)
class TextInput:
    token_ids: list[int]
    segment_ids: list[int]
    truncated: bool


@dataclass(frozen=True)
class _LayoutItem:
    """A special token with `token_id`, or the position of a sentence if that is None."""

    token_id: int | None
    segment_id: int


class TextInputEncoder:
    """Adds the special tokens of `settings.checkpoint` to literal text. Only the first sentence is truncated."""

    def __init__(self, settings: TextInputSettings) -> None:
        self.settings = settings
        self.tokenizer = checkpoints.load_tokenizer(settings.checkpoint)
        self.tokenize_plain = PlainTextTokenizer(self.tokenizer)
        self.single_layout = self._read_layout(PROBE_TEXT)
        self.pair_layout = self._read_layout(PROBE_TEXT, PROBE_TEXT)
        config = checkpoints.load_model_config(settings.checkpoint).get_text_config()
        is_offset = config.model_type in OFFSET_POSITION_MODEL_TYPES
        context_length = config.max_position_embeddings - 2 if is_offset else get_context_length(config)
        limits = settings.max_length, self.tokenizer.model_max_length, context_length
        self.max_length: int = min(limit for limit in limits if limit > 0)  # XLNet's context length is -1

    def prepare_text(self, text: str) -> str:
        """Return `text`, cleaned if `settings.clean_text` is set."""
        return clean_text(text) if self.settings.clean_text else text

    def encode_text(self, text: str) -> TextInput:
        """Return the input for `text` alone."""
        token_ids = self.tokenize_plain(text)
        if not token_ids and len(self.single_layout) == 1:  # GPT-2 adds no special token, and needs at least one
            token_ids = [self.tokenizer.eos_token_id]
        capacity = self.max_length - (len(self.single_layout) - 1)
        return _fill_layout(self.single_layout, [token_ids[:capacity]], truncated=len(token_ids) > capacity)

    def encode_pairs(self, text: str, second_sentences: Sequence[str]) -> list[TextInput]:
        """Return the input for `text` with each of `second_sentences`. All have the same tokens of `text`.

        A second sentence that leaves no token for `text` raises `BenchError`.
        """
        token_ids = self.tokenize_plain(text)
        second_ids = {sentence: self.tokenize_plain(sentence) for sentence in second_sentences}
        longest = max(second_ids, key=lambda sentence: len(second_ids[sentence]))
        capacity = self.max_length - (len(self.pair_layout) - 2) - len(second_ids[longest])
        if capacity < 1:
            raise BenchError(
                f"the second sentence {longest[:60]!r} has {len(second_ids[longest])} tokens, so no text fits in the"
                f" limit of {self.max_length}. Shorten it, or raise `max_length` if the checkpoint allows that."
            )
        truncated = len(token_ids) > capacity
        return [
            _fill_layout(self.pair_layout, [token_ids[:capacity], second_ids[sentence]], truncated=truncated)
            for sentence in second_sentences
        ]

    def _read_layout(self, *probe_texts: str) -> list[_LayoutItem]:
        """Return the special tokens and sentence positions in the tokenizer's own encoding of `probe_texts`."""
        encoding = self.tokenizer(*probe_texts, return_special_tokens_mask=True, return_token_type_ids=True)
        is_special = encoding["special_tokens_mask"]
        text_indices = [index for index, flag in enumerate(is_special) if not flag]
        sentence_starts = text_indices[:: len(text_indices) // len(probe_texts)]
        return [
            _LayoutItem(token_id if is_special[index] else None, encoding["token_type_ids"][index])
            for index, token_id in enumerate(encoding["input_ids"])
            if is_special[index] or index in sentence_starts
        ]


def _fill_layout(layout: Sequence[_LayoutItem], sentences: Sequence[list[int]], *, truncated: bool) -> TextInput:
    remaining_sentences = iter(sentences)
    token_ids: list[int] = []
    segment_ids: list[int] = []
    for item in layout:
        item_ids = next(remaining_sentences) if item.token_id is None else [item.token_id]
        token_ids += item_ids
        segment_ids += [item.segment_id] * len(item_ids)
    return TextInput(token_ids, segment_ids, truncated)
