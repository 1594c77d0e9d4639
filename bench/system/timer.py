"""A timer that synchronises with the device and detects what makes a time incomparable."""

import os
import time
from contextlib import suppress
from typing import Self

import psutil
lazy import torch

from bench.system.gpus import GpuTracker, get_gpu_index, is_gpu_shared

# A time is discarded if other processes use more than this share of the cores that the model uses.
TOLERATED_LOAD = 0.25
# The operating system counts CPU time in ticks of 10 ms, which is too coarse for a shorter interval.
MIN_LOAD_INTERVAL_S = 0.5
# If this environment variable is 1, CPU load does not invalidate a time.
IGNORE_LOAD_VARIABLE = "BENCH_IGNORE_CPU_LOAD"

_running_timers: list[Timer] = []


def invalidate_time(reason: str) -> None:
    """Discard the time that is being measured, if any. `reason` is a clause, such as "a request was retried".

    An adapter calls this, from any thread, if `predict` waits for something other than the model.
    """
    for timer in get_running_timers():
        timer.reported_reason = timer.reported_reason or reason


def get_running_timers() -> tuple[Timer, ...]:
    """Return the timers that are measuring. An adapter must not reuse work that was done outside them."""
    return tuple(_running_timers)


class Timer:
    """Times a `with` block. `device` is None for a model that does not use torch.

    With `calls_server`, CPU load is measured after the block, because a server on this machine causes load during it.
    """

    elapsed_s: float
    is_device_shared: bool
    """Another process used the GPU or the CPU cores, so the time is not comparable."""
    ran_out_of_memory: bool
    """A CUDA allocation failed, so the time includes retried work."""

    def __init__(self, device: str | None, *, calls_server: bool = False) -> None:
        self.device = device
        self.calls_server = calls_server
        self.reported_reason: str | None = None
        """The first reason that `invalidate_time` received during the block."""

    @property
    def invalid_reason(self) -> str | None:
        """Why `elapsed_s` is not comparable, as a clause, or None if it is."""
        if self.ran_out_of_memory:
            return "the GPU ran out of memory and a batch was retried"
        return self.reported_reason or ("another program used the CPU or GPU" if self.is_device_shared else None)

    def __enter__(self) -> Self:
        gpu_index = get_gpu_index(self.device)
        self._gpus = None if gpu_index is None else GpuTracker(gpu_index)
        self._gpu_indices = self._gpus.known_indices if self._gpus else []
        self._initially_shared_indices = set(filter(is_gpu_shared, self._gpu_indices))
        self._synchronize_device()
        self._initial_oom_count = self._count_oom_errors()
        self._initial_other_cpu_s = _get_other_processes_cpu_s()
        _running_timers.append(self)
        self._start_s = time.perf_counter()
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        _running_timers.remove(self)
        self._synchronize_device()
        self.elapsed_s = time.perf_counter() - self._start_s
        self.is_device_shared = exception_type is None and (self._is_gpu_shared() or self._is_cpu_shared())
        self.ran_out_of_memory = self._count_oom_errors() > self._initial_oom_count

    def _count_oom_errors(self) -> int:
        return sum(torch.cuda.memory_stats(index).get("num_ooms", 0) for index in self._gpu_indices)

    def _synchronize_device(self) -> None:
        for index in self._gpu_indices:
            torch.accelerator.synchronize(index)
        if not self._gpus and self.device not in (None, "cpu"):
            torch.accelerator.synchronize(self.device)

    def _is_cpu_shared(self) -> bool:
        if self.elapsed_s < MIN_LOAD_INTERVAL_S or os.environ.get(IGNORE_LOAD_VARIABLE) == "1":
            return False
        initial_other_cpu_s, interval_s = self._initial_other_cpu_s, self.elapsed_s
        if self.calls_server:
            initial_other_cpu_s, start_s = _get_other_processes_cpu_s(), time.perf_counter()
            time.sleep(MIN_LOAD_INTERVAL_S)
            interval_s = time.perf_counter() - start_s
        other_load = (_get_other_processes_cpu_s() - initial_other_cpu_s) / interval_s
        thread_count = torch.get_num_threads() if self.device == "cpu" else 1
        idle_core_count = max((os.process_cpu_count() or thread_count) - thread_count, 0)
        return other_load > idle_core_count + TOLERATED_LOAD * thread_count

    def _is_gpu_shared(self) -> bool:
        active_indices = self._gpus.list_active_indices() if self._gpus else []
        return any(index in self._initially_shared_indices or is_gpu_shared(index) for index in active_indices)


def _get_other_processes_cpu_s() -> float:
    """Return the busy time of the cores that this process may use, without its own time and its descendants'."""
    process = psutil.Process()
    core_times = psutil.cpu_times(percpu=True)
    if hasattr(process, "cpu_affinity"):  # macOS has no affinity
        allowed_cores = set(process.cpu_affinity())
        core_times = [times for index, times in enumerate(core_times) if index in allowed_cores]
    busy_s: float = sum(times.user + times.system + getattr(times, "nice", 0.0) for times in core_times)
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):  # a child may have exited
            own = member.cpu_times()
            busy_s -= own.user + own.system + own.children_user + own.children_system
    return busy_s
