"""The engine for any other architecture or device: encodes the common prefix once, and copies its cache for each batch.

Padding between the prefix and a row's suffix would enter recurrent states and occupy sliding windows, so rows are never
padded. A batch is truncated to its shortest row, and the removed tokens are appended by the first decoding steps.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bench.errors import BenchError

from .architectures.base import list_rope_parameters
from .chat_tokenizer import Tokens, count_common_tokens, count_images
from .generate_engine import GenerateBatch, GenerateEngine, PaddedBatcher, call_generate
from .input_encoder import InputEncoder
from .prefix_store import PrefixStore

# Each token that is removed from a row costs its batch one decoding step.
MAX_FORCED_TOKENS = 8
# A recurrent layer has separate code for a single token, so the verification needs a longer suffix.
MIN_SUFFIX_LENGTH = 2
# The largest relative error between the logits with and without the cache that is attributed to rounding.
FLOAT32_TOLERANCE = 1e-3
LOW_PRECISION_TOLERANCE = 0.05
# Mamba-1 layers restart from a zero state for an input of several tokens. That error may be within the tolerance.
MAMBA_1_MODEL_TYPES = {"mamba", "falcon_mamba", "jamba", "zamba"}


@dataclass(frozen=True)
class EncodedPrefix:
    tokens: Tokens
    token_ids: list[int]
    """The ids of `tokens`, with images expanded."""
    cache: Any
    """The model's cache for one row."""
    next_position: int
    """The rotary position of the token after the prefix."""


class CachedPrefixBatcher(PaddedBatcher):
    """Builds unpadded batches that continue a copy of the cache of `prefix`, with which all `prompts` start."""

    def __init__(self, input_encoder: InputEncoder, prompts: Sequence[Tokens], prefix: EncodedPrefix) -> None:
        super().__init__(input_encoder, [prompt[len(prefix.tokens) :] for prompt in prompts])
        self.prefix = prefix
        self.lengths = [len(prefix.token_ids) + len(input_encoder.expand_images(suffix)) for suffix in self.prompts]

    def group_indices(self, batch_size: int) -> Iterator[Sequence[int]]:
        batch: list[int] = []
        min_length = 0  # the shortest length to which all rows of `batch` can be truncated
        for index in sorted(range(len(self.prompts)), key=lambda index: -self.lengths[index]):
            if len(batch) == batch_size or self.lengths[index] < min_length:
                yield batch
                batch, min_length = [], 0
            batch.append(index)
            min_length = max(min_length, self.lengths[index] - _count_removable_tokens(self.prompts[index]))
        yield batch

    def build_batch(self, indices: Sequence[int]) -> GenerateBatch:
        lengths = [self.lengths[index] for index in indices]
        rows, forced_tokens = [], []
        for index, length in zip(indices, lengths, strict=True):
            suffix = self.prompts[index]
            end = len(suffix) - (length - min(lengths))
            rows.append(suffix[:end])
            forced_tokens.append(self.input_encoder.expand_images(suffix[end:]))
        inputs: dict[str, Any] = self.input_encoder.build_padded_batch(rows, self.prefix.token_ids)
        if (
            positions := _compute_mrope_positions(self.input_encoder.model, inputs, len(self.prefix.token_ids))
        ) is not None:
            inputs["position_ids"] = positions + self.prefix.next_position
        inputs["cache"] = copy.deepcopy(self.prefix.cache)  # `generate` modifies it
        inputs["cache"].reorder_cache(torch.zeros(len(rows), dtype=torch.long))
        return GenerateBatch(inputs, forced_tokens, lengths)


