"""Converts conversations into a checkpoint's tokens. Control tokens in a sample's text are tokenised as plain text."""

import itertools
import json
import operator
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from bench.errors import BenchError
from bench.system import hub

from ...common import checkpoints
from ..prompting.conversation import Conversation, PromptImage, Turn, list_images
from ..settings import Layout
from .chat_template import ChatTemplate, extend_answer
from .image_processing import ImageProcessor
from .settings import LocalSettings

Tokens = list[int | PromptImage]
"""The token ids of a prompt, in which each image is one unexpanded element."""

# The "completion" layout as a chat template, so that one code path tokenises every prompt.
COMPLETION_TEMPLATE = (
    "{% for turn in messages %}{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else IMAGE_TOKEN }}"
    "{% endfor %}{{ '\n\n' if turn.role == 'system' }}{% endfor %}"
)
_PROBE_CONVERSATION = [Turn("user", ("Answer",))]


class Continuations(NamedTuple):
    trim_count: int
    """The number of final prompt tokens that merge with an answer, and so must be removed from the prompt."""
    answer_ids: list[list[int]]
    """The token ids that follow the trimmed prompt, for each answer."""


class ChatTokenizer:
    def __init__(
        self,
        checkpoint: str,
        layout: Layout | None,
        max_image_size: int,
        image_splitting: bool,
        thinks: bool,
        arguments_json: str,
    ) -> None:
        """`thinks` selects native reasoning. `arguments_json` holds the template's arguments, in a hashable form."""
        self.max_image_size = max_image_size
        config = checkpoints.load_model_config(checkpoint)
        self.context_length: int | None = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.processor: Any = None
        """The processor of a vision model, or None for a text model."""
        if config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and hasattr(config, "vision_config"):
            self.processor = checkpoints.load_pretrained(transformers.AutoProcessor, checkpoint)
            self.image_processor = ImageProcessor(self.processor, image_splitting)
        self.tokenizer: Any = self.processor.tokenizer if self.processor else checkpoints.load_tokenizer(checkpoint)
        source = (self.processor or self.tokenizer).chat_template
        source = source.get("default") if isinstance(source, dict) else source
        arguments = json.loads(arguments_json)
        if not source and (thinks or arguments):
            setting = 'reasoning = "native"' if thinks else "`template_arguments`"
            raise BenchError(f"{setting} requires a chat template, but {checkpoint} has none")
        defaults_to_chat = source and (self.processor or thinks or arguments)
        self.layout: Layout = layout or ("turns" if defaults_to_chat else "completion")
        if self.layout != "completion" and not source:
            raise BenchError(
                f'{checkpoint} has no chat template, but `layout` is "{self.layout}". Set layout = "completion".'
            )
        # A text model has no image token, so its end token is the placeholder: prompts do not otherwise contain it.
        self.image_token = str(self.processor.image_token if self.processor else self.tokenizer.eos_token)
        if self.layout == "completion":
            source = COMPLETION_TEMPLATE.replace("IMAGE_TOKEN", repr(self.image_token))
        supports_images = bool(self.processor) or self.layout == "completion"
        image_token = self.image_token if supports_images else None
        self.thinks = thinks
        self.template = ChatTemplate(
            self.tokenizer, source, image_token=image_token, thinks=thinks, arguments=arguments
        )
        # A text model's chat template renders its BOS token. In the other cases, follow the tokenizer's default.
        bos_id = self.tokenizer.bos_token_id
        self.bos_ids = [bos_id] if supports_images and self.tokenizer.encode("a")[0] == bos_id else []

    def encode_conversations(self, conversations: Sequence[Conversation]) -> list[Tokens]:
        """Return the tokens of each of `conversations`.

        They end with the generation prompt or, if they all end with an assistant turn, with that turn unterminated.
        """
        rows = self.template.encode_conversations(conversations)
        image_token_id = self.tokenizer.convert_tokens_to_ids(self.image_token)
        prompts = []
        for conversation, token_ids in zip(conversations, rows, strict=True):
            tokens: Tokens = list(token_ids)
            if images := list_images(conversation):
                if (token_count := tokens.count(image_token_id)) != len(images):
                    raise BenchError(f"the chat template rendered {token_count} image tokens for {len(images)} images")
                tokens = [images.pop(0) if token == image_token_id else token for token in tokens]
            prompts.append(tokens if tokens[: len(self.bos_ids)] == self.bos_ids else [*self.bos_ids, *tokens])
        return prompts

    def count_tokens(self, conversation: Conversation) -> int:
        """Return the token count of `conversation`, assuming that each image has the maximum size."""
        return self.count_expanded_tokens(self.encode_conversations([conversation])[0])

    def count_expanded_tokens(self, tokens: Tokens) -> int:
        """Return the length of `tokens` after expanding each image, assuming that it has the maximum size."""
        image_count = count_images(tokens)
        return len(tokens) + (image_count and image_count * (self._max_image_tokens - 1))

    def truncate_text(self, text: str, max_length: int) -> str:
        """Return `text` truncated to `max_length` tokens."""
        if len(text) * 4 < max_length:  # a character is at most four tokens
            return text
        prefix = text[: 32 * max_length].encode(errors="replace").decode()
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        offsets = self.tokenizer(prefix, return_offsets_mapping=True, **options)["offset_mapping"]
        return text[: offsets[max_length][0] if len(offsets) > max_length else len(prefix)]

    def encode_continuations(self, conversation: Conversation, answers: Sequence[str]) -> Continuations:
        """Return the tokens of each of `answers` as a continuation of `conversation`."""
        prompt = self.encode_conversations([conversation])[0]
        sequences = self.encode_conversations([extend_answer(conversation, answer) for answer in answers])
        common_count = count_common_tokens([prompt, *sequences])
        answer_ids = [[token for token in tokens[common_count:] if isinstance(token, int)] for tokens in sequences]
        return Continuations(len(prompt) - common_count, answer_ids)

    @cached_property
    def answer_prefix(self) -> str:
        """A space if the chat template puts one before an answer, and otherwise the empty string."""
        if self.thinks:  # the thought's closing delimiter includes any space
            return ""
        trim_count, (answer_ids,) = self.encode_continuations(_PROBE_CONVERSATION, ["."])
        return " " if not trim_count and self.tokenizer.convert_ids_to_tokens(answer_ids[0])[0] in "Ġ▁ " else ""

    @cached_property
    def _max_image_tokens(self) -> int:
        return self.image_processor.count_max_tokens(self.max_image_size) if self.processor else 1


def count_images(tokens: Tokens) -> int:
    """Return the number of images in `tokens`."""
    return sum(isinstance(token, PromptImage) for token in tokens)


def count_common_tokens(prompts: Sequence[Tokens]) -> int:
    """Return the length of the longest common prefix of `prompts`."""
    first = prompts[0]
    length = len(first)
    for other in prompts[1:]:
        if other[:length] != first[:length]:
            length = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, first[:length], other, strict=False)))
    return length


@lru_cache(4)
def _load_cached_tokenizer(checkpoint_hash: str, *arguments: Any) -> ChatTokenizer:
    """Return the tokenizer for `arguments`. `checkpoint_hash` is in the cache key, so that `--refresh` reloads it."""
    return ChatTokenizer(*arguments)


def get_chat_tokenizer(settings: LocalSettings) -> ChatTokenizer:
    """Return the cached tokenizer for the checkpoint, layout, image and template options in `settings`."""
    return _load_cached_tokenizer(
        hub.hash_checkpoint(settings.checkpoint),
        settings.checkpoint,
        settings.layout,
        settings.max_image_size,
        settings.image_splitting,
        settings.reasoning == "native",
        json.dumps(settings.template_arguments or {}, sort_keys=True),
    )
