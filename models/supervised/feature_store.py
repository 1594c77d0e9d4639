"""The features of frozen encoders, shared by all runs of a grid: its seeds, few-shot draws and shot counts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..vision.backbones import MAX_FEATURE_CACHE_BYTES, ImageView
from .text import TokenizedText


@dataclass(frozen=True)
class FeatureCache:
    """The features that one pair of encoders computed."""

    texts: dict[tuple[int, ...], Tensor] = field(default_factory=dict)
    """By token ids, on the CPU."""
    images: dict[ImageView, Tensor] = field(default_factory=dict)

    def count_bytes(self) -> int:
        """Return the size of the cached features."""
        return sum(len(rows) * next(iter(rows.values())).nbytes for rows in (self.texts, self.images) if rows)

    def encode_texts[T: TokenizedText](self, texts: Sequence[T], encode: Callable[[Sequence[T]], Tensor]) -> Tensor:
        """Return `encode(texts)`, [texts, width] on the CPU. Only the uncached texts are passed to `encode`."""
        keys = [tuple(text.token_ids) for text in texts]
        uncached = {key: text for key, text in zip(keys, texts, strict=True) if key not in self.texts}
        computed = dict(zip(uncached, encode([*uncached.values()]).cpu(), strict=True)) if uncached else {}
        if self.count_bytes() < MAX_FEATURE_CACHE_BYTES:
            self.texts.update(computed)
        return torch.stack([computed[key] if key in computed else self.texts[key] for key in keys])

    def add_features(self, other: FeatureCache) -> None:
        """Add the entries of `other`, unless the result could exceed `MAX_FEATURE_CACHE_BYTES`."""
        if self.count_bytes() + other.count_bytes() <= MAX_FEATURE_CACHE_BYTES:
            self.texts.update(other.texts)
            self.images.update(other.images)


@dataclass(frozen=True)
class FeatureStore:
    """A grid's feature caches. The least recently used are dropped when the total exceeds `MAX_FEATURE_CACHE_BYTES`."""

    caches: dict[Hashable, FeatureCache] = field(default_factory=dict)
    caption_embeddings: dict[Hashable, Tensor] = field(default_factory=dict)
    """The embeddings of the captions that describe a task's labels."""
    timed_passes: set[Hashable] = field(default_factory=set)
    """The inference passes that have run once without cached features."""

    def select_cache(self, key: Hashable) -> FeatureCache:
        """Return the cache for `key`, which is empty on first use."""
        selected = self.caches[key] = self.caches.pop(key, FeatureCache())
        while (
            len(self.caches) > 1 and sum(map(FeatureCache.count_bytes, self.caches.values())) > MAX_FEATURE_CACHE_BYTES
        ):
            del self.caches[next(iter(self.caches))]
        return selected