class CachedPrefixEngine(GenerateEngine):
    """It runs as `GenerateEngine` if the model cannot continue a copied cache. `name` is the path that ran."""

    def __init__(self, input_encoder: InputEncoder, batch_size: int | None) -> None:
        super().__init__(input_encoder, batch_size)
        self.prefix_store = PrefixStore[EncodedPrefix]()
        self.is_cache_valid: dict[tuple[bool, bool], bool] = {}
        """The result of the verification, by whether the prefix and the suffixes have images."""

    def clear_prefix(self) -> None:
        self.prefix_store.clear()

    def _create_batcher(self, prompts: Sequence[Tokens]) -> PaddedBatcher:
        prefix_length = min(count_common_tokens(prompts), min(map(len, prompts)) - MIN_SUFFIX_LENGTH)
        if len(prompts) == 1 or prefix_length <= 0:
            return super()._create_batcher(prompts)
        prefix_tokens = prompts[0][:prefix_length]
        probe = max(prompts, key=lambda prompt: (count_images(prompt), len(prompt)))
        layout = bool(count_images(prefix_tokens)), bool(count_images(probe[prefix_length:]))
        if layout not in self.is_cache_valid:
            self.is_cache_valid[layout] = self._verify_cache(prefix_tokens, probe)
        if self.is_cache_valid[layout]:
            batcher = CachedPrefixBatcher(self.input_encoder, prompts, self._get_prefix(prefix_tokens))
            if not _changes_rope(self.input_encoder.model, len(batcher.prefix.token_ids), max(batcher.lengths)):
                self.name = "cached prefix"
                return batcher
        self.name = GenerateEngine.name
        self.clear_prefix()
        return super()._create_batcher(prompts)

    def _get_prefix(self, tokens: Tokens) -> EncodedPrefix:
        (prefix,) = self.memory_retry(
            lambda _: [self.prefix_store.get_or_encode(tokens, self._encode_prefix)], [tokens]
        )
        return prefix

    def _encode_prefix(self, tokens: Tokens) -> EncodedPrefix:
        model = self.input_encoder.model
        inputs = self.input_encoder.build_padded_batch([tokens])
        token_ids = self.input_encoder.expand_images(tokens)
        positions = _compute_mrope_positions(model, inputs, 0)
        # The generated token is never an input, so the cache ends with the prefix.
        output = call_generate(model, inputs | {"max_new_tokens": 1, "return_dict_in_generate": True})
        next_position = len(token_ids) if positions is None else int(positions.max()) + 1
        return EncodedPrefix(tokens, token_ids, output.cache, next_position)

    def _verify_cache(self, prefix_tokens: Tokens, prompt: Tokens) -> bool:
        """Return whether the copied cache of `prefix_tokens` gives the plain path's logits for `prompt`.

        transformers does not declare this, and some models silently ignore their cache or misalign their mask.
        """
        model = self.input_encoder.model
        if model.config.get_text_config().model_type in MAMBA_1_MODEL_TYPES:
            return False
        next_tokens = [token for token in prompt if isinstance(token, int)][-1:]

        def compute_log_probs(batcher: PaddedBatcher) -> Tensor:
            rows = self.memory_retry(
                lambda indices: self._force_tokens(batcher.build_batch(indices), next_tokens),
                range(len(batcher.prompts)),
            )
            return torch.stack(rows)

        expected = compute_log_probs(PaddedBatcher(self.input_encoder, [prompt]))
        try:
            prefix = self._get_prefix(prefix_tokens)
            actual = compute_log_probs(
                CachedPrefixBatcher(self.input_encoder, [prompt] * min(2, self.batch_size), prefix)
            )
        except BenchError:
            raise
        except Exception:  # each model rejects a cache with its own error type, and the plain path has just succeeded
            return False
        is_float32 = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
        tolerance = FLOAT32_TOLERANCE if is_float32 else LOW_PRECISION_TOLERANCE
        return bool(((actual - expected).std(-1) <= tolerance * expected.std(-1)).all())


def _count_removable_tokens(suffix: Tokens) -> int:
    """Return how many final tokens of `suffix` decoding steps may append. One text token stays after the last image."""
    count = 0
    while count < min(MAX_FORCED_TOKENS, len(suffix) - 1) and not count_images(suffix[-count - 2 :]):
        count += 1
    return count


def _compute_mrope_positions(model: Any, inputs: dict[str, Any], start: int) -> Tensor | None:
    """Return the [axes, rows, tokens] positions of `inputs` after `start` tokens, from 0, or None without M-RoPE.

    `generate` cannot compute them after a cache, since it receives only the grids of the uncached images.
    """
    if not hasattr(model.base_model, "get_rope_index"):
        return None
    token_ids = inputs["input_ids"][:, start:]
    positions: Tensor = model.base_model.get_rope_index(
        input_ids=token_ids,
        mm_token_type_ids=(token_ids == model.config.image_token_id).long(),
        image_grid_thw=inputs.get("image_grid_thw"),
    )[0]
    return positions


def _changes_rope(model: Any, prefix_length: int, prompt_length: int) -> bool:
    """Return whether LongRoPE uses different frequencies for `prefix_length` and `prompt_length` tokens."""
    return any(
        rope["rope_type"] == "longrope" and prefix_length <= rope["original_max_position_embeddings"] < prompt_length
        for rope in list_rope_parameters(model.config.get_text_config())
    )
