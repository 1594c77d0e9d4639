"""Adapters that are passed to `Bench` as classes, instead of being named in a config file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from bench.config.definitions import hash_definition, is_library_class
from bench.errors import BenchError
lazy from bench.config.class_pickling import dump_class, load_class

# Maps the hash that a class has after its own side effects to the hash that it had before them.
_original_hashes: dict[str, str] = {}
_hashed_adapters: ContextVar[list[AdapterClass]] = ContextVar("hashed_adapters")


class AdapterClass:
    """The `use` of a table that was given a class. It is pickled by value, so that a worker process can load it."""

    def __init__(self, definition: type) -> None:
        self.name = definition.__name__
        self.definition = definition

    def __str__(self) -> str:
        return self.name

    @cached_property
    def definition(self) -> type:
        """The class. A worker loads it on first use, so that an error is reported as its job's failure."""
        return load_class(self.name, self._pickled_class)

    @cached_property
    def source_hash(self) -> str:
        """The hash of the class and of the functions and globals that it uses."""
        current_hash = hash_definition(self.definition)
        _hashed_adapters.get([]).append(self)
        return _original_hashes.get(current_hash, current_hash)

    def __getstate__(self) -> tuple[str, bytes, str]:
        return self.name, dump_class(self.definition), self.source_hash

    def __setstate__(self, state: tuple[str, bytes, str]) -> None:
        self.name, self._pickled_class, self.source_hash = state


@contextmanager
def ignore_side_effects() -> Iterator[None]:
    """Keep the hashes of the classes that the block runs, even if they modify their globals, such as a cache."""
    adapters: list[AdapterClass] = []
    try:
        with _hashed_adapters.set(adapters):
            yield
    finally:
        for adapter in adapters:
            _original_hashes[hash_definition(adapter.definition)] = adapter.source_hash


def convert_python_values(value: Any) -> Any:
    """Return a copy of `value`, part of a config dict, with the types of parsed TOML. Classes are left unchanged."""
    if isinstance(value, Mapping):
        return {str(key): convert_python_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [*map(convert_python_values, value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value  # NumPy values


def register_class(tables: dict[str, dict[str, Any]], entry: Any) -> Any:
    """Return the name of the class `entry`, and make it the `use` of that table in `tables`. A name is returned as is.

    The name is that of the only table that already uses the class, or else the class's own.
    """
    if not isinstance(entry, type):
        return entry
    name = entry.__name__
    users = [key for key, table in tables.items() if table.get("use") is entry]
    if len(users) == 1:
        return users[0]
    table = tables.setdefault(name, {})
    if not isinstance(table.get("use", entry), type):
        raise BenchError(
            f"the table {name!r} has use = {table['use']!r}, so a class cannot have that name. Rename one."
        )
    table["use"] = entry
    return name


def wrap_class(use: Any) -> Any:
    """Return the class `use` as an `AdapterClass`, or as "module:Class" if it is installed. Other values are kept."""
    if not isinstance(use, type):
        return use
    return f"{use.__module__}:{use.__qualname__}" if is_library_class(use) else AdapterClass(use)
