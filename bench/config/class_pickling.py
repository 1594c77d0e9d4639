"""Pickles a class by value, with the functions and globals that it uses, so that a worker process can load it."""

import io
import pickle
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from bench.errors import BenchError

_CachedFunction = type(cache(len))
_REMEDY = 'Create that object in a method, or move the class to a file and set use = "file.py:Class".'


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle refers to a `functools.cache` function by name, which a worker's `__main__` does not have.
        if isinstance(value, _CachedFunction) and value.__module__ in ("__main__", None):
            return _create_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def dump_class(defined_class: type) -> bytes:
    """Return the pickle of `defined_class`. Raise `BenchError` if it uses an object that cannot be pickled."""
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(defined_class)
    except (pickle.PickleError, TypeError, ValueError) as error:
        raise BenchError(f"{defined_class.__name__} cannot be sent to a worker process: {error}. {_REMEDY}") from None
    return buffer.getvalue()


def load_class(name: str, data: bytes) -> type:
    """Return the class `name` from `data`, a result of `dump_class`."""
    try:
        defined_class: type = pickle.loads(data)
    except Exception as error:
        raise BenchError(f"{name} cannot be loaded in a worker process: {error}. {_REMEDY}") from error
    return defined_class


def _create_cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(maxsize=parameters["maxsize"], typed=parameters["typed"])(function)
