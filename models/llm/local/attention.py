"""Attention over one shared copy of a prompt prefix, for many rows packed without padding.

Each token attends to the prefix in one call and to its row in another, and the two outputs are merged by their
log-sum-exp, as in Hydragen (Juravsky et al., 2024). It is registered with transformers' attention interface, so the
rest of the model's code runs unchanged.
"""

from typing import Any

import torch
import transformers
from torch import Tensor

from .attention_plan import CPU_BLOCK_SIZE, AttentionPlan

IMPLEMENTATION_NAME = "shared_prefix"


def compute_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    scaling: float,
    attention_plan: AttentionPlan,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Return the [1, tokens, heads, head_dim] output for a `query` of [1, heads, tokens, head_dim].

    `key` and `value` are written to the cache of `attention_plan`. The query heads that share a key head form a group,
    which is folded into the token dimension. A layer that passes `sliding_window` uses the window of `attention_plan`.
    """
    plan = attention_plan
    key, value = key[0].transpose(0, 1), value[0].transpose(0, 1)  # [tokens, key heads, head_dim]
    token_count, key_head_count, head_dim = key.shape
    group_size = query.shape[1] // key_head_count
    query = query[0].transpose(0, 1).unflatten(1, (key_head_count, group_size))  # [tokens, key heads, group, head_dim]
    cached_keys, cached_values = plan.cache.reserve_layer(module.layer_idx, key, plan.key_length)
    cached_keys[plan.token_slots, :, plan.cache_positions] = key
    cached_values[plan.token_slots, :, plan.cache_positions] = value

    padded_query = query.new_zeros(plan.row_count, key_head_count, plan.query_length, group_size, head_dim)
    padded_query[plan.token_rows, :, plan.token_offsets] = query
    # In bfloat16, explicit matmuls are faster than the CPU's fused kernel. They round the scores to it, as eager
    # attention does, and Qwen2's scores are too large for that.
    use_matmul = query.is_cpu and module.config.model_type == "llama" and query.dtype == torch.bfloat16
    kernel = _run_matmul_attention if use_matmul and plan.query_length > CPU_BLOCK_SIZE else _run_fused_attention
    bias = plan.get_bias(query, group_size, is_sliding=bool(sliding_window))
    block_results = [
        kernel(
            padded_query[:, :, start:end].flatten(2, 3),
            cached_keys[plan.row_slots, :, :key_length],
            cached_values[plan.row_slots, :, :key_length],
            bias[:, :, start * group_size : end * group_size, :key_length],
            scaling,
        )
        for start, end, key_length in plan.blocks
    ]
    if len(block_results) == 1:
        output, log_sum_exp = block_results[0]
    else:
        output, log_sum_exp = (torch.cat(tensors, 2) for tensors in zip(*block_results, strict=True))
    output = output.unflatten(2, (-1, group_size))[plan.token_rows, :, plan.token_offsets]

    if prefix := plan.cache.prefix:
        log_sum_exp = log_sum_exp.unflatten(2, (-1, group_size))[plan.token_rows, :, plan.token_offsets]
        query, output, log_sum_exp = (
            tensor.transpose(0, 1).flatten(1, 2)[None] for tensor in (query, output, log_sum_exp)
        )
        keys, values = prefix.layers[module.layer_idx]
        if sliding_window and (window := plan.prefix_window):
            keys, values = keys[:, :, window.start :], values[:, :, window.start :]
            biases = window.get_biases(query, group_size)
            output = _merge_prefix_with_fused_kernel(query, output, log_sum_exp, keys, values, scaling, *biases)
        else:
            merge_prefix = _merge_prefix_with_matmul if use_matmul else _merge_prefix_with_fused_kernel
            output = merge_prefix(query, output, log_sum_exp, keys, values, scaling)
        output = output[0].unflatten(1, (token_count, group_size)).transpose(0, 1)
    return output.reshape(1, token_count, key_head_count * group_size, head_dim), None


def _merge_prefix_with_fused_kernel(
    query: Tensor,
    row_output: Tensor,
    row_log_sum_exp: Tensor,
    keys: Tensor,
    values: Tensor,
    scale: float,
    score_bias: Tensor | None = None,
    sum_bias: Tensor | None = None,
) -> Tensor:
    """Return `row_output` merged with attention over the prefix's `keys`, as [1, heads, queries, head_dim].

    `score_bias` and `sum_bias` are added to the prefix's scores and to their log-sum-exp.
    """
    keys, values = keys[:, :, :-1], values[:, :, :-1]
    prefix_output, prefix_log_sum_exp = _run_fused_attention(query, keys, values, score_bias, scale)
    if sum_bias is not None:
        prefix_log_sum_exp = prefix_log_sum_exp + sum_bias
    prefix_weight = torch.sigmoid(prefix_log_sum_exp - row_log_sum_exp)
    return row_output.lerp(prefix_output, prefix_weight[..., None].to(row_output.dtype))


def _merge_prefix_with_matmul(
    query: Tensor, row_output: Tensor, row_log_sum_exp: Tensor, keys: Tensor, values: Tensor, scale: float
) -> Tensor:
    """Return the same merge from one softmax, in which the prefix's final, zero position represents the whole row."""
    scores = (query * scale) @ keys.mT
    scores[..., -1] = row_log_sum_exp
    weights = scores.softmax(-1)
    return torch.addcmul(weights @ values, weights[..., -1:], row_output)


def _run_fused_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    """Return the attention output and the log-sum-exp of the scores.

    The operators are private. The public `scaled_dot_product_attention` calls them, but discards the log-sum-exp.
    """
    aten = torch.ops.aten
    if query.is_cuda:
        bias = None if bias is None else bias.expand(-1, query.shape[1], -1, -1)
        output, log_sum_exp, *_ = aten._scaled_dot_product_efficient_attention(
            query, key, value, bias, True, scale=scale
        )
    else:
        output, log_sum_exp = aten._scaled_dot_product_flash_attention_for_cpu(
            query, key, value, attn_mask=bias, scale=scale
        )
    return output, log_sum_exp[:, :, : query.shape[2]]


def _run_matmul_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """Return the attention output and the log-sum-exp of the scores."""
    scores = ((query * scale) @ key.mT).add_(bias)
    weights = scores.softmax(-1)
    return weights @ value, scores.amax(-1).float() - weights.amax(-1).float().log()


transformers.AttentionInterface.register(IMPLEMENTATION_NAME, compute_attention)
