"""DQPSA's Q-Former, which queries the image with the tokens of a prompt, and its two auxiliary losses."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

from bench.errors import BenchError

from .padding import PaddedTensor, compute_masked_mean, pad_rows

BERT_CONFIG_KEYS = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "layer_norm_eps")
CONTRASTIVE_WIDTH = 256


class QFormerLosses(NamedTuple):
    contrastive: Tensor
    matching: Tensor


class PromptQFormer(nn.Module):
    def __init__(self, bert: Any, patch_width: int) -> None:
        """Initialise from the weights of `bert`, except for the cross-attention in every second layer."""
        super().__init__()
        if bert.config.model_type != "bert":
            raise BenchError(
                f"`checkpoint` has model type {bert.config.model_type!r}, which cannot initialise the Q-Former."
                " Use a BERT checkpoint."
            )
        sizes = {key: getattr(bert.config, key) for key in BERT_CONFIG_KEYS}
        config = transformers.Blip2QFormerConfig(**sizes, encoder_hidden_size=patch_width, use_qformer_text_input=True)
        self.model = transformers.Blip2QFormerModel(config)
        self.model.layernorm.load_state_dict(bert.embeddings.LayerNorm.state_dict())
        layers: Any = self.model.encoder.layer
        for layer, bert_layer in zip(layers, bert.encoder.layer, strict=True):
            weights = {key.replace(".self.", ".attention."): value for key, value in bert_layer.state_dict().items()}
            layer.load_state_dict(weights, strict=False)
            layer.intermediate_query.load_state_dict(bert_layer.intermediate.state_dict())
            layer.output_query.load_state_dict(bert_layer.output.state_dict())
        self.words = copy.deepcopy(bert.embeddings.word_embeddings)
        self.positions = copy.deepcopy(bert.embeddings.position_embeddings)
        width = config.hidden_size
        self.picture_head = nn.Linear(width, CONTRASTIVE_WIDTH)
        self.text_head = nn.Linear(width, CONTRASTIVE_WIDTH)
        self.temperature = nn.Parameter(torch.tensor(0.07))
        self.match_head = nn.Linear(width, 2)

    def forward(self, prompts: Sequence[Sequence[int]], patches: Tensor) -> PaddedTensor:
        """Return the [prompts, tokens, width] states of the tokens of `prompts`, which attend to `patches`."""
        queries, mask = self._embed_tokens(prompts)
        return PaddedTensor(self.model(queries, attention_mask=mask, encoder_hidden_states=patches)[0], mask)

    def compute_losses(
        self,
        prompts: Sequence[Sequence[int]],
        patches: Tensor,
        query_states: Tensor,
        descriptions: Sequence[Sequence[int]],
    ) -> QFormerLosses:
        """Return the losses that align distinct images with their `descriptions`.

        `query_states` is the output of `forward` for `prompts` and the images' `patches`.
        """
        queries, query_mask = self._embed_tokens(prompts)
        texts, text_mask = self._embed_tokens(descriptions)
        text_states = self.model(texts, query_length=0, attention_mask=text_mask)[0][:, 0]
        image_embeddings = nn.functional.normalize(self.picture_head(query_states[:, : query_mask.shape[1]]), dim=-1)
        cosines = (image_embeddings @ nn.functional.normalize(self.text_head(text_states), dim=-1).T).float()
        # [images, descriptions]
        similarity = cosines.masked_fill(~query_mask[..., None], -1).amax(1) / self.temperature.clamp(0.001, 0.5)
        indices = torch.arange(len(prompts), device=patches.device)
        symmetric_logits = torch.stack([similarity, similarity.T])
        contrastive = nn.functional.cross_entropy(
            symmetric_logits.flatten(0, 1), indices.repeat(2), label_smoothing=0.1
        )

        negative_weights = symmetric_logits.detach().masked_fill(indices[:, None] == indices, -torch.inf).softmax(-1)
        negative_texts, negative_images = negative_weights.flatten(0, 1).multinomial(1).view(2, -1)
        image_indices = torch.cat([indices, indices, negative_images])
        text_indices = torch.cat([indices, negative_texts, indices])
        states = self.model(
            torch.cat([queries[text_indices], texts[text_indices]], 1),
            query_length=queries.shape[1],
            attention_mask=torch.cat([query_mask[text_indices], text_mask[text_indices]], 1),
            encoder_hidden_states=patches[image_indices],
        )[0]
        logits = compute_masked_mean(self.match_head(states[:, : queries.shape[1]]).float(), query_mask[text_indices])
        return QFormerLosses(contrastive, nn.functional.cross_entropy(logits, (image_indices == text_indices).long()))

    def _embed_tokens(self, sequences: Sequence[Sequence[int]]) -> PaddedTensor:
        token_ids, mask = pad_rows(sequences, self.temperature.device)
        return PaddedTensor(self.words(token_ids) + self.positions.weight[: token_ids.shape[1]], mask)
