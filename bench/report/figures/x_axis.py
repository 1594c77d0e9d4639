"""Chooses the scale and the ticks of a figure's numeric x axis."""

import math
from collections.abc import Sequence
from itertools import pairwise

from matplotlib import ticker
from matplotlib.axes import Axes

from bench.report.figures.canvas import measure_width

_MIN_LOG_RATIO = 10
_MIN_TICK_GAP = 4.0
_MAX_VALUE_TICK_COUNT = 12


def format_tick(value: float) -> str:
    """Return `value` with at most six significant digits, as in 3e-5, 0.01, 1,000, 2M and 1.5B."""
    for divisor, suffix in ((1e9, "B"), (1e6, "M")):
        if abs(value) >= divisor:
            return f"{value / divisor:g}{suffix}"
    if 0 < abs(value) < 1e-3:
        mantissa, exponent = f"{value:.5e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value:,g}"


def scale_resource_axis(axes: Axes, values: Sequence[float]) -> None:
    """Set the x axis for the times, costs or counts `values`. It is logarithmic if they span a factor of 10."""
    positive = [value for value in values if value > 0]
    if positive and max(positive) >= _MIN_LOG_RATIO * min(positive):
        _set_log_scale(axes, values, 10 ** math.floor(math.log10(min(positive))))
        if min(values) > 0 and max(positive) < 100 * min(positive):
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.set_xmargin(0.1)
        if min(values) == 0:  # the margin would otherwise have negative ticks
            axes.set_xticks([tick for tick in axes.get_xticks() if 0 <= tick <= axes.get_xlim()[1]])
    else:
        upper = 1.2 * max(values) or 1
        axes.set_xlim(-0.03 * upper, upper)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    _format_ticks(axes)


def scale_sweep_axis(axes: Axes, values: Sequence[float]) -> None:
    """Set the x axis for the swept `values`. It is logarithmic if that spaces them more evenly."""
    values = sorted(set(values))
    positive = [value for value in values if value > 0]
    if values[0] >= 0 and len(positive) > 1 and positive[-1] >= 4 * positive[0]:
        logarithms = [math.log(value or positive[0] / 2) for value in values]
        if _compute_smallest_gap(logarithms) > 1.01 * _compute_smallest_gap(values):
            _set_log_scale(axes, values, positive[0])
    axes.autoscale_view()
    if len(values) <= _MAX_VALUE_TICK_COUNT:
        ticks = values[:1]
        for value in values[1:]:
            (previous_x, _), (x, _) = axes.transData.transform([(ticks[-1], 0), (value, 0)])
            if x - previous_x > sum(measure_width(format_tick(v)) for v in (ticks[-1], value)) / 2 + _MIN_TICK_GAP:
                ticks.append(value)
        axes.xaxis.set_major_locator(ticker.FixedLocator(ticks))
        axes.xaxis.set_minor_locator(ticker.FixedLocator(values))
    _format_ticks(axes)


def _set_log_scale(axes: Axes, values: Sequence[float], linear_limit: float) -> None:
    """Make the x axis logarithmic. If `values` include 0, it is linear from 0 to `linear_limit`."""
    if min(values) > 0:
        axes.set_xscale("log")
    else:
        decade_count = math.log10(max(values) / linear_limit)
        axes.set_xscale("symlog", linthresh=linear_limit, linscale=max(0.27, decade_count / 8))


def _compute_smallest_gap(positions: Sequence[float]) -> float:
    """Return the smallest gap between the sorted `positions`, as a share of their range."""
    return min(upper - lower for lower, upper in pairwise(positions)) / (positions[-1] - positions[0])


def _format_ticks(axes: Axes) -> None:
    # The default formatters of a log axis write mathtext, which is disabled.
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format_tick(value)))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
