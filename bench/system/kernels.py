"""Selects CUDA kernels that compute float32 in full precision and give repeatable results."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

lazy import torch

from bench.system.gpus import get_gpu_index


@contextmanager
def use_reproducible_kernels(device: str | None) -> Iterator[None]:
    """On a CUDA `device`, disable TF32 and make cuDNN deterministic. torch's global flags are restored on exit.

    `torch.use_deterministic_algorithms` stays off: it slows down indexed writes, such as those to a KV cache.
    """
    with ExitStack() as stack:

        def set_flag(owner: object, name: str, value: object) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        if get_gpu_index(device) is not None:
            cudnn: Any = torch.backends.cudnn
            set_flag(cudnn, "deterministic", True)
            set_flag(cudnn, "benchmark", False)
            for operator in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
                if getattr(operator, "fp32_precision", None) == "tf32":
                    set_flag(operator, "fp32_precision", "ieee")
        yield
