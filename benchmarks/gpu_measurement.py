"""Shared by the rows of gpu.py: options, planning a preset, the device's peak rate, and profiles."""

import cProfile
import gc
import pstats
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import tomlkit
import torch

from bench.config.loader import load_config
from bench.contracts import Runtime
from bench.models.common.precision import get_torch_dtype
from bench.planning.planner import plan_runs
from bench.planning.run_spec import Candidate
from bench.system.timer import Timer

PROFILE_ROW_COUNT = 25


@dataclass
class BenchmarkOptions:
    preset: str
    scratch_directory: Path
    data_directory: Path | None
    """The real datasets. None selects stand-ins for the data and the checkpoints."""
    profile_directory: Path | None
    tiny: bool
    answer_token_count: int
    failed_parts: list[str] = field(default_factory=list)

    def plan_candidate(
        self, settings: Mapping[str, Any], tasks: Mapping[str, Any], precision: str = "auto"
    ) -> Candidate:
        """Return the preset with `settings` on the one task in `tasks`, as `bench run` plans it."""
        run = {"models": [self.preset], "tasks": list(tasks), "seeds": [5], "precision": precision}
        run |= {"data": str(self.data_directory)} if self.data_directory else {}
        file = self.scratch_directory / "bench.toml"
        file.write_text(tomlkit.dumps({"run": run, "tasks": tasks, "models": {self.preset: settings}}))
        return plan_runs(load_config(file))[-1].candidates[0]

    def report_failure(self, part: str, details: str) -> None:
        self.failed_parts.append(part)
        print(f"{part}: FAILED\n{details}", flush=True)

    @contextmanager
    def isolate_failure(self, part: str) -> Iterator[None]:
        """Report an exception of the block as the failure of `part`, and continue with the GPU's memory freed."""
        try:
            yield
        except Exception:
            self.report_failure(part, traceback.format_exc())
        gc.collect()
        torch.cuda.empty_cache()

    def write_profile(self, name: str, function: Callable[[], object]) -> None:
        """With `profile_directory`, call `function` under each profiler, and write the summaries to `name`.txt."""
        if not self.profile_directory:
            return
        self.profile_directory.mkdir(parents=True, exist_ok=True)
        with (self.profile_directory / f"{name}.txt").open("w") as file:
            with cProfile.Profile() as python_profile:
                function()
            statistics = pstats.Stats(python_profile, stream=file).strip_dirs()
            for key in ("tottime", "cumtime"):
                statistics.sort_stats(key).print_stats(PROFILE_ROW_COUNT)
            file.flush()
            # On a GPU only kernels are recorded: summarising every operator call would take minutes.
            has_gpu = torch.cuda.is_available()
            activity = torch.profiler.ProfilerActivity.CUDA if has_gpu else torch.profiler.ProfilerActivity.CPU
            with torch.profiler.profile(activities=[activity]) as torch_profile:
                function()
            key = "self_device_time_total" if has_gpu else "self_cpu_time_total"
            table = torch_profile.key_averages().table(key, row_limit=PROFILE_ROW_COUNT, max_name_column_width=90)
            file.write(table)


def describe_timer(timer: Timer) -> str:
    """Return a warning to append to a result if the time of `timer` is not comparable, or else the empty string."""
    return f" Warning: {timer.invalid_reason}." if timer.invalid_reason else ""


@cache
def measure_device_flops(runtime: Runtime) -> float:
    """Return the highest FLOP/s of a large matrix product on the device and in the precision of `runtime`."""
    size, product_count = (256, 1) if runtime.device == "cpu" else (8192, 10)
    matrix = torch.randn(size, size, device=runtime.device, dtype=get_torch_dtype(runtime))
    durations_s = []
    for _ in range(3):
        with Timer(runtime.device) as timer:
            for _ in range(product_count):
                torch.nn.functional.linear(matrix, matrix)
        durations_s.append(timer.elapsed_s)
    return 2 * size**3 * product_count / min(durations_s)
