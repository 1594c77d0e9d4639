"""Parses a `sweep` table, whose values may be named, and expands it into variants."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from bench.config.overrides import Values, flatten_keys, merge_overrides, shorten_paths
from bench.errors import BenchError
from bench.system.formatting import MAX_VALUE_LENGTH, abbreviate_value

FieldTypes = Mapping[str, Any]
"""The type annotation of each setting, by key."""


class SweepValue(NamedTuple):
    label: Any
    """What the row name and the record show: the value's name, or else the value."""
    is_alias: bool
    """`label` is a name or an abbreviation."""
    overrides: Values
    name_index: int | None = None
    """The index of a named value in its table."""


@dataclass(frozen=True)
class Variant:
    """One combination of a sweep's values."""

    labels: Values
    alias_keys: frozenset[str]
    """The keys of `labels` that hold a name or an abbreviation."""
    overrides: Values
    name_indices: dict[str, int]
    """The `name_index` of each named value, by key."""

    def apply_overrides(self, values: Mapping[str, Any]) -> Values:
        """Return `values` merged with the swept settings."""
        return merge_overrides(values, self.overrides)


@dataclass(frozen=True)
class Sweep:
    axes: dict[str, list[SweepValue]]
    """The values of each swept key, in declared order."""

    @property
    def setting_keys(self) -> set[str]:
        """The dotted keys of the settings that any value overrides."""
        return {key for values in self.axes.values() for key in _list_setting_keys(values)}

    def iterate_variants(self) -> Iterator[Variant]:
        """Yield each combination of values. An empty sweep has one."""
        for combination in itertools.product(*self.axes.values()):
            values = dict(zip(self.axes, combination, strict=True))
            yield Variant(
                labels={key: value.label for key, value in values.items()},
                alias_keys=frozenset(key for key, value in values.items() if value.is_alias),
                overrides={key: item for value in combination for key, item in value.overrides.items()},
                name_indices={key: value.name_index for key, value in values.items() if value.name_index is not None},
            )


def get_field_types(*settings_types: type[BaseModel]) -> FieldTypes:
    """Return the annotation of each field of `settings_types`."""
    return {key: field.annotation for type_ in settings_types for key, field in type_.model_fields.items()}


def parse_sweep(table: Mapping[str, Any], field_types: FieldTypes) -> Sweep:
    """Return the sweep in `table`. `field_types` decides whether a nested table holds settings or named values."""
    axes = {}
    for key, values in table.items():
        if key.partition(".")[0] not in field_types and _is_table_of_tables(values):
            axes[key] = _create_named_values(key, values)
        else:
            axes |= dict(_iterate_axes(key, values, field_types))
    for first, second in itertools.combinations(axes, 2):
        if shared_keys := _list_setting_keys(axes[first]) & _list_setting_keys(axes[second]):
            raise BenchError(f"sweep.{first} and sweep.{second} both set `{min(shared_keys)}`. Keep it in one.")
    return Sweep(axes)


def _iterate_axes(key: str, values: Any, field_types: FieldTypes) -> Iterator[tuple[str, list[SweepValue]]]:
    if not (isinstance(values, list | Mapping) and values):
        raise BenchError(f"sweep.{key} must be a list or a table of named values, with at least 1 item, not {values!r}")
    if isinstance(values, list):
        distinct_values = {repr(value): value for value in values}.values()
        yield key, [_label_value(key, value, values) for value in distinct_values]
    elif _holds_nested_keys(key, values, field_types):
        for nested_key, nested_values in values.items():
            yield from _iterate_axes(f"{key}.{nested_key}", nested_values, field_types)
    else:
        yield key, _create_named_values(key, {name: {key: value} for name, value in values.items()})


def _holds_nested_keys(key: str, table: Mapping[str, Any], field_types: FieldTypes) -> bool:
    """Return whether the keys of `table` address parts of the setting `key`, instead of naming values of it."""
    has_list = any(isinstance(value, list) for value in table.values())
    types = _find_types(key, field_types)
    if nested_types := _get_nested_field_types(types):
        return has_list or any(name.partition(".")[0] in nested_types for name in table)
    if not types or any(isinstance(type_, type) and issubclass(type_, Mapping) for type_ in types):
        # Any key is valid here. One name would be a sweep of one value, so a single table is read as a nested key.
        if _is_table_of_tables(table):
            return len(table) == 1 or all(isinstance(value, list) for value in flatten_keys(table).values())
        return has_list
    return False


def _find_types(dotted_key: str, field_types: FieldTypes) -> list[Any]:
    """Return the types that the setting `dotted_key` may have, or an empty list if they are not declared."""
    key, _, nested_key = dotted_key.partition(".")
    types = _expand_union(field_types[key]) if key in field_types else []
    return _find_types(nested_key, _get_nested_field_types(types)) if nested_key else types


def _expand_union(annotation: Any) -> list[Any]:
    origin = get_origin(annotation) or annotation
    if origin in (list, tuple, dict, set, frozenset, Mapping, Sequence) or not get_args(annotation):
        return [] if origin is Any else [origin]
    return [type_ for argument in get_args(annotation) for type_ in _expand_union(argument)]


def _get_nested_field_types(types: Sequence[Any]) -> FieldTypes:
    return get_field_types(*(type_ for type_ in types if isinstance(type_, type) and issubclass(type_, BaseModel)))


def _is_table_of_tables(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(item, Mapping) for item in value.values())


def _list_setting_keys(values: Sequence[SweepValue]) -> set[str]:
    return {key for value in values for key in flatten_keys(value.overrides)}


def _label_value(key: str, value: Any, values: Sequence[Any]) -> SweepValue:
    portable_value = shorten_paths({key: value}, {key: values})[key]
    label = abbreviate_value(portable_value)
    return SweepValue(label, label is not portable_value, {key: value})


def _create_named_values(key: str, overrides_by_name: Mapping[str, Values]) -> list[SweepValue]:
    return [
        SweepValue(_check_name(key, name), True, dict(overrides), index)
        for index, (name, overrides) in enumerate(overrides_by_name.items())
    ]


def _check_name(key: str, name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_VALUE_LENGTH):
        raise BenchError(f"sweep.{key}: the name {name!r} must be one line of 1 to {MAX_VALUE_LENGTH} characters")
    return name
