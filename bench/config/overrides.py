"""Merges tables of settings, and expands sweeps and searches."""

import fnmatch
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Values = dict[str, Any]


def flatten_keys(values: Mapping[str, Any]) -> Values:
    """Return `values` with each nested table replaced by dotted keys."""
    flat: Values = {}
    for key, value in values.items():
        nested = flatten_keys(value) if isinstance(value, Mapping) else {}
        flat |= {f"{key}.{name}": item for name, item in nested.items()} or {key: value}
    return flat


def merge_overrides(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Values:
    """Return `defaults` updated recursively with `overrides`. A dotted key refers to a key of a nested table."""
    merged = dict(defaults)
    for dotted_key, value in overrides.items():
        key, dot, nested_key = dotted_key.partition(".")
        merged[key] = _merge_value(merged.get(key), merge_overrides({}, {nested_key: value}) if dot else value)
    return merged


def _merge_value(default: Any, override: Any) -> Any:
    if not (isinstance(default, Mapping) and isinstance(override, Mapping)):
        return override
    return {**default, **{key: _merge_value(default.get(key), value) for key, value in override.items()}}


def apply_task_overrides(
    values: Mapping[str, Any], per_task: Mapping[str, Mapping[str, Any]], task_names: Sequence[str]
) -> Values:
    """Return `values` merged with each table of `per_task` whose glob pattern matches one of `task_names`."""
    for pattern, overrides in per_task.items():
        if fnmatch.filter(task_names, pattern):
            values = merge_overrides(values, overrides)
    return dict(values)


def expand_choices(choices: Mapping[str, Sequence[Any]]) -> Iterator[Values]:
    """Yield each combination of `choices`, which maps keys to their values. Empty `choices` yield one empty table."""
    return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))


def shorten_paths(values: Values, choices: Mapping[str, Sequence[Any]]) -> Values:
    """Return the combination `values`, with each absolute path cut to the suffix that distinguishes it in `choices`."""
    shortened = dict(values)
    for key, value in values.items():
        if _is_absolute_path(value):
            common_parent = os.path.commonpath([Path(path).parent for path in filter(_is_absolute_path, choices[key])])
            shortened[key] = Path(value).relative_to(common_parent).as_posix()
    return shortened


def _is_absolute_path(value: object) -> bool:
    return isinstance(value, str) and Path(value).is_absolute() and Path(value).parent != Path(Path(value).anchor)
