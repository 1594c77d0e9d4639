import os
import subprocess
import sys

import pytest
import torch
from helpers import read_records, write_config

from bench.api import Bench
from bench.system.timer import Timer

requires_idle_gpu = pytest.mark.skipif(
    "PYTEST_XDIST_WORKER" in os.environ, reason="parallel test processes share the GPU. Pass -n0."
)


@requires_idle_gpu
def test_time_stores_a_timing_after_run_in_the_same_process(device, tiny_settings, tmp_path):
    write_config({"pvlm": tiny_settings("pvlm")}, device=device, keep_weights=True)
    bench = Bench()
    bench.run()
    (record,) = read_records("pvlm")
    assert record["seconds_per_500"], record["no_time_reason"]
    bench.time(repeats=1, singles=1)
    assert len(list(tmp_path.glob("runs/*/pvlm-*.timing.json"))) == 1


def test_timer_detects_another_process_on_the_gpu(device):
    if device == "cpu":
        pytest.skip("it requires NVML")
    torch.zeros(1, device=device)
    script = f"import sys, torch; torch.zeros(1, device={device!r}); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with Timer(device) as timer:
            pass
    assert timer.is_device_shared


def test_float32_convolution_does_not_use_tf32(device):
    generator = torch.Generator().manual_seed(0)
    images, weights = (torch.randn(shape, generator=generator) for shape in ((8, 64, 32, 32), (64, 64, 3, 3)))
    actual = torch.nn.functional.conv2d(images.to(device), weights.to(device)).cpu()
    expected = torch.nn.functional.conv2d(images.double(), weights.double())
    assert (actual - expected).abs().max() < 3e-3  # about 3e-2 with TF32's 10-bit mantissa
