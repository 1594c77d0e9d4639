"""Attention for a vision encoder on the CPU, where explicit bfloat16 matmuls are faster than the fused kernel."""

from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

IMPLEMENTATION_NAME = "per_head_matmul"


def supports_model(model: Any) -> bool:
    """Return whether `model` is in bfloat16, and tolerates scores that are rounded to it, as in eager attention."""
    return model.config.model_type in ("idefics3", "smolvlm") and model.dtype == torch.bfloat16


def compute_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    """Return the [images, patches, heads, head_dim] output for a `query` of [images, heads, patches, head_dim].

    Heads are computed one at a time, so that the scores fit in the CPU cache.
    """
    if mask is not None:
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **options)
    heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True)
    return torch.stack([(q @ k.mT).softmax(-1) @ v for q, k, v in heads], 2), None


transformers.AttentionInterface.register(IMPLEMENTATION_NAME, compute_attention)
transformers.AttentionMaskInterface.register(IMPLEMENTATION_NAME, sdpa_mask)
