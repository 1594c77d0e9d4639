import pytest
import torch
from helpers import write_config

from bench.config.loader import load_config
from bench.errors import BenchError
from bench.execution.dispatch import pin_precision
from bench.planning.planner import select_runtime


@pytest.fixture(autouse=True)
def mock_gpus(isolate_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(9, 0), (8, 0), (7, 0)].__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["H100", "A100", "V100"].__getitem__)


@pytest.mark.parametrize(
    ("device", "precision", "expected"),
    [
        ("cuda:0,cuda:1", "auto", "bfloat16"),
        ("cuda:0,cuda:2", "auto", "float32"),
        ("cuda:0,cuda:2", "float16", "float16"),
    ],
)
def test_pinned_precision_suits_every_device(device, precision, expected):
    write_config(device=device, precision=precision)
    assert pin_precision(load_config(), slurm=False).run.precision == expected


def test_bfloat16_is_rejected_if_one_device_lacks_it():
    write_config(device="cuda:0,cuda:2", precision="bfloat16")
    with pytest.raises(BenchError, match=r"8\.0 or higher, and cuda:2 \(V100\)"):
        pin_precision(load_config(), slurm=False)


def test_bfloat16_is_rejected_when_a_run_is_planned_on_an_old_gpu():
    write_config(device="cuda:2", precision="bfloat16")
    with pytest.raises(BenchError, match="bfloat16 requires"):
        select_runtime(load_config())
