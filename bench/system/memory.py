"""Measures peak memory use."""

import threading
from typing import Self

import psutil
lazy import torch

from bench.system.gpus import GpuTracker, get_gpu_index

SAMPLING_INTERVAL_S = 0.02


class PeakMemory:
    """Measures a `with` block: torch's allocations on a CUDA `device`, and otherwise the process's resident memory.

    If the block uses several GPUs, as with `device_map`, their peaks are added.
    """

    def __init__(self, device: str | None) -> None:
        self._gpu_index = get_gpu_index(device)
        self._gpus: GpuTracker | None = None
        self.peak_bytes = 0
        self._stop_event = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_stopped)

    def __enter__(self) -> Self:
        if self._gpu_index is not None:
            self._gpus = GpuTracker(self._gpu_index)
            for index in self._gpus.known_indices:
                torch.cuda.reset_peak_memory_stats(index)
        else:
            self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._gpus:
            self.peak_bytes = sum(map(torch.cuda.max_memory_allocated, self._gpus.list_active_indices()))
        else:
            self._stop_event.set()
            self._sampler.join()

    def _sample_until_stopped(self) -> None:
        process = psutil.Process()
        is_stopped = False
        while not is_stopped:
            is_stopped = self._stop_event.wait(SAMPLING_INTERVAL_S)
            self.peak_bytes = max(self.peak_bytes, process.memory_info().rss)
