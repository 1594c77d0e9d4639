"""Counts the parameters of a fitted model."""

import math
import sys
from collections.abc import Hashable, Mapping
from types import FunctionType, ModuleType
from typing import Any

lazy import torch

from bench.contracts import Context, Model
from bench.errors import BenchError

PARAMETER_COUNT_KEY = "parameter_count"
"""The fact with which an adapter states its count, and the attribute of a module that has no torch parameters."""

# A context holds state that other runs share, and the other types lead to global objects.
_SKIPPED_TYPES = (str, int, float, type, ModuleType, FunctionType, Context)


def get_stated_parameter_count(facts: Mapping[str, Any]) -> int | None:
    """Return the count that an adapter states in its `facts`, or None."""
    count = facts.get(PARAMETER_COUNT_KEY)
    if count is not None and (type(count) is not int or count < 0):
        raise BenchError(f"the fact `{PARAMETER_COUNT_KEY}` must be a non-negative integer, not {count!r}")
    return count


def count_parameters(model: Model[Any]) -> int | None:
    """Return the number of torch parameters that the attributes of `model` refer to, at any depth, or None for none.

    Frozen parameters are included, and a shared tensor is counted once.
    """
    counts: dict[Hashable, int] = {}
    visited_ids: set[int] = set()
    pending: list[Any] = [model] if "torch" in sys.modules else []
    while pending:
        value = pending.pop()
        if isinstance(value, _SKIPPED_TYPES) or id(value) in visited_ids:
            continue
        visited_ids.add(id(value))
        if isinstance(value, torch.nn.Parameter):
            if not torch.nn.parameter.is_lazy(value):
                # bitsandbytes packs two 4-bit weights into each element.
                shape = getattr(getattr(value, "quant_state", None), "shape", None) or value.shape
                counts[value.device, value.data_ptr() or id(value), value.numel()] = math.prod(shape)
            continue
        if isinstance(value, torch.nn.Module) and next(value.parameters(), None) is None:
            counts[id(value)] = getattr(value, PARAMETER_COUNT_KEY, 0)
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
        pending += getattr(value, "__dict__", {}).values()
    return sum(counts.values()) or None
