"""A masked language model whose input mixes word embeddings, image tokens and soft prompt tokens.

The class name `PromptNetwork` is the name of its weights file, and submodule names are keys of stored state dicts.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn

from ..common import checkpoints
from ..common.packing import compute_token_outputs
from ..common.precision import keep_full_precision
from ..common.transfer import copy_to_device
from ..vision.backbones import Backbone, ImageView, Pixels
from .base_settings import Pooling
from .prompts import IMAGE_TOKEN_ID, SOFT_TOKEN_ID, MaskedPrompt


@dataclass(frozen=True)
class PromptBatch:
    prompts: Sequence[MaskedPrompt]
    views: Sequence[ImageView] = ()
    pixels: Pixels = field(default_factory=dict)
    target_ids: Sequence[int] = ()
    """The token id of the gold label word for each prompt."""


class ImageTokens(nn.Module):
    """Projects the pooled features of `backbone` to tokens of `width` dimensions.

    Each image has `size` × `size` tokens with grid pooling, and `size` tokens otherwise. Grid and strip pooling apply
    one projection to every cell, so its weights are valid for any `size`.
    """

    def __init__(self, backbone: str, pooling: Pooling, size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.backbone = Backbone(backbone, {"grid": (size, size), "strip": (size, 1), "global": (1, 1)}[pooling])
        is_global = pooling == "global"
        self.projector = nn.Linear(self.backbone.width, width * (size if is_global else 1), bias=is_global)

    def forward(self, views: Sequence[ImageView], pixels: Pixels) -> Tensor:
        """Return the tokens of all `views`: [views × tokens, width]."""
        tokens: Tensor = self.projector(self.backbone(views, pixels))
        return tokens.reshape(-1, self.width)


class SoftTokens(nn.Module):
    """P-tuning's soft prompt: an embedding table, reparameterised by a BiLSTM and an MLP."""

    def __init__(self, token_count: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(token_count, width))
        self.lstm = nn.LSTM(width, width // 2, num_layers=2, bidirectional=True)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self) -> Tensor:
        """Return the soft tokens: [token_count, width]."""
        with torch.autocast(self.table.device.type, enabled=False):
            hidden_states = self.lstm(self.table)[0]
        tokens: Tensor = self.mlp(hidden_states)
        return tokens


class PromptNetwork(nn.Module):
    """The masked language model `checkpoint`. The caller sets `vision` and `soft` if the template uses them."""

    def __init__(self, checkpoint: str, *, dropout: bool = True) -> None:
        super().__init__()
        self.text = checkpoints.load_pretrained(transformers.AutoModelForMaskedLM, checkpoint, dtype=torch.float32)
        keep_full_precision(self.text.get_output_embeddings())
        self.width: int = self.text.get_input_embeddings().embedding_dim
        self.uses_dropout = dropout
        self.vision: ImageTokens | None = None
        self.soft: SoftTokens | None = None
        self.loss_token_ids: list[int] | None = None
        """The token ids that the loss's softmax is restricted to. None selects the full vocabulary."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.text.train(mode and self.uses_dropout)
        return self

    def build_batch(
        self, prompts: Sequence[MaskedPrompt], views: Sequence[ImageView], target_ids: Sequence[int] = ()
    ) -> PromptBatch:
        """Return a batch of `prompts` and `target_ids`, with the decoded pixels of `views`."""
        return PromptBatch(prompts, views, self.vision.backbone.decode_images(views) if self.vision else {}, target_ids)

    def compute_logits(self, batch: PromptBatch, text_model: Any = None) -> Tensor:
        """Return the logits at the mask token of each prompt in `batch`: [prompts, vocabulary].

        `text_model` is a copy of `text` to run instead of it. Its head may have a smaller vocabulary.
        """
        device = self.text.device
        lengths = [len(prompt.token_ids) for prompt in batch.prompts]
        token_ids = torch.tensor([token_id for prompt in batch.prompts for token_id in prompt.token_ids])
        embeddings = self.text.get_input_embeddings()(copy_to_device(token_ids.clamp(min=0), device))  # [tokens, width]
        if self.vision:
            image_tokens = self.vision(batch.views, batch.pixels).float()
            embeddings = _replace_rows(embeddings, token_ids == IMAGE_TOKEN_ID, image_tokens)
        if self.soft:
            soft_tokens = self.soft().repeat(len(lengths), 1).float()
            embeddings = _replace_rows(embeddings, token_ids == SOFT_TOKEN_ID, soft_tokens)
        starts = itertools.accumulate(lengths, initial=0)
        mask_indices = [start + prompt.mask_index for prompt, start in zip(batch.prompts, starts, strict=False)]
        token_indices = copy_to_device(torch.tensor(mask_indices), device)
        return compute_token_outputs(text_model or self.text, embeddings, lengths, token_indices).float()

    def forward(self, batch: PromptBatch) -> Tensor:
        """Return the mean cross-entropy loss of `batch.target_ids`."""
        logits = self.compute_logits(batch)
        targets = batch.target_ids
        if self.loss_token_ids:
            logits = logits[:, copy_to_device(torch.tensor(self.loss_token_ids), logits.device)]
            targets = [self.loss_token_ids.index(token_id) for token_id in targets]
        return nn.functional.cross_entropy(logits, copy_to_device(torch.tensor(targets), logits.device))


def _replace_rows(embeddings: Tensor, host_mask: Tensor, rows: Tensor) -> Tensor:
    """Return `embeddings` with `rows` where `host_mask` is set. `masked_scatter`'s gradient would wait for a GPU."""
    return embeddings.index_copy(0, copy_to_device(host_mask.nonzero()[:, 0], embeddings.device), rows)
