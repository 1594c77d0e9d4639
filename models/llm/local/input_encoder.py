"""Converts the tokens and images of prompts into model inputs."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from ..prompting.conversation import PromptImage
from .architectures import create_architecture
from .chat_tokenizer import ChatTokenizer, Tokens
from .image_features import EmbeddedPrompt, ImageSpan

TOKEN_TYPE_INPUTS = {"mm_token_type_ids", "token_type_ids"}
TEXT_INPUTS = {"input_ids", "attention_mask", *TOKEN_TYPE_INPUTS}
# The number of images in one pass of the vision encoder. On a CPU it is 1, since one image saturates it.
ACCELERATOR_IMAGE_BATCH_SIZE = 32


class InputEncoder:
    def __init__(self, model: Any, chat_tokenizer: ChatTokenizer) -> None:
        self.model = model
        self.chat_tokenizer = chat_tokenizer
        self.architecture = create_architecture(model)
        self.token_embedding = model.get_input_embeddings()
        self.visual_prefix: Callable[[Sequence[PromptImage]], Tensor] | None = None
        """Maps each image to one input embedding of a text model."""
        self._ids_by_image_size: dict[tuple[int, int], list[int]] = {}

    def embed_ids(self, token_ids: Sequence[int]) -> Tensor:
        """Return the [tokens, embedding_dim] embeddings of `token_ids`."""
        embeddings: Tensor = self.token_embedding(torch.tensor(token_ids, dtype=torch.long, device=self.model.device))
        return embeddings

    def embed_prompts(self, prompts: Sequence[Tokens]) -> list[EmbeddedPrompt]:
        """Return the embeddings of each of `prompts`, with its images expanded. Each distinct image is encoded once."""
        images = list(dict.fromkeys(token for prompt in prompts for token in _filter_images(prompt)))
        embedded_images = dict(zip(images, self._embed_images(images), strict=True)) if images else {}
        text_ids = [_filter_ids(prompt) for prompt in prompts]
        text_embeddings = self.embed_ids([*itertools.chain(*text_ids)]).split([len(ids) for ids in text_ids])
        return [
            _insert_images(prompt, embeddings, embedded_images)
            for prompt, embeddings in zip(prompts, text_embeddings, strict=True)
        ]

    def expand_images(self, prompt: Tokens) -> list[int]:
        """Return the ids of `prompt`, with each image replaced by the processor's ids, or by 0 for a visual prefix."""
        return self._insert_image_ids(prompt, self._load_images(prompt))

    def build_padded_batch(self, prompts: Sequence[Tokens], cached_ids: Sequence[int] = ()) -> dict[str, Tensor]:
        """Return `prompts` as left-padded keyword arguments for the model's `forward` or `generate`.

        Each row starts with `cached_ids`, the expanded ids of a prefix whose cache the caller passes to `generate`.
        """
        inputs: dict[str, Any] = {}
        if self.visual_prefix and any(map(_filter_images, prompts)):
            input_name = "inputs_embeds"
            rows = [row.embeddings for row in self.embed_prompts([[*cached_ids, *prompt] for prompt in prompts])]
        else:
            input_name = "input_ids"
            images_by_prompt = [self._load_images(prompt) for prompt in prompts]
            rows = [
                torch.tensor([*cached_ids, *self._insert_image_ids(prompt, images)])
                for prompt, images in zip(prompts, images_by_prompt, strict=True)
            ]
            if any(images_by_prompt):
                inputs |= self.chat_tokenizer.image_processor.process_rows(images_by_prompt)
        inputs[input_name] = _pad_left(rows)
        inputs["attention_mask"] = _pad_left([torch.ones(len(row), dtype=torch.long) for row in rows])
        for name in inputs.keys() & TOKEN_TYPE_INPUTS:
            inputs[name] = (inputs[input_name] == self.model.config.image_token_id).long()
        return self._move_to_model(inputs)

    def _load_images(self, tokens: Sequence[int | PromptImage]) -> list[Image]:
        """Return the images in `tokens` for the processor, decoded in parallel. A visual prefix loads its own."""
        images = [] if self.visual_prefix else _filter_images(tokens)
        max_size = self.chat_tokenizer.max_image_size
        if len(images) <= 1:
            return [image.load(max_size) for image in images]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda image: image.load(max_size), images))

    def _insert_image_ids(self, prompt: Tokens, images: Sequence[Image]) -> list[int]:
        """Return the ids of `prompt`, with each image replaced by the processor's ids for its entry in `images`."""
        expansions = itertools.repeat([0]) if self.visual_prefix else map(self._compute_image_ids, images)
        token_ids: list[int] = []
        for token in prompt:
            token_ids += next(expansions) if isinstance(token, PromptImage) else [token]
        return token_ids

    def _compute_image_ids(self, image: Image) -> list[int]:
        if image.size not in self._ids_by_image_size:
            self._ids_by_image_size[image.size] = self._process_images([image])["input_ids"][0].tolist()
        return self._ids_by_image_size[image.size]

    def _process_images(self, images: Sequence[Image]) -> dict[str, Any]:
        return self.chat_tokenizer.image_processor.process_rows([[image] for image in images])

    def _embed_images(self, images: Sequence[PromptImage]) -> list[EmbeddedPrompt]:
        """Return each of `images` as the embeddings of its features and of the processor's delimiter tokens."""
        if self.visual_prefix:
            return list(map(EmbeddedPrompt, self.visual_prefix(images).to(self.token_embedding.weight)[:, None]))
        batch_size = 1 if self.model.device.type == "cpu" else ACCELERATOR_IMAGE_BATCH_SIZE
        batches = itertools.batched(self._load_images(images), batch_size, strict=False)
        return [image for batch in batches for image in self._embed_image_batch(batch)]

    def _embed_image_batch(self, images: Sequence[Image]) -> list[EmbeddedPrompt]:
        inputs = self._process_images(images)
        image_inputs = self._move_to_model({name: value for name, value in inputs.items() if name not in TEXT_INPUTS})
        is_token = inputs["attention_mask"].bool()  # [images, padded length]
        is_feature = inputs["input_ids"] == self.model.config.image_token_id
        # The id of the image token may be outside the embedding matrix.
        embeddings = self.embed_ids(inputs["input_ids"].masked_fill(is_feature, 0)[is_token].tolist())
        feature_mask = is_feature[is_token][:, None].to(embeddings.device)
        features = self.architecture.encode_images(image_inputs)
        embeddings.masked_scatter_(feature_mask, torch.cat([image.embeddings for image in features]).to(embeddings))
        return [
            EmbeddedPrompt(row, [ImageSpan(int(is_feature[index, is_token[index]].int().argmax()), features[index])])
            for index, row in enumerate(embeddings.split(is_token.sum(1).tolist()))
        ]

    def _move_to_model(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return `inputs` with tensors on the model's device, and floating-point tensors in the model's dtype."""
        return inputs | {
            name: value.to(self.model.device, self.model.dtype if value.is_floating_point() else value.dtype)
            for name, value in inputs.items()
            if isinstance(value, Tensor)
        }


def _insert_images(
    prompt: Tokens, text_embeddings: Tensor, embedded_images: dict[PromptImage, EmbeddedPrompt]
) -> EmbeddedPrompt:
    """Return the `text_embeddings` of the ids in `prompt`, with each image's entry in `embedded_images` inserted."""
    segments: list[Tensor] = []
    spans: list[ImageSpan] = []
    text_start = 0
    for index, token in enumerate(prompt if embedded_images else ()):
        if isinstance(token, PromptImage):
            text_end = index - len(segments) // 2  # each earlier image added two segments
            segments.append(text_embeddings[text_start:text_end])
            spans += [span.shift_start(sum(map(len, segments))) for span in embedded_images[token].images]
            segments.append(embedded_images[token].embeddings)
            text_start = text_end
    return EmbeddedPrompt(torch.cat([*segments, text_embeddings[text_start:]]) if segments else text_embeddings, spans)


def _filter_images(tokens: Sequence[int | PromptImage]) -> list[PromptImage]:
    return [token for token in tokens if isinstance(token, PromptImage)]


def _filter_ids(tokens: Tokens) -> list[int]:
    return [token for token in tokens if isinstance(token, int)]


def _pad_left(rows: list[Tensor]) -> Tensor:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left")
