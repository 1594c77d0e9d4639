"""Formats settings for row names, notes and messages."""

import json
from collections.abc import Mapping
from typing import Any

from bench.system.hashing import hash_values

MAX_VALUE_LENGTH = 60
_ABBREVIATION_LENGTH = 24


def format_settings(values: Mapping[str, Any]) -> str:
    """Return `values` in the form "key=value, key=first+second"."""
    return ", ".join(f"{key}={_format_value(value)}" for key, value in values.items())


def format_row_name(model_name: str, variant: Mapping[str, Any]) -> str:
    """Return the name of a leaderboard row: `model_name`, followed by the swept settings in `variant` if it has any."""
    return f"{model_name} ({format_settings(variant)})" if variant else model_name


def abbreviate_value(value: Any) -> Any:
    """Return `value` itself if it fits in a row name, or else one line: its start, with a hash of all of it."""
    text = _format_value(value)
    text = text if text.isprintable() else repr(text)[1:-1]
    if len(text) > MAX_VALUE_LENGTH:
        return f"{text[:_ABBREVIATION_LENGTH].rstrip()}...{hash_values(text)[:6]}"
    return value if text == _format_value(value) else text


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_format_value, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
