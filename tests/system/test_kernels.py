from contextlib import suppress

import pytest
import torch
from helpers import write_config

from bench.api import Bench
from bench.contracts import Prediction
from bench.system.kernels import use_reproducible_kernels


def read_flags():
    cudnn = torch.backends.cudnn
    uses_tf32 = [operator.fp32_precision == "tf32" for operator in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn)]
    return uses_tf32, cudnn.benchmark, cudnn.deterministic


@pytest.fixture
def user_flags():
    """The flags of a user who has enabled TF32 and cuDNN's autotuner."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    yield [True] * 3, True, False
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = False


def test_kernels_are_reproducible_only_within_the_block(user_flags):
    with suppress(KeyboardInterrupt), use_reproducible_kernels("cuda:1"):
        assert read_flags() == ([False] * 3, False, True)
        raise KeyboardInterrupt
    assert read_flags() == user_flags
    assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32  # these raise if inconsistent


@pytest.mark.parametrize("device", [None, "cpu", "mps"])
def test_other_devices_keep_the_flags(user_flags, device):
    with use_reproducible_kernels(device):
        assert read_flags() == user_flags


def test_commands_predict_with_reproducible_kernels(run_cli, tiny_settings, monkeypatch):
    monkeypatch.setattr("bench.system.kernels.get_gpu_index", lambda device: device and 0)
    flags = []

    def record_flag(_model, samples):
        flags.append(torch.backends.cudnn.deterministic)
        return [Prediction(sample.id, "positive") for sample in samples]

    monkeypatch.setattr("bench.models.prompt.adapter.PromptClassifier.predict", record_flag)
    write_config({"pf": tiny_settings("pf") | {"epochs": 0}}, limit=2)
    bench = Bench()
    for command in (bench.run, lambda: bench.predict(["text"], "pf"), lambda: bench.check("pf", "demo-coarse")):
        flags.clear()
        command()
        assert set(flags) == {True}
        assert not torch.backends.cudnn.deterministic
