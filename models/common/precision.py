"""Mixed precision for training and inference."""

import torch
from torch import nn

from bench.contracts import Runtime


def get_torch_dtype(runtime: Runtime) -> torch.dtype:
    """Return the torch dtype that `runtime.dtype_name` names."""
    torch_dtype: torch.dtype = getattr(torch, runtime.dtype_name)
    return torch_dtype


def create_autocast(runtime: Runtime) -> torch.autocast:
    """Return an autocast context for the device and precision of `runtime`. It is disabled for float32."""
    return torch.autocast(torch.device(runtime.device).type, get_torch_dtype(runtime), runtime.dtype_name != "float32")


class FullPrecisionLinear(nn.Linear):
    """A linear layer that computes in float32 under autocast.

    Label logits in bfloat16 often tie, and `argmax` would resolve each tie to the first label.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


def keep_full_precision(layer: nn.Module | None) -> None:
    """Convert `layer` to `FullPrecisionLinear` if its type is exactly `nn.Linear`."""
    if type(layer) is nn.Linear:
        layer.__class__ = FullPrecisionLinear


def cast_frozen_layers(network: nn.Module, runtime: Runtime) -> None:
    """Cast the frozen linear and convolution layers of `network` to `runtime.precision`.

    Autocast would otherwise repeat the cast on every call.
    """
    for module in network.modules():
        if type(module) in (nn.Linear, nn.Conv2d) and not any(p.requires_grad for p in module.parameters()):
            module.to(get_torch_dtype(runtime))
