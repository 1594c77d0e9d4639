"""Measures one model on one task for `bench time`: throughput, single-sample latency and memory."""

import itertools
import math
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.config.schema import Config
from bench.contracts import Example, Prediction
from bench.data.splits import SUBSAMPLE_SEED
from bench.errors import BenchError, prefix_errors
from bench.execution.fitting import FittedModel, restore_model
from bench.execution.inference import iterate_predictions, predict_samples, read_facts
from bench.execution.jobs import Job
from bench.execution.record_builder import describe_hardware
from bench.execution.steps import Step
from bench.planning.run_spec import RunSpec
from bench.storage.records import Timing, get_timestamp
from bench.system.console import show_progress
from bench.system.gpus import release_gpus_for_workers
from bench.system.kernels import use_reproducible_kernels
from bench.system.memory import PeakMemory
from bench.system.timer import Timer

WARM_UP_SAMPLE_COUNT = 16


@dataclass(frozen=True)
class Workload:
    sample_count: int
    """The number of samples in each repeat."""
    repeat_count: int
    single_count: int
    """The number of samples that are also sent one at a time, to measure latency."""

    def limit_to_distinct_samples(self, available_count: int) -> Workload:
        """Return the largest workload that sends none of `available_count` samples twice, since a server may cache."""
        single_count = min(self.single_count, available_count // (self.repeat_count + 1))
        sample_count = min(self.sample_count, (available_count - single_count) // self.repeat_count)
        if not sample_count:
            raise BenchError(
                f"a server gets new samples in each of the {self.repeat_count} repeats, and the split has only"
                f" {available_count}. Lower --repeats."
            )
        return Workload(sample_count, self.repeat_count, single_count)


def check_workload(run: RunSpec, workload: Workload) -> None:
    """Call the adapter's `check` for the samples that timing `run` with `workload` will send."""
    with prefix_errors(str(run)):
        for candidate in run.candidates:
            samples = [example.strip_gold() for example in candidate.inputs.scored]
            if candidate.needs.server:
                limited = workload.limit_to_distinct_samples(len(samples))
                samples = samples[: limited.sample_count * limited.repeat_count + limited.single_count]
            context = replace(candidate.context, allow_cache=False)
            candidate.create_model().check(candidate.inputs.training.train, samples, context)


def profile_step(step: Step, config: Config, workload: Workload) -> Timing:
    """Return the timing of `step` with `workload`. A local model gets its own process, for its own peak memory."""
    if step.run.calls_server:  # the grid's spending limit is held in this process
        return _profile_in_process(step, config, workload)
    job = Job.from_step(partial(_profile_in_process, workload=workload), step, config)
    return job.run_in_subprocess(release_gpus_for_workers())


def _profile_in_process(step: Step, config: Config, workload: Workload) -> Timing:
    with use_reproducible_kernels(step.run.candidates[0].device):
        return _measure_step(step, workload)


def _measure_step(step: Step, workload: Workload) -> Timing:
    run = step.run
    for candidate in run.candidates:
        candidate.ensure_pretrained()
    start_s = time.perf_counter()
    fitted = restore_model(run, step.directory, allow_cache=False)
    fit_s = time.perf_counter() - start_s
    candidate = fitted.candidate

    examples = random.Random(SUBSAMPLE_SEED).sample(candidate.inputs.scored, len(candidate.inputs.scored))
    with tempfile.TemporaryDirectory() as image_directory:
        if candidate.needs.server:
            workload = workload.limit_to_distinct_samples(len(examples))
            unsent = iter(examples)
            batches = [list(itertools.islice(unsent, workload.sample_count)) for _ in range(workload.repeat_count)]
            singles = list(itertools.islice(unsent, workload.single_count))
        else:
            batches = [cycle_examples(examples, workload.sample_count, Path(image_directory))] * workload.repeat_count
            singles = batches[0][: workload.single_count]
            warm_up_examples = candidate.inputs.training.dev[:WARM_UP_SAMPLE_COUNT]
            list(iterate_predictions(fitted.model, warm_up_examples, candidate.context.brief))
        repeats = []
        single_timers = []
        with show_progress(str(run), len(batches) + len(singles)) as advance:
            with PeakMemory(candidate.device) as memory:
                for batch in batches:
                    repeats.append(_time_batch(fitted, batch, calls_server=candidate.needs.server))
                    advance()
            facts = read_facts(fitted.model)
            for example in singles:
                single_timers.append(_time_batch(fitted, [example], calls_server=False)[0])
                advance()
    latencies_s = [timer.elapsed_s for timer in single_timers]
    reasons = [*(timer.invalid_reason for timer, _ in repeats), *(timer.reported_reason for timer in single_timers)]

    def scale_to_500(field: str) -> float | None:
        values = [getattr(prediction, field) for _, predictions in repeats for prediction in predictions]
        return None if None in values else 500 * statistics.fmean(values)

    return Timing(
        group=run.group,
        requested=get_timestamp(),
        task=run.task.name,
        model=run.row_name,
        seed=run.seed,
        hardware=describe_hardware(candidate),
        precision=candidate.precision,
        server=candidate.needs.server,
        shared=any(timer.is_device_shared for timer, _ in repeats),
        invalid_reason=next(filter(None, reasons), None),
        samples=workload.sample_count,
        repeats_s=[timer.elapsed_s * 500 / workload.sample_count for timer, _ in repeats],
        latency_s={f"p{p}": sorted(latencies_s)[math.ceil(len(singles) * p / 100) - 1] for p in (50, 95) if singles},
        peak_memory_bytes=None if candidate.needs.server else memory.peak_bytes,
        input_tokens=scale_to_500("input_tokens"),
        output_tokens=scale_to_500("output_tokens"),
        cost=scale_to_500("cost"),
        fit_s=fit_s,
        facts=facts,
    )


def _time_batch(
    fitted: FittedModel, examples: Sequence[Example], *, calls_server: bool
) -> tuple[Timer, list[Prediction]]:
    """Return the timer and predictions for `examples`. It is repeated once if the model had to lower its batch size.

    `calls_server` is passed to `Timer`, which then waits to measure CPU load. Latencies do not need that.
    """
    for _ in range(2):
        with Timer(fitted.candidate.device, calls_server=calls_server) as timer:
            predictions = list(predict_samples(fitted.model, examples, fitted.candidate.context.brief).values())
        if any(prediction.cached for prediction in predictions):
            raise BenchError("the model used a cache although `context.allow_cache` is False, so it cannot be timed")
        if not timer.ran_out_of_memory:
            break
    return timer, predictions


def cycle_examples(examples: Sequence[Example], count: int, image_directory: Path) -> list[Example]:
    """Return `count` examples, repeating `examples` as needed.

    A repeat gets copies of the images in `image_directory`, so that a model cannot encode each image only once.
    """
    cycled = list(examples[:count])
    image_indices = {example.image: index for index, example in enumerate(examples)}
    for index in range(len(examples), count):
        cycle, offset = divmod(index, len(examples))
        example = examples[offset]
        image = example.image
        if image:
            image = shutil.copyfile(image, image_directory / f"{cycle}-{image_indices[image]}{image.suffix}")
        cycled.append(replace(example, id=f"{example.id} (cycle {cycle})", image=image))
    return cycled
