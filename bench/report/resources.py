"""The metrics of what a row consumes: time, money, tokens and parameters. They have no intervals or tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bench.report.row import LeaderboardRow
from bench.report.sections import format_seconds

TIME_METRIC = "seconds_per_500"
_COUNT_UNITS = {"T": 10**12, "B": 10**9, "M": 10**6, "K": 10**3}


@dataclass(frozen=True)
class ResourceMetric:
    title: str
    get_value: Callable[[LeaderboardRow], float | None]
    format_value: Callable[[float], str]
    is_lower_better: bool = True
    """If this is false, the metric describes a model, and no value is best."""


def format_cost(cost: float) -> str:
    """Return `cost` with at most four significant digits, and without an exponent."""
    return np.format_float_positional(cost, precision=4, fractional=False, trim="-")


def format_parameter_count(count: float) -> str:
    """Return `count` with three significant digits and a unit, such as "355M" or "1.71B"."""
    rounded_count = float(f"{count:.3g}")
    for unit, size in _COUNT_UNITS.items():
        if rounded_count >= size:
            return f"{rounded_count / size:g}{unit}"
    return f"{count:.0f}"


RESOURCE_METRICS: Mapping[str, ResourceMetric] = {
    TIME_METRIC: ResourceMetric("s / 500", lambda row: row.seconds_per_500, format_seconds),
    "cost_per_500": ResourceMetric("Cost / 500", lambda row: row.cost_per_500, format_cost),
    "input_tokens_per_sample": ResourceMetric(
        "Tokens in / sample", lambda row: row.input_tokens_per_sample, "{:,.1f}".format
    ),
    "output_tokens_per_sample": ResourceMetric(
        "Tokens out / sample", lambda row: row.output_tokens_per_sample, "{:,.1f}".format
    ),
    "parameter_count": ResourceMetric(
        "Parameters", lambda row: row.parameter_count, format_parameter_count, is_lower_better=False
    ),
}
"""By the name that `--metric` takes, which is also the key in JSON and CSV."""
