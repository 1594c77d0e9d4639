"""Inference of BERT-style encoders on concatenated sequences, without any padding."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn


def is_deberta_v3(config: Any) -> bool:
    """Return whether `config` has the layout of DeBERTa-v3, whose only positions are relative ones with shared keys."""
    return (
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not (config.position_biased_input or getattr(config, "conv_kernel_size", 0))
    )


def compute_unpadded_outputs(
    model: Any, embeddings: Tensor, position_ids: Tensor, lengths: Sequence[int], token_indices: Tensor
) -> Tensor:
    """Return the output of the head of `model` at `token_indices`, or the hidden states if it has no head.

    `embeddings` is [tokens, width] and `position_ids` is [tokens], for concatenated sequences of the given `lengths`.
    After the last layer's attention, only the tokens at `token_indices` are computed. `model` must be in eval mode.
    """
    base_model = model.base_model
    states: Tensor = base_model.embeddings(
        inputs_embeds=embeddings[None],
        position_ids=position_ids[None],
        token_type_ids=torch.zeros_like(position_ids)[None],
    )[0]
    offsets = _embed_offsets(base_model.encoder, max(lengths)) if is_deberta_v3(model.config) else None
    layers = base_model.encoder.layer
    for layer in layers:
        if offsets is None:
            attended = _compute_attention(layer.attention.self, states, lengths)
        else:
            attended = _compute_disentangled_attention(layer.attention.self, states, lengths, offsets)
        if layer is layers[-1]:
            attended, states = attended[token_indices], states[token_indices]
        states = layer.attention.output(attended, states)
        hidden = layer.intermediate.dense(states)
        # In place, since allocating a second tensor of this size costs as much as the activation function.
        activate = torch.ops.aten.gelu_ if model.config.hidden_act == "gelu" else layer.intermediate.intermediate_act_fn
        states = layer.output(activate(hidden), states)
    if model is not base_model:
        for head_layer in (child for child in model.children() if child is not base_model):
            states = head_layer(states)
    return states


def _compute_attention(attention: Any, states: Tensor, lengths: Sequence[int]) -> Tensor:
    """Return the [tokens, width] self-attention of `states`."""
    projections = [layer(states) for layer in (attention.query, attention.key, attention.value)]
    batches = _split_batches(projections, lengths, attention.num_attention_heads)
    return _join_batches([nn.functional.scaled_dot_product_attention(q, k, v) for q, k, v in batches])


def _embed_offsets(encoder: Any, length: int) -> Tensor:
    """Return DeBERTa's [2 × length - 1, width] embeddings of the query-minus-key offsets, from 1 - `length` up."""
    table = encoder.get_rel_embedding()
    offsets = encoder.get_rel_pos(torch.empty(length, 0))[0]  # [queries, keys], with distant offsets in buckets
    indices = torch.cat([offsets[0].flip(0), offsets[1:, 0]]) + len(table) // 2
    embeddings: Tensor = table[indices.clamp(0, len(table) - 1)]
    return embeddings


def _compute_disentangled_attention(attention: Any, states: Tensor, lengths: Sequence[int], offsets: Tensor) -> Tensor:
    """Return DeBERTa's [tokens, width] self-attention of `states`, given the `offsets` of `_embed_offsets`.

    transformers projects all 512 offsets and scores each token against them, which costs as much as the other layers.
    """
    head_count = attention.num_attention_heads
    # Each is [heads, head width, offsets].
    offset_queries, offset_keys = (
        layer(offsets).unflatten(1, (head_count, -1)).permute(1, 2, 0)
        for layer in (attention.query_proj, attention.key_proj)
    )
    projections = [layer(states) for layer in (attention.query_proj, attention.key_proj, attention.value_proj)]
    scale = (3 * attention.attention_head_size) ** -0.5  # a score is the sum of three products
    outputs = []
    for query, key, value in _split_batches(projections, lengths, head_count):
        positions = torch.arange(query.shape[2])
        indices = (positions[:, None] - positions + len(offsets) // 2).expand(*query.shape[:2], -1, -1)
        query_scores = torch.einsum("shld,hdo->shlo", query, offset_keys).gather(3, indices)
        key_scores = torch.einsum("shld,hdo->shol", key, offset_queries).gather(2, indices)
        bias = (query_scores + key_scores) * scale
        outputs.append(nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=scale))
    return _join_batches(outputs)


def _split_batches(projections: Sequence[Tensor], lengths: Sequence[int], head_count: int) -> Iterator[list[Tensor]]:
    """Yield the [tokens, width] `projections` as [sequences, heads, length, head width] tensors.

    Adjacent sequences of equal length form one batch.
    """
    shapes = [(len(list(group)), length) for length, group in itertools.groupby(lengths)]
    token_counts = [sequence_count * length for sequence_count, length in shapes]
    for shape, *parts in zip(shapes, *(projection.split(token_counts) for projection in projections), strict=True):
        yield [part.view(*shape, head_count, -1).transpose(1, 2) for part in parts]


def _join_batches(batches: Sequence[Tensor]) -> Tensor:
    """Return the [sequences, heads, length, head width] `batches` as one [tokens, width] tensor."""
    return torch.cat([batch.transpose(1, 2).flatten(2).flatten(0, 1) for batch in batches])
