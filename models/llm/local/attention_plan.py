"""The KV cache of shared-prefix attention, and the indices and mask of one forward pass over packed rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...common.transfer import copy_to_device
from .image_features import ImageSpan

# The CUDA kernel requires mask rows whose length is a multiple of this.
ALIGNMENT = 16
# On a CPU, a long row's queries are processed in blocks of this size, each of which skips the keys after it.
CPU_BLOCK_SIZE = 192


class KVCache:
    """The keys and values of each layer, as [slots, heads, positions, head_dim]."""

    def __init__(self, slot_count: int, prefix: KVCache | None = None) -> None:
        """`prefix` is the one-slot cache of the tokens that precede every slot."""
        self.slot_count = slot_count
        self.prefix = prefix
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}
        self.length = 0
        """The number of positions in use. It is maintained only for a prefix."""
        self.position_shift = 0
        """The sum of the position shifts of a prefix's images."""

    @property
    def prefix_length(self) -> int:
        return self.prefix.length if self.prefix else 0

    def reserve_layer(self, layer_index: int, new_keys: Tensor, position_count: int) -> tuple[Tensor, Tensor]:
        """Return the keys and values of layer `layer_index`, with capacity for at least `position_count` positions.

        `new_keys` is [tokens, heads, head_dim], and supplies the shape, dtype and device.
        """
        empty = new_keys.new_zeros(self.slot_count, new_keys.shape[1], 0, new_keys.shape[2])
        keys, values = self.layers.get(layer_index, (empty, empty))
        if (missing_count := position_count - keys.shape[2]) > 0:
            padding = missing_count + 2 * ALIGNMENT
            keys, values = self.layers[layer_index] = _pad_positions(keys, padding), _pad_positions(values, padding)
        return keys, values

    def finalize_prefix(self) -> None:
        """Trim each layer to `length` positions plus one zero position, which attention uses as a placeholder."""
        for layer_index, (keys, values) in self.layers.items():
            self.layers[layer_index] = (
                _pad_positions(keys[:, :, : self.length], 1),
                _pad_positions(values[:, :, : self.length], 1),
            )


@dataclass(frozen=True)
class RowChunk:
    """The `length` tokens that one step writes to `slot`, from position `start`."""

    slot: int
    start: int
    length: int
    branch_lengths: Sequence[int] = ()
    """The lengths of the alternative continuations at the end of the chunk. Branches do not attend to each other."""
    images: Sequence[ImageSpan] = ()
    """The images in the chunk, by offset from its first token. They precede the branches."""
    position_shift: int = 0
    """The sum of the position shifts of the slot's images before the chunk."""

    @property
    def final_position_shift(self) -> int:
        """The `position_shift` of the slot's next chunk."""
        return self.position_shift + sum(image.features.position_shift for image in self.images)


class QueryBlock(NamedTuple):
    """The queries at offsets [start, end) of each chunk, which attend to at most the first `key_length` keys."""

    start: int
    end: int
    key_length: int


