import os
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pynvml
import pytest
import torch

from bench.system import timer as timer_module
from bench.system.gpus import release_gpus_for_workers
from bench.system.memory import PeakMemory
from bench.system.timer import Timer

ALLOCATION_COUNT = "allocation.all.allocated"


@pytest.fixture
def gpu(monkeypatch):
    """Mocks of torch's CUDA functions and of NVML, for three GPUs that only this process uses."""
    gpu = Mock()
    gpu.statistics = [{"num_ooms": 0, ALLOCATION_COUNT: count} for count in (0, 1, 0)]
    gpu.device_count.return_value = 3
    gpu.memory_stats.side_effect = lambda index: gpu.statistics[index]
    gpu.get_device_properties.side_effect = lambda index: SimpleNamespace(uuid=f"uuid{index}")
    gpu.nvmlDeviceGetHandleByUUID.side_effect = lambda uuid: f"handle of {uuid}"
    gpu.nvmlDeviceGetComputeRunningProcesses.return_value = ["this process"]
    for module, names in (
        (torch.accelerator, ["synchronize"]),
        (torch.cuda, ["memory_stats", "get_device_properties", "device_count", "is_initialized", "empty_cache"]),
        (torch.cuda, ["reset_peak_memory_stats", "max_memory_allocated"]),
        (pynvml, ["nvmlInit", "nvmlDeviceGetHandleByUUID", "nvmlDeviceGetComputeRunningProcesses"]),
    ):
        for name in names:
            monkeypatch.setattr(module, name, getattr(gpu, name))
    return gpu


@pytest.fixture
def other_cpu_s(monkeypatch):
    """A mock of the CPU time of other processes, with the detection of CPU load enabled."""
    monkeypatch.delenv("BENCH_IGNORE_CPU_LOAD")
    monkeypatch.setattr(timer_module, "MIN_LOAD_INTERVAL_S", 0.001)
    monkeypatch.setattr(timer_module, "_get_other_processes_cpu_s", mock := Mock(return_value=0))
    return mock


@pytest.mark.parametrize("device", ["cpu", "cuda:1", None])
@pytest.mark.parametrize(("final_cpu_s", "expected"), [(0, None), (100_000, "another program used the CPU or GPU")])
def test_timer_detects_a_shared_cpu(gpu, other_cpu_s, device, final_cpu_s, expected):
    with Timer(device) as timer:
        timer._start_s -= 10
        other_cpu_s.return_value = final_cpu_s
    assert timer.invalid_reason == expected


@pytest.mark.parametrize(("cpu_s_after_block", "expected"), [(100_000, False), (200_000, True)])
def test_timer_measures_load_after_the_block_for_a_server(other_cpu_s, cpu_s_after_block, expected):
    other_cpu_s.side_effect = [0, 100_000, cpu_s_after_block]
    with Timer(None, calls_server=True) as timer:
        timer._start_s -= 10
    assert timer.is_device_shared == expected


@pytest.mark.parametrize(("allowed_cores", "expected"), [([0], True), ([1], False), ([0, 1], False)])
def test_timer_considers_only_the_cores_in_its_affinity(monkeypatch, allowed_cores, expected):
    monkeypatch.delenv("BENCH_IGNORE_CPU_LOAD")
    core_times = [SimpleNamespace(user=0, system=0) for _ in range(2)]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: core_times)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: allowed_cores, raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: len(allowed_cores))
    with Timer(None) as timer:
        timer._start_s -= 1000
        core_times[0].user = 1000
    assert timer.is_device_shared == expected


def test_timer_synchronizes_a_gpu_at_both_ends(gpu):
    events = []
    gpu.synchronize.side_effect = events.append
    with Timer("cuda:1"):
        events.append("work")
    assert events == [1, "work", 1]


@pytest.mark.parametrize(("oom_counts", "expected"), [((0, 0), False), ((0, 1), True), ((1, 1), False)])
def test_timer_detects_a_new_out_of_memory_error(gpu, oom_counts, expected):
    gpu.statistics[1]["num_ooms"] = oom_counts[0]
    with Timer("cuda:1") as timer:
        gpu.statistics[1]["num_ooms"] = oom_counts[1]
    assert timer.ran_out_of_memory == expected


@pytest.mark.parametrize(
    ("process_counts", "expected"), [((1, 1), False), ((2, 2), True), ((2, 1), True), ((1, 2), True)]
)
def test_timer_detects_a_shared_gpu_at_either_end(gpu, process_counts, expected):
    gpu.nvmlDeviceGetComputeRunningProcesses.side_effect = [["process"] * count for count in process_counts]
    with Timer("cuda:1") as timer:
        pass
    assert timer.is_device_shared == expected


def test_timer_selects_the_gpu_by_uuid(gpu):
    """NVML's indices differ from torch's under CUDA_VISIBLE_DEVICES."""
    with Timer("cuda:1"):
        pass
    gpu.nvmlDeviceGetComputeRunningProcesses.assert_called_with("handle of GPU-uuid1")


@pytest.mark.parametrize(
    ("device", "process_count", "expected"), [("cuda:1", 2, False), ("cuda:1", 3, True), ("cuda:0", 2, True)]
)
def test_timer_ignores_the_context_of_its_waiting_parent(gpu, monkeypatch, device, process_count, expected):
    for name, value in release_gpus_for_workers().items():  # the parent has used GPU 1
        monkeypatch.setenv(name, value)
    gpu.empty_cache.assert_called_once()
    gpu.nvmlDeviceGetComputeRunningProcesses.return_value = ["process"] * process_count
    with Timer(device) as timer:
        pass
    assert timer.is_device_shared == expected


@pytest.mark.parametrize("uses_second_gpu", [False, True])
def test_contention_and_peak_memory_cover_each_gpu_that_the_block_uses(gpu, uses_second_gpu):
    gpu.nvmlDeviceGetComputeRunningProcesses.side_effect = lambda handle: ["process"] * (1 + handle.endswith("1"))
    gpu.max_memory_allocated.side_effect = [100, 20, 3].__getitem__
    with PeakMemory("cuda") as memory, Timer("cuda") as timer:
        gpu.statistics[1][ALLOCATION_COUNT] += uses_second_gpu
    assert (timer.is_device_shared, memory.peak_bytes) == ((True, 120) if uses_second_gpu else (False, 100))
    assert [call.args for call in gpu.reset_peak_memory_stats.call_args_list] == [(0,), (1,)]
    assert [call.args for call in gpu.synchronize.call_args_list] == [(0,), (1,)] * 2


@pytest.mark.parametrize(
    ("function_name", "error_code"),
    [
        ("nvmlInit", pynvml.NVML_ERROR_LIBRARY_NOT_FOUND),
        ("nvmlDeviceGetComputeRunningProcesses", pynvml.NVML_ERROR_NO_PERMISSION),
    ],
)
def test_timer_assumes_an_unshared_gpu_when_nvml_fails(gpu, function_name, error_code):
    gpu.nvmlDeviceGetComputeRunningProcesses.return_value = ["process"] * 2
    getattr(gpu, function_name).side_effect = pynvml.NVMLError(error_code)
    with Timer("cuda:1") as timer:
        pass
    assert not timer.is_device_shared
