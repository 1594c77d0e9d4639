"""Keeps one frozen model loaded between the consecutive runs of a grid that use its checkpoint."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# At most one model, by its checkpoint and the options that it was loaded with. It is None outside `share_models`.
_cache: ContextVar[dict[tuple[str, Hashable], Any] | None] = ContextVar("model_cache", default=None)


@contextmanager
def share_models() -> Iterator[None]:
    """Let `get_shared_model` reuse a model inside the block, and release it at the end."""
    with _cache.set({}):
        try:
            yield
        finally:
            release_model()


def get_shared_model[T](checkpoint: str, options: Hashable, load: Callable[[], T]) -> T:
    """Return the cached model if it has this `checkpoint` and these `options`, or else the result of `load`.

    The caller must not change the model's weights.
    """
    if (cache := _cache.get()) is None:
        return load()
    if (checkpoint, options) not in cache:
        cache.clear()
        cache[checkpoint, options] = load()
    model: T = cache[checkpoint, options]
    return model


def release_model(keep: Collection[str] = ()) -> None:
    """Remove the model from the cache, unless its checkpoint is in `keep`."""
    if (cache := _cache.get()) and not any(checkpoint in keep for checkpoint, _ in cache):
        cache.clear()
