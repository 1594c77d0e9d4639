"""Renders the result of `bench time`: a table for each task, with the fastest model first."""

import json
from collections.abc import Sequence
from typing import Any

from bench.report import markdown
from bench.report.sections import Cells, format_seconds
from bench.storage.records import Timing

LEGEND = (
    "Times, tokens and cost are per 500 samples, from raw post to prediction. Time is the median of the repeats, with"
    " their range. Latency is for one sample sent alone."
)


def build_timing_rows(timings: Sequence[Timing]) -> list[dict[str, Any]]:
    """Return the fields of each of `timings` as JSON values, with its median time and its throughput."""
    return [
        timing.model_dump() | {"seconds_per_500": timing.seconds_per_500, "samples_per_s": 500 / timing.seconds_per_500}
        for timing in timings
    ]


def render_timings(timings: Sequence[Timing], output_format: str) -> str:
    """Return `timings` as JSON if `output_format` is "json", or else as Markdown."""
    timings = sorted(timings, key=lambda timing: (timing.task, timing.seconds_per_500))
    if output_format == "json":
        return json.dumps(build_timing_rows(timings), indent=2) + "\n"
    blocks = ["# Times", LEGEND]
    for task in dict.fromkeys(timing.task for timing in timings):
        rows = [_build_cells(timing) for timing in timings if timing.task == task]
        blocks += [f"## {markdown.escape_text(task)}", markdown.render_table(rows)]
    return "\n\n".join(blocks) + "\n"


def _build_cells(timing: Timing) -> Cells:
    # Unlike the other token counts, `cached_tokens` is a total over all repeats.
    cached_tokens_divisor = len(timing.repeats_s) * timing.samples / 500
    return {
        "Model": timing.model,
        "s / 500": format_seconds(timing.seconds_per_500),
        "Range": f"{format_seconds(min(timing.repeats_s))}–{format_seconds(max(timing.repeats_s))}",
        "Samples / s": f"{500 / timing.seconds_per_500:,.1f}",
        **{f"Latency {name}, ms": f"{1000 * seconds:,.1f}" for name, seconds in timing.latency_s.items()},
        "Peak memory, MB": _format_optional(timing.peak_memory_bytes, ",.0f", 1e6),
        "Tokens in": _format_optional(timing.input_tokens, ",.0f"),
        "Tokens out": _format_optional(timing.output_tokens, ",.0f"),
        "Cached by the server": _format_optional(
            timing.facts.get("cached_tokens") or None, ",.0f", cached_tokens_divisor
        ),
        "Cost": _format_optional(timing.cost, ".4g"),
        "Load and fit, s": format_seconds(timing.fit_s),
        "Timed": f"{len(timing.repeats_s)} × {timing.samples}",
        "Hardware": timing.hardware,
        "Number format": timing.precision or "",
        "Warning": f"{timing.invalid_reason}, so this is not kept" if timing.invalid_reason else "",
    }


def _format_optional(value: float | None, format_spec: str, divisor: float = 1) -> str:
    return "" if value is None else format(value / divisor, format_spec)
