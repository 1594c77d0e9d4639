"""Builds the token ids of a masked language model's prompt from a template and a sample."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.contracts import Sample
from bench.errors import BenchError
from bench.spans import mark_aspect

from ..common import checkpoints
from ..common.packing import get_context_length
from ..common.templates import Slot
from ..common.tokenization import PlainTextTokenizer

# Negative token ids mark the positions whose embeddings the network replaces with image or soft tokens.
IMAGE_TOKEN_ID = -1
SOFT_TOKEN_ID = -2

MAX_ASPECT_TOKENS = 32
MAX_CAPTION_TOKENS = 64


@dataclass(frozen=True)
class MaskedPrompt:
    token_ids: list[int]
    mask_index: int
    """The index of the mask token."""
    is_truncated: bool
    """Whether the sample's text was truncated."""


class FilledTemplate(NamedTuple):
    token_ids: list[int]
    is_truncated: bool


class _SampleSlot(NamedTuple):
    """A slot that is filled separately for each sample."""

    name: str
    leading_space: str


class MaskedPromptBuilder:
    """Fills `template_parts` with samples, using the tokenizer of `checkpoint`.

    A sample's text is truncated to `max_length` tokens. With `lowercase`, all text is lowercased first.
    """

    def __init__(self, checkpoint: str, template_parts: Sequence[str | Slot], max_length: int, lowercase: bool) -> None:
        self.tokenizer = tokenizer = checkpoints.load_tokenizer(checkpoint)
        if None in (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise BenchError(
                f"`checkpoint` {checkpoint} is not a masked language model: it lacks a mask, CLS or SEP token."
                " Use a model such as BERT or RoBERTa."
            )
        self.checkpoint = checkpoint
        self.max_length = max_length
        self.lowercase = lowercase
        self.context_length = get_context_length(checkpoints.load_model_config(checkpoint))
        self.plain_text_tokenizer = PlainTextTokenizer(tokenizer)
        # A byte-level vocabulary attaches a space to the next word, so a space before a slot is encoded with its value.
        self.segments: list[list[int] | _SampleSlot] = []
        leading_space = ""
        for part in template_parts:
            if isinstance(part, str):
                self.segments.append(self._encode_text(part.rstrip()))
            elif part.name == "soft":
                self.segments.append([SOFT_TOKEN_ID] * int(part.argument or 1))
            elif part.name == "sep":
                self.segments.append([tokenizer.sep_token_id])
            else:
                self.segments.append(_SampleSlot(part.name, leading_space))
            leading_space = " " if isinstance(part, str) and part[-1].isspace() else ""
        self.soft_token_count = sum(ids.count(SOFT_TOKEN_ID) for ids in self.segments if isinstance(ids, list))

    def encode_label_words(self, label_words: Mapping[str, str]) -> dict[str, int]:
        """Return the token id of each label's word. `BenchError` is raised unless each is a distinct single token."""
        token_ids: dict[str, int] = {}
        for label, word in label_words.items():
            if (token_id := self.encode_word(word)) is None:
                raise BenchError(
                    f"the word {word!r} for the label {label!r} is not a single token of {self.checkpoint}, and the"
                    f' prompt has one mask token. Set another word: label_words = {{ "{label}" = "..." }}'
                )
            if token_id in token_ids.values():
                raise BenchError(f"two labels have the word {word!r}. Set a distinct word for each in `label_words`.")
            token_ids[label] = token_id
        return token_ids

    def encode_word(self, word: str) -> int | None:
        """Return the token id of `word` after a space, or None if it is not a single token of the vocabulary."""
        token_ids = self._encode_text(" " + word)
        return token_ids[0] if len(token_ids) == 1 and token_ids[0] != self.tokenizer.unk_token_id else None

    def check_context_length(self, image_token_count: int) -> None:
        """Raise `BenchError` if the template, `image_token_count` and `max_length` together exceed the context."""
        empty_prompt = self.build_prompt(Sample("", ""), image_token_count)
        if (available_tokens := self.context_length - len(empty_prompt.token_ids)) < self.max_length:
            raise BenchError(
                f"`max_length` is {self.max_length}, but the context of {self.checkpoint} has only {available_tokens}"
                " tokens left for a sample's text. Lower `max_length`."
            )

    def build_prompt(self, sample: Sample, image_token_count: int) -> MaskedPrompt:
        """Return the prompt for `sample`. If `image_token_count` is 0, its caption fills the image slot."""
        mask_id = self.tokenizer.mask_token_id
        token_ids, is_truncated = self.fill_template(sample, image_token_count, mask_id, self.context_length - 1)
        return MaskedPrompt([self.tokenizer.cls_token_id, *token_ids], 1 + token_ids.index(mask_id), is_truncated)

    def format_prompt(self, prompt: MaskedPrompt) -> str:
        """Return `prompt` as text. Consecutive image or soft tokens are replaced by their count."""
        names = {IMAGE_TOKEN_ID: "image", SOFT_TOKEN_ID: "learned"}
        texts = []
        for marker_id, group in itertools.groupby(prompt.token_ids, lambda token_id: min(token_id, 0)):
            ids = list(group)
            texts.append(f"<{len(ids)} {names[marker_id]} tokens>" if marker_id else str(self.tokenizer.decode(ids)))
        return " ".join(texts)

    def fill_template(self, sample: Sample, image_token_count: int, answer_id: int, max_tokens: int) -> FilledTemplate:
        """Return the template filled with `sample` and `image_token_count` image tokens, followed by a separator.

        `answer_id` fills the mask slot. Only the sample's text is truncated to keep the result within `max_tokens`.
        """
        sample = mark_aspect(sample)
        filled_segments: list[list[int]] = []
        text_ids: list[int] = []
        for segment in self.segments:
            match segment:
                case list():
                    filled_segments.append(segment)
                case _SampleSlot("text", space):
                    text_ids = self._encode_text(space + sample.text)
                    filled_segments.append(text_ids)
                case _SampleSlot("aspect", space):
                    filled_segments.append(self._encode_text(space + (sample.aspect or ""))[:MAX_ASPECT_TOKENS])
                case _SampleSlot("image", _) if image_token_count:
                    filled_segments.append([IMAGE_TOKEN_ID] * image_token_count)
                case _SampleSlot("image", space):
                    caption = (sample.caption or "").rstrip(". ")
                    filled_segments.append(self._encode_text(space + caption)[:MAX_CAPTION_TOKENS])
                case _:
                    filled_segments.append([answer_id])
        other_token_count = sum(map(len, filled_segments)) - len(text_ids) + 1  # including the separator
        max_text_tokens = max(0, min(self.max_length, max_tokens - other_token_count))
        is_truncated = len(text_ids) > max_text_tokens
        del text_ids[max_text_tokens:]  # `filled_segments` holds the same list
        token_ids = [*itertools.chain.from_iterable(filled_segments), self.tokenizer.sep_token_id]
        return FilledTemplate(token_ids, is_truncated)

    def _encode_text(self, text: str) -> list[int]:
        return self.plain_text_tokenizer(text.lower() if self.lowercase else text) if text.strip() else []