class PrefixWindow:
    """The prefix keys inside the sliding window of each query."""

    def __init__(self, first_keys: Tensor, prefix_length: int, device: torch.device) -> None:
        """`first_keys` is [tokens]: the index of the first key in each window, which may be outside the prefix."""
        self.start = min(max(int(first_keys.min()), 0), prefix_length - 1)
        """The index of the first key that any query needs."""
        self.key_count = prefix_length - self.start
        self._first_keys = (first_keys - self.start).to(device)
        self._biases: tuple[Tensor, Tensor] | None = None

    def get_biases(self, query: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
        """Return the additive biases of the [1, 1, tokens × group_size, key_count] scores and of their log-sum-exp.

        The kernels need one unmasked key for each query. If a window excludes the whole prefix, the last key is
        therefore unmasked, and the log-sum-exp is masked instead.
        """
        if self._biases is None:
            first_keys = self._first_keys[:, None].expand(-1, group_size).flatten()
            key_indices = torch.arange(_align_length(self.key_count), device=query.device)
            score_bias = _convert_mask(key_indices >= first_keys.clamp(max=self.key_count - 1)[:, None], query.dtype)
            sum_bias = _convert_mask(first_keys < self.key_count, torch.float32)
            self._biases = score_bias[None, None, :, : self.key_count], sum_bias
        return self._biases


class AttentionPlan:
    """The indices and the mask of one forward pass, computed once for all layers.

    Tokens arrive packed. Attention scatters them to a padded [row_count, query_length] batch, with `key_length` keys.
    """

    def __init__(
        self, cache: KVCache, chunks: Sequence[RowChunk], device: torch.device, sliding_window: int | None = None
    ) -> None:
        """`sliding_window` is the number of tokens, including its own, that a query sees in a sliding-window layer."""
        self.cache = cache
        self._biases: dict[bool, Tensor] = {}
        slots = torch.tensor([chunk.slot for chunk in chunks])
        starts = torch.tensor([chunk.start for chunk in chunks])
        lengths = torch.tensor([chunk.length for chunk in chunks])
        chunk_indices = torch.arange(len(chunks)).repeat_interleave(lengths)  # [tokens]
        offsets = torch.arange(len(chunk_indices)) - (lengths.cumsum(0) - lengths)[chunk_indices]
        cache_positions = starts[chunk_indices] + offsets
        self.images = _pack_images(chunks)
        """The images of all chunks, by index in the packed tokens."""
        last_keys = cache_positions.clone()  # [tokens]: the cache position of each query's last key
        for image in self.images:
            if image.features.is_bidirectional:
                last_keys[image.start : image.end] = cache_positions[image.end - 1]

        self.query_length = int(lengths.max())
        self.key_length = _align_length(int((starts + lengths).max()))
        block_size = CPU_BLOCK_SIZE if device.type == "cpu" else self.query_length
        block_count = -(-self.query_length // block_size)
        block_last_keys = last_keys.new_zeros(block_count).scatter_reduce_(0, offsets // block_size, last_keys, "amax")
        self.blocks = [
            QueryBlock(index * block_size, (index + 1) * block_size, _align_length(last_key + 1))
            for index, last_key in enumerate(block_last_keys.tolist())
        ]

        # Slicing a range of slots copies nothing, so idle slots in the range are computed too unless they are many.
        slot_start, slot_end = int(slots.min()), int(slots.max()) + 1
        is_dense = slot_end - slot_start <= 1.5 * len(chunks)
        self.row_slots: slice | Tensor = slice(slot_start, slot_end) if is_dense else copy_to_device(slots, device)
        self.row_count = slot_end - slot_start if is_dense else len(chunks)
        rows = (slots - slot_start)[chunk_indices] if is_dense else chunk_indices

        trunk_ends, branch_starts = _locate_branches(chunks, cache_positions)
        row_indices = cache_positions - (branch_starts - trunk_ends)  # in the row without the other branches
        prefix_position = cache.prefix.length + cache.prefix.position_shift if cache.prefix else 0
        self.position_ids = prefix_position + row_indices + _compute_position_shifts(chunks, lengths)
        """The rotary positions, on the CPU. In an image that has its own `positions`, only the first is valid."""
        first_keys = row_indices - (sliding_window or 0) + 1  # of each sliding window; negative in the prefix

        # One copy moves these [tokens] indices to the device, where the much larger masks are built.
        indices = [
            slots[chunk_indices],
            cache_positions,
            rows,
            offsets,
            last_keys,
            trunk_ends,
            branch_starts,
            first_keys,
        ]
        self.token_slots, self.cache_positions, self.token_rows, self.token_offsets, *key_bounds = copy_to_device(
            torch.stack(indices), device
        )
        last_key, trunk_end, branch_start, first_key = (bounds[:, None] for bounds in key_bounds)

        # A query attends to its row up to its last key, except for the earlier branches: [trunk_end, branch_start).
        key_positions = torch.arange(self.key_length, device=device)
        is_own_branch = key_positions >= branch_start
        token_mask = (key_positions <= last_key) & ((key_positions < trunk_end) | is_own_branch)
        self.mask = self._pad_mask(token_mask)

        # These are None if the window excludes no key of the rows, or of the prefix.
        self.window_mask: Tensor | None = None
        self.prefix_window: PrefixWindow | None = None
        if sliding_window and first_keys.max() > 0:
            key_indices = key_positions - is_own_branch * (branch_start - trunk_end)
            self.window_mask = self._pad_mask(token_mask & (key_indices >= first_key))
        if sliding_window and cache.prefix and first_keys.max() + cache.prefix_length > 0:
            self.prefix_window = PrefixWindow(first_keys + cache.prefix_length, cache.prefix_length, device)

    def _pad_mask(self, packed_mask: Tensor) -> Tensor:
        """Return the [tokens, key_length] `packed_mask` as [row_count, query_length, key_length]."""
        mask = packed_mask.new_ones(self.row_count, self.query_length, self.key_length)
        return mask.index_put_((self.token_rows, self.token_offsets), packed_mask)

    def get_bias(self, query: Tensor, group_size: int, *, is_sliding: bool) -> Tensor:
        """Return a layer's mask as an additive [rows, 1, query_length × group_size, key_length] bias for `query`."""
        mask = self.window_mask if is_sliding and self.window_mask is not None else self.mask
        if (is_full := mask is self.mask) not in self._biases:
            self._biases[is_full] = _convert_mask(mask, query.dtype).repeat_interleave(group_size, 1)[:, None]
        return self._biases[is_full]


def _convert_mask(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a bias that is 0 where the boolean `mask` is set, and negative infinity elsewhere."""
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -torch.inf)


def _pack_images(chunks: Sequence[RowChunk]) -> list[ImageSpan]:
    chunk_starts = itertools.accumulate((chunk.length for chunk in chunks), initial=0)
    return [
        image.shift_start(start) for chunk, start in zip(chunks, chunk_starts, strict=False) for image in chunk.images
    ]


def _compute_position_shifts(chunks: Sequence[RowChunk], lengths: Tensor) -> Tensor:
    """Return, for each token of `chunks`, the sum of the position shifts of the earlier images in its row."""
    shifts = torch.tensor([chunk.position_shift for chunk in chunks]).repeat_interleave(lengths)
    chunk_start = 0
    for chunk in chunks:
        for image in chunk.images:
            shifts[chunk_start + image.end : chunk_start + chunk.length] += image.features.position_shift
        chunk_start += chunk.length
    return shifts


def _locate_branches(chunks: Sequence[RowChunk], cache_positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return, for each token, the cache positions where its trunk ends and its branch starts. Both are 0 in a trunk."""
    trunk_ends = torch.zeros_like(cache_positions)
    branch_starts = torch.zeros_like(cache_positions)
    chunk_end = 0
    for chunk in chunks:
        chunk_end += chunk.length
        trunk_end = start = chunk_end - sum(chunk.branch_lengths)
        for length in chunk.branch_lengths:
            if length:
                trunk_ends[start : start + length] = cache_positions[trunk_end]
                branch_starts[start : start + length] = cache_positions[start]
            start += length
    return trunk_ends, branch_starts


def _align_length(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT


def _pad_positions(tensor: Tensor, position_count: int) -> Tensor:
    return torch.nn.functional.pad(tensor, (0, 0, 0, position_count))
