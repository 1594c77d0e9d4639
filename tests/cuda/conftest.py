"""Tests on a CUDA device. They are skipped without one, unless BENCH_TEST_DEVICE=cpu rehearses them on the CPU."""

import gc
import os
from pathlib import Path

import pytest

DEVICE = os.environ.get("BENCH_TEST_DEVICE", "cuda")


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.cuda)


@pytest.fixture(autouse=True)
def device(isolate_environment, monkeypatch):
    """The device under test, with the kernels that a run selects."""
    import torch

    from bench.system.kernels import use_reproducible_kernels

    if DEVICE != "cpu" and not torch.cuda.is_available():
        pytest.skip("no CUDA device is available")
    monkeypatch.setenv("BENCH_CACHE", str(Path("cache").absolute()))  # no test reuses another's pre-trained weights
    with use_reproducible_kernels(DEVICE):
        yield DEVICE


@pytest.fixture
def limit_memory(device):
    """A function that calls `workload`, and then limits torch to `fraction` of the extra memory that it needed."""
    import torch

    if device == "cpu":
        pytest.skip("only CUDA's allocator has a memory limit")

    def release_memory():
        gc.collect()
        torch.cuda.empty_cache()

    def set_limit(workload, fraction):
        release_memory()
        torch.cuda.reset_peak_memory_stats()
        result = workload()
        release_memory()
        extra_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        limit_bytes = torch.cuda.memory_reserved() + fraction * extra_bytes
        torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
        return result

    yield set_limit
    torch.cuda.set_per_process_memory_fraction(1.0)
