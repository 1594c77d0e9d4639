"""Faster operations for the vision encoder of Qwen2.5-VL and Qwen3-VL.

Without FlashAttention, transformers reads the segment lengths from the device in each layer, and calls attention once
for each window or image. Here the lengths are read once for each batch, and segments of equal length share one call.
"""

import itertools
from collections import defaultdict
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import apply_rotary_pos_emb_vision


class SegmentGroups(NamedTuple):
    patch_indices: list[Tensor]
    """For each distinct segment length, the [segments, length] indices of those segments' patches."""
    inverse_order: Tensor
    """The index of each patch in the concatenation of the flattened `patch_indices`."""


def optimize_vision_encoder(encoder: Any) -> None:
    """Replace the `forward` methods of the patch embedding and the attention layers of `encoder`."""
    encoder.patch_embed.forward = partial(_embed_patches, encoder.patch_embed.proj)
    for block in encoder.blocks:
        attention = block.attn
        block.attn.forward = partial(_compute_attention, attention.qkv, attention.proj, attention.num_heads)


def _embed_patches(convolution: nn.Conv3d, patches: Tensor) -> Tensor:
    """Return `convolution` of the flattened `patches` as one matrix product, since its kernel covers a whole patch."""
    return nn.functional.linear(patches.to(convolution.weight.dtype), convolution.weight.flatten(1), convolution.bias)


def _compute_attention(
    input_projection: nn.Module,
    output_projection: nn.Module,
    head_count: int,
    hidden_states: Tensor,
    cu_seqlens: Tensor,
    position_embeddings: tuple[Tensor, Tensor],
    **_: Any,
) -> Tensor:
    """Return attention on the [patches, hidden size] `hidden_states`, within each segment of `cu_seqlens`."""
    query, key, value = input_projection(hidden_states).unflatten(1, (3, head_count, -1)).unbind(1)
    query, key = apply_rotary_pos_emb_vision(query, key, *position_embeddings)
    groups = _group_segments(cu_seqlens)
    outputs = []
    for indices in groups.patch_indices:
        # Each is [segments, heads, length, head_dim].
        queries, keys, values = (tensor[indices].transpose(1, 2) for tensor in (query, key, value))
        output = nn.functional.scaled_dot_product_attention(queries, keys, values)
        outputs.append(output.transpose(1, 2).reshape(indices.numel(), -1))
    states: Tensor = output_projection(torch.cat(outputs)[groups.inverse_order])
    return states


@lru_cache(2)  # A tensor is hashed by identity. A batch has one for its windows and one for its images.
def _group_segments(boundaries: Tensor) -> SegmentGroups:
    starts_by_length = defaultdict(list)
    for start, end in itertools.pairwise(boundaries.tolist()):
        starts_by_length[end - start].append(start)
    indices = [torch.tensor(starts)[:, None] + torch.arange(length) for length, starts in starts_by_length.items()]
    inverse_order = torch.cat([group.flatten() for group in indices]).argsort()
    return SegmentGroups([group.to(boundaries.device) for group in indices], inverse_order.to(boundaries.device))
