"""Formats, orders and matches the swept settings of a row, which `Record.variant` holds."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from bench.contracts import TestImages
from bench.storage.records import Record
from bench.system.formatting import format_settings

type SortKey = tuple[Any, ...]


def is_number(value: object) -> bool:
    """Return whether the swept `value` is numeric. A Boolean is categorical."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_swept_value(value: object) -> str:
    """Return `value` as it appears in a row's name."""
    return format_settings({"key": value}).removeprefix("key=")


def get_variant_sort_key(variant: Mapping[str, Any], name_indices: Mapping[str, int]) -> SortKey:
    """Return a key that orders by the values of `variant`: numbers, then text, with "P2" before "P10", then names.

    A named value is ordered by its entry in `name_indices`.
    """
    return tuple((key, name_indices.get(key, -1), _get_value_sort_key(key, value)) for key, value in variant.items())


def matches_short_name(record: Record, name: str) -> bool:
    """Return whether `name` is the model's name in `record`, with any selectors after a colon.

    Selectors are separated by commas. Each is `key=value` or only a value, as in "msap:shots=8,shuffled". The keys are
    the swept ones, `test_images` and `train_task`.
    """
    model_name = record.model_name or record.model
    if not name.startswith(f"{model_name}:"):
        return name == model_name
    settings = [("test_images", record.test_images), ("train_task", record.train_task or record.task)]
    settings += [(key, format_swept_value(value)) for key, value in record.variant.items()]
    valid_selectors = {selector for key, value in settings for selector in (value, f"{key}={value}")}
    selectors = name.removeprefix(f"{model_name}:")
    return selectors in valid_selectors or valid_selectors >= {selector.strip() for selector in selectors.split(",")}


def _get_value_sort_key(key: str, value: object) -> SortKey:
    if key == "test_images" and value in get_args(TestImages):
        return 0, get_args(TestImages).index(value)
    if is_number(value):
        return 0, value
    chunks = re.split(r"([0-9]+)", format_swept_value(value))
    return 1, tuple(int(chunk) if index % 2 else chunk for index, chunk in enumerate(chunks))
