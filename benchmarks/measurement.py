"""Shared by the benchmarks: timing, fitting a model as the runner does, and the table of speed-ups."""

import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import torch

from bench.config.schema import Config
from bench.contracts import Example, Prediction, Runtime
from bench.data.splits import subsample_examples
from bench.execution import fitting, inference
from bench.models.common.cpu_linear import create_inference_linear
from bench.planning.planner import plan_runs
from bench.report.markdown import render_table
from bench.system.timer import Timer

SAMPLE_COUNT = 500
WARM_UP_SAMPLE_COUNT = 4


class TimedResult[T](NamedTuple):
    value: T
    elapsed_s: float


def time_call[T](function: Callable[[], T], device: str = "cpu") -> TimedResult[T]:
    """Return the result of `function` and its duration, including the work that it queued on `device`."""
    with Timer(device) as timer:
        value = function()
    if timer.is_device_shared:
        print(f"Warning: another process used {device} during the measurement.")
    return TimedResult(value, timer.elapsed_s)


class ModelUnderTest:
    """The last model in the grid of `config`, fitted with `overrides` applied to its settings."""

    def __init__(self, config: Config, **overrides: Any) -> None:
        candidate = plan_runs(config)[-1].candidates[0]
        candidate = replace(candidate, settings=candidate.settings.model_copy(update=overrides))
        self.model: Any = fitting.fit_model([candidate]).model
        self.context = candidate.context
        self.training = candidate.inputs.training
        self.test_examples = candidate.inputs.scored
        self.timed_examples = subsample_examples(self.test_examples, SAMPLE_COUNT)

    def predict_examples(self, examples: Sequence[Example]) -> dict[str, Prediction]:
        """Return the predictions for `examples`, by id."""
        return inference.predict_samples(self.model, examples, self.context.brief)

    def time_predictions(self) -> TimedResult[dict[str, Prediction]]:
        """Return the predictions for `timed_examples` and their total duration, after a warm-up."""
        self.predict_examples(self.training.dev[:WARM_UP_SAMPLE_COUNT])
        return time_call(lambda: self.predict_examples(self.timed_examples), self.context.runtime.device)


@dataclass(frozen=True)
class Comparison:
    """One row of the table of speed-ups."""

    workload: str
    peer: str
    our_time_s: float
    peer_time_s: float
    agreement: str = ""
    output_tokens: str = ""
    lower_bound_s: float | None = None
    scores: str = ""


def scale_duration(elapsed_s: float, sample_count: int) -> float:
    """Return the seconds per `SAMPLE_COUNT` samples, given that `sample_count` samples took `elapsed_s`."""
    return elapsed_s * SAMPLE_COUNT / sample_count


def format_agreement(our_answers: Sequence[object], peer_answers: Sequence[object]) -> str:
    """Return the number of indices at which `our_answers` and `peer_answers` are equal, as "3 of 4"."""
    match_count = sum(first == second for first, second in zip(our_answers, peer_answers, strict=True))
    return f"{match_count} of {len(our_answers)}"


@cache
def measure_peak_flops(dtype: torch.dtype) -> float:
    """Return this CPU's peak FLOP/s on a large matrix product in `dtype`.

    The product is also timed as a 1×1 convolution, which torch dispatches to a different library.
    """
    if dtype == torch.int8:
        layer = create_inference_linear(torch.nn.Linear(4096, 2048), Runtime("cpu", "int8"))
        rows = layer.quantizer.quantize_rows(torch.randn(1024, 4096)).values
        return 2 * 2048**3 / min(timeit.repeat(lambda: layer.multiply_quantized(rows), number=1, repeat=10))
    matrix = torch.randn(2048, 2048).to(dtype)
    feature_map = matrix.view(1, 32, 64, 2048).permute(0, 3, 1, 2)
    products = (
        lambda: torch.nn.functional.linear(matrix, matrix),
        lambda: torch.nn.functional.conv2d(feature_map, matrix[..., None, None]),
    )
    return 2 * 2048**3 / min(min(timeit.repeat(product, number=1, repeat=10)) for product in products)


def render_comparisons(comparisons: Sequence[Comparison]) -> str:
    """Return `comparisons` as a Markdown table, with the column names of docs/performance.md."""
    return render_table(
        [
            {
                "Workload": row.workload,
                "Peer": row.peer,
                "Ours, s": f"{row.our_time_s:.2f}",
                "Peer, s": f"{row.peer_time_s:.1f}",
                "Speed-up": f"{row.peer_time_s / row.our_time_s:.1f}x",
                "Our time ÷ lower bound": f"{row.our_time_s / row.lower_bound_s:.2f}" if row.lower_bound_s else "",
                "Identical answers": row.agreement,
                "Output tokens, ours / peer": row.output_tokens,
                "Score, ours / peer": row.scores,
            }
            for row in comparisons
        ]
    )
