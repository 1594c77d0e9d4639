"""Operations on padded batches of sequences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..common.transfer import copy_to_device


class PaddedTensor(NamedTuple):
    values: Tensor
    """[rows, length, ...]"""
    mask: Tensor
    """[rows, length]. False at padding."""


def pad_rows(rows: Sequence[Sequence[Any]], device: torch.device, dtype: torch.dtype = torch.long) -> PaddedTensor:
    """Return `rows` as a zero-padded [rows, max_length] tensor of `dtype` on `device`, with at least one column."""
    max_length = max(1, *map(len, rows))
    values = torch.tensor([[*row, *[0] * (max_length - len(row))] for row in rows], dtype=dtype)
    lengths = copy_to_device(torch.tensor([*map(len, rows)]), device)
    return PaddedTensor(copy_to_device(values, device), torch.arange(max_length, device=device) < lengths[:, None])


def gather_positions(states: Tensor, positions: Tensor) -> Tensor:
    """Return [rows, count, width]: the [rows, tokens, width] `states` at the [rows, count] `positions`."""
    return states.take_along_dim(positions[..., None], 1)


def compute_masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """Return [rows, width]: the mean of the [rows, tokens, width] `states` over the tokens where `mask` is true."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
