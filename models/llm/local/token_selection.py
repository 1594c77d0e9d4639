"""Selects the next token of each answer. With a grammar, only the logits of the allowed tokens are computed."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.contracts import Runtime

from ...common.cpu_linear import create_inference_linear
from ...common.inference_copy import clear_parameter_counts
from ...common.transfer import copy_to_device
from .decoders import Decoder

LogitsFunction = Callable[[Tensor | None], Tensor]
"""Returns the [rows, tokens] logits of the given token ids, or of the whole vocabulary for None."""


class OutputHead:
    """A language model's output layer."""

    def __init__(self, layer: nn.Linear, runtime: Runtime) -> None:
        self.layer = layer
        self.runtime = runtime

    def compute_logits(self, states: Tensor, token_ids: Tensor | None = None) -> Tensor:
        """Return the logits of `token_ids`, or of all tokens, for the [..., hidden size] `states`."""
        if token_ids is None:
            logits: Tensor = self._inference_layer(states)
            return logits
        bias = None if self.layer.bias is None else self.layer.bias[token_ids].to(states.dtype)
        return nn.functional.linear(states, self.layer.weight[token_ids].to(states.dtype), bias)

    @cached_property
    def _inference_layer(self) -> nn.Module:
        layer = create_inference_linear(self.layer, self.runtime)
        clear_parameter_counts(layer)  # `self.layer` is already counted
        return layer


def select_next_tokens(decoders: Sequence[Decoder], compute_logits: LogitsFunction, device: torch.device) -> list[int]:
    """Return the most likely or a sampled allowed token for each of `decoders`, which must be of one type."""
    vocabulary_size = decoders[0].vocabulary.size
    token_ids = None
    if (first_mask := decoders[0].compute_token_mask()) is None:
        logits = compute_logits(None)
    else:
        bitmasks = [first_mask, *(decoder.compute_token_mask() or b"" for decoder in decoders[1:])]
        allowed_ids, is_allowed = _unpack_allowed_tokens(bitmasks, vocabulary_size)
        token_ids = copy_to_device(torch.from_numpy(allowed_ids), device)
        logits = compute_logits(token_ids).where(copy_to_device(torch.from_numpy(is_allowed), device), -torch.inf)
    bias_entries = [(row, *item) for row, decoder in enumerate(decoders) for item in decoder.get_token_bias().items()]
    if bias_entries:
        rows, biased_ids, biases = (
            copy_to_device(torch.tensor(values), device) for values in zip(*bias_entries, strict=True)
        )
        column_ids = torch.arange(vocabulary_size, device=device) if token_ids is None else token_ids
        logits = logits.float().index_add(0, rows, (biased_ids[:, None] == column_ids) * biases[:, None].float())
    if samplers := [decoder.sampler for decoder in decoders if decoder.sampler]:
        # Noise is drawn for the whole vocabulary, so that an answer does not depend on the other rows of its batch.
        noise = torch.stack([sampler.draw_noise(vocabulary_size, device) for sampler in samplers])
        logits = logits + (noise if token_ids is None else noise[:, token_ids])
    columns = logits.max(-1).indices
    return (columns if token_ids is None else token_ids[columns]).tolist()


def _unpack_allowed_tokens(
    bitmasks: Sequence[bytes], vocabulary_size: int
) -> tuple[NDArray[np.intp], NDArray[np.bool]]:
    """Return the ids of the tokens that any of `bitmasks` allows, and the [bitmasks, those tokens] mask."""
    packed = np.frombuffer(b"".join(bitmasks), np.uint8).reshape(len(bitmasks), -1)
    token_ids = np.flatnonzero(np.unpackbits(np.bitwise_or.reduce(packed), count=vocabulary_size, bitorder="little"))
    return token_ids, packed[:, token_ids // 8] & (1 << token_ids % 8).astype(np.uint8) != 0
