"""Sequence packing: runs a text encoder with little padding, and its head only on the requested tokens."""

import heapq
import itertools
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from .transfer import copy_to_device
from .unpadded_encoder import compute_unpadded_outputs, is_deberta_v3

# The target length of a packed row. Longer rows make attention expensive, and shorter rows need more padding.
ROW_TOKENS = 96
# Architectures whose positions and attention are fully determined by `position_ids` and `attention_mask`.
PACKABLE_MODEL_TYPES = {"bert", "roberta", "xlm-roberta", "camembert"}


def supports_packing(model: Any) -> bool:
    """Return whether several sequences can share one row of an input of `model`."""
    return model.config.model_type in PACKABLE_MODEL_TYPES and not model.config.is_decoder


def get_context_length(config: Any) -> int:
    """Return the maximum sequence length, in tokens, of the encoder that `config` describes."""
    length: int = getattr(config, "max_position_embeddings", 512)
    return length - 2 if length == 514 else length  # RoBERTa's first two positions are reserved


def compute_token_outputs(model: Any, embeddings: Tensor, lengths: Sequence[int], token_indices: Tensor) -> Tensor:
    """Return the output of the head of `model` at `token_indices`, or the hidden states if it has no head.

    `embeddings` is [tokens, width]: the concatenated word embeddings of sequences with the given `lengths`.
    `token_indices` indexes its first dimension. The result is [len(token_indices), outputs].
    """
    length_tensor = torch.tensor(lengths)
    # Each is [tokens]: a token's sequence, and its position in that sequence.
    sequence_ids = torch.arange(len(lengths)).repeat_interleave(length_tensor)
    positions = torch.arange(len(sequence_ids)) - (length_tensor.cumsum(0) - length_tensor)[sequence_ids]
    # The unpadded path has one attention call for each length, which suits a CPU. Training keeps the packed rows,
    # whose shape determines the dropout masks of a seed.
    has_unpadded_path = supports_packing(model) or (model is model.base_model and is_deberta_v3(model.config))
    if has_unpadded_path and embeddings.is_cpu and not (model.training or torch.is_grad_enabled()):
        position_ids = positions + _get_first_position_id(model.config)
        return compute_unpadded_outputs(model, embeddings, position_ids, lengths, token_indices)

    rows = _pack_rows(lengths) if supports_packing(model) else [[index] for index in range(len(lengths))]
    row_length = max(sum(lengths[index] for index in row) for row in rows)
    sequence_starts = [0] * len(lengths)
    for row_index, row in enumerate(rows):
        starts = itertools.accumulate((lengths[index] for index in row), initial=row_index * row_length)
        for index, start in zip(row, starts, strict=False):
            sequence_starts[index] = start
    # [tokens]: a token's index in the flattened rows.
    packed_indices = copy_to_device(torch.tensor(sequence_starts)[sequence_ids] + positions, embeddings.device)

    def scatter_to_rows(values: Tensor, padding: int) -> Tensor:
        """Map [tokens, ...] to [rows, row_length, ...]."""
        device = packed_indices.device
        padded = torch.full((len(rows) * row_length, *values.shape[1:]), padding, dtype=values.dtype, device=device)
        padded = padded.index_copy(0, packed_indices, copy_to_device(values, device))
        return padded.view(len(rows), row_length, *values.shape[1:])

    packed_sequence_ids = scatter_to_rows(sequence_ids, -1)
    inputs = {"inputs_embeds": scatter_to_rows(embeddings, 0), "attention_mask": (packed_sequence_ids >= 0).long()}
    if supports_packing(model):
        inputs["position_ids"] = scatter_to_rows(positions, 0) + _get_first_position_id(model.config)
        inputs["attention_mask"] = (packed_sequence_ids[:, :, None] == packed_sequence_ids[:, None, :])[:, None]

    def select_tokens(_module: object, _inputs: object, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[packed_indices[token_indices]][None]

    with model.base_model.register_forward_hook(select_tokens), ExitStack() as hooks:
        if supports_packing(model) and embeddings.is_cpu:
            *lower_layers, last_layer = model.base_model.encoder.layer
            for layer in lower_layers:
                _restrict_feed_forward(layer, packed_indices, (len(rows), row_length), hooks)
            _restrict_feed_forward(last_layer, packed_indices[token_indices.unique()], (len(rows), row_length), hooks)
        outputs: Tensor = model(**inputs)[0][0]
    return outputs


def _restrict_feed_forward(layer: Any, indices: Tensor, shape: tuple[int, int], hooks: ExitStack) -> None:
    """Make the feed-forward block of `layer` skip every token that is not at `indices`, until `hooks` is closed.

    `indices` are distinct, and index the flattened `shape`, which is (rows, row length). The block's dropout still
    receives that shape, so a seed draws the same masks as without the restriction.
    """

    def gather_tokens(_module: object, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].flatten(0, 1).index_select(0, indices)

    def scatter_tokens(_module: object, _inputs: object, output: Tensor) -> Tensor:
        return output.new_zeros(math.prod(shape), output.shape[1]).index_copy(0, indices, output).view(*shape, -1)

    hooks.enter_context(layer.intermediate.register_forward_pre_hook(gather_tokens))
    hooks.enter_context(layer.output.dense.register_forward_hook(scatter_tokens))


def _get_first_position_id(config: Any) -> int:
    return 0 if config.model_type in ("bert", "deberta-v2") else int(config.pad_token_id) + 1


def _pack_rows(lengths: Sequence[int]) -> list[list[int]]:
    """Return the sequence indices of each row. Sequences are assigned longest first, each to the shortest row."""
    row_count = min(len(lengths), math.ceil(sum(lengths) / max(ROW_TOKENS, *lengths)))
    rows: list[list[int]] = [[] for _ in range(row_count)]
    row_heap = [(0, row_index) for row_index in range(row_count)]
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        row_length, row_index = row_heap[0]
        rows[row_index].append(index)
        heapq.heapreplace(row_heap, (row_length + lengths[index], row_index))
    return rows
