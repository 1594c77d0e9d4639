"""The GPUs that this process uses, and the other processes on them. A GPU is identified by torch's index."""

import gc
import os
import sys

lazy import pynvml
lazy import torch

# The indices of the GPUs on which the waiting parent process holds a CUDA context, separated by commas.
PARENT_GPUS_VARIABLE = "BENCH_PARENT_GPUS"


def get_gpu_index(device: str | None) -> int | None:
    """Return the index of `device`, such as "cuda:1", or None if it is not a CUDA device."""
    return int(device.partition(":")[2] or 0) if device and device.startswith("cuda") else None


def read_allocation_counts() -> dict[int, int]:
    """Return the cumulative number of this process's allocations on each GPU that has any."""
    return {
        index: count
        for index in range(torch.cuda.device_count())
        if (count := torch.cuda.memory_stats(index).get("allocation.all.allocated", 0))
    }


class GpuTracker:
    """Finds the GPUs that a model on the GPU `index` uses from now on. With `device_map`, there are several."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._initial_counts = read_allocation_counts()
        self.known_indices = sorted({index, *self._initial_counts})
        """The GPUs that may hold a part of the model."""

    def list_active_indices(self) -> list[int]:
        """Return `index`, and each GPU on which this process has allocated memory since the tracker was created."""
        counts = read_allocation_counts()
        return sorted({self._index, *(index for index in counts if counts[index] > self._initial_counts.get(index, 0))})


def is_gpu_shared(index: int) -> bool:
    """Return whether a process other than this one and its waiting parent has a CUDA context on the GPU `index`.

    Processes are counted and not matched by id, because in a container NVML reports the host's process ids.
    """
    own_count = 1 + (str(index) in os.environ.get(PARENT_GPUS_VARIABLE, "").split(","))
    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(index).uuid}")
        return len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle)) > own_count
    except pynvml.NVMLError:  # no NVIDIA driver, as with ROCm, or no permission to list processes
        return False


def release_gpus_for_workers() -> dict[str, str]:
    """Free this process's cached GPU memory, and return the environment variables for workers that it waits for.

    A CUDA context lasts until its process exits, so the variables tell a worker not to count it as contention.
    """
    if "torch" not in sys.modules or not torch.cuda.is_initialized():
        return {}
    gc.collect()
    torch.cuda.empty_cache()
    return {PARENT_GPUS_VARIABLE: ",".join(map(str, read_allocation_counts()))}
