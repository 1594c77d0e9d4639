"""Linear layers for inference on a CPU, on oneDNN's kernels: with pre-packed weights, or in int8.

In int8, each token's activations and each output channel's weights have their own scale. Both are first rotated by a
block-diagonal Hadamard matrix, as in QuaRot (Ashkboos et al., 2024). The rotation leaves their product unchanged, and
spreads the few very large activations of a transformer over many channels. It needs no calibration data.
"""

import math
from typing import Any, NamedTuple

import scipy.linalg
import torch
from torch import Tensor, nn

from bench.contracts import Runtime
from bench.errors import BenchError

ROTATION_BLOCK_SIZE = 64
# Without VNNI, a CPU adds pairs of 8-bit products in 16 bits. Weights of 7 bits cannot overflow that, so every CPU
# computes the same integers.
MAX_WEIGHT = 64
MAX_ACTIVATION = 127
ACTIVATION_ZERO_POINT = 128
# Sibling layers with these names are called with the same tensor, which is then quantised once.
SHARED_INPUT_NAMES = frozenset({"q_proj", "k_proj", "v_proj", "query", "key", "value", "gate_proj", "up_proj"})


class CpuLinear(nn.Module):
    """A frozen replacement for an `nn.Linear`. It has no parameters, so it cannot be trained, moved or saved."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features = layer.in_features
        self.out_features = layer.out_features
        self.parameter_count = sum(parameter.numel() for parameter in layer.parameters())
        self.weight = torch.empty(0, dtype=dtype)
        """Some models read the dtype or the device of this attribute."""
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)


class PackedLinear(CpuLinear):
    """Stores the weights in the kernel's layout. `nn.Linear` converts them to it on every call."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(layer, dtype)
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().to(dtype), None)

    def forward(self, input: Tensor) -> Tensor:
        rows = input.to(self.weight.dtype).reshape(-1, self.in_features)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self.packed_weight, self.bias, "none", [], "")
        return output.view(*input.shape[:-1], self.out_features)


class QuantizedRows(NamedTuple):
    values: Tensor
    """[rows, features] uint8, offset by `ACTIVATION_ZERO_POINT`."""
    max_magnitudes: Tensor
    """[rows, 1]. `MAX_ACTIVATION` stands for this value."""


class InputQuantizer:
    """Rotates and quantises the input of one or several `Int8Linear` layers."""

    def __init__(self, feature_count: int) -> None:
        block_size = math.gcd(feature_count, ROTATION_BLOCK_SIZE)
        self.rotation = torch.tensor(scipy.linalg.hadamard(block_size), dtype=torch.float32) / math.sqrt(block_size)
        self.layer_count = 0
        self._pending: list[tuple[Tensor, QuantizedRows]] = []  # an entry for each layer that has not read it yet

    def rotate_rows(self, rows: Tensor) -> Tensor:
        """Return the rotated [..., features] `rows`, as a [rows, features] matrix in float32."""
        return (rows.float().reshape(-1, len(self.rotation)) @ self.rotation).view(-1, rows.shape[-1])

    def quantize_rows(self, input: Tensor) -> QuantizedRows:
        """Return the quantised `input`. The result is reused if the other layers are called with the same tensor."""
        if not (self._pending and self._pending[-1][0] is input):
            rows = self.rotate_rows(input)
            max_magnitudes = _compute_max_magnitudes(rows)
            # Flipping the sign bit adds the zero point. A direct conversion to uint8 is five times as slow.
            values = rows.mul_(MAX_ACTIVATION / max_magnitudes).round_().to(torch.int8).view(torch.uint8)
            quantized = QuantizedRows(values.bitwise_xor_(ACTIVATION_ZERO_POINT), max_magnitudes)
            self._pending = [(input, quantized)] * self.layer_count
        return self._pending.pop()[1]


class Int8Linear(CpuLinear):
    """Multiplies in int8, and returns float32. A row's output does not depend on the other rows of its batch."""

    def __init__(self, layer: nn.Linear, quantizer: InputQuantizer) -> None:
        super().__init__(layer, torch.float32)
        self.quantizer = quantizer
        quantizer.layer_count += 1
        weight = quantizer.rotate_rows(layer.weight.detach())
        scales = _compute_max_magnitudes(weight) / MAX_WEIGHT
        self.packed_weight = torch.ops.onednn.qlinear_prepack(weight.div_(scales).round_().to(torch.int8), None)
        self.scales = scales.flatten() / MAX_ACTIVATION
        self.zero_points = torch.zeros(layer.out_features, dtype=torch.long)

    def multiply_quantized(self, values: Tensor) -> Tensor:
        """Return the product of the uint8 `values` and the weights, in units of each row's largest magnitude."""
        weights = (self.packed_weight, self.scales, self.zero_points)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            values, 1.0, ACTIVATION_ZERO_POINT, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return output

    def forward(self, input: Tensor) -> Tensor:
        rows = self.quantizer.quantize_rows(input)
        output = self.multiply_quantized(rows.values).mul_(rows.max_magnitudes)
        if self.bias is not None:
            output.add_(self.bias)
        return output.view(*input.shape[:-1], self.out_features)


def optimize_linear_layers(network: nn.Module, runtime: Runtime) -> None:
    """Replace the layers of `network` whose type is exactly `nn.Linear`, as `create_inference_linear` does.

    `network` must be frozen. It can no longer be trained, moved or saved.
    """
    for parent in list(network.modules()):
        quantizers: dict[int, InputQuantizer] = {}  # by feature count
        for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
            layer = getattr(parent, name)
            setattr(
                parent, name, create_inference_linear(layer, runtime, quantizers if name in SHARED_INPUT_NAMES else {})
            )


def create_inference_linear(
    layer: nn.Linear, runtime: Runtime, quantizers: dict[int, InputQuantizer] | None = None
) -> nn.Module:
    """Return the fastest equivalent of `layer` in the precision of `runtime`. Without oneDNN or a CPU, that is `layer`.

    Layers that are created with the same `quantizers` dictionary share the quantisation of their input.
    """
    has_kernels = runtime.device == "cpu" and torch.backends.mkldnn.is_available()
    if runtime.precision == "int8":
        if not has_kernels:
            raise BenchError('precision "int8" requires a CPU, and a build of torch with oneDNN. Use "float32".')
        quantizers = {} if quantizers is None else quantizers
        return Int8Linear(layer, quantizers.setdefault(layer.in_features, InputQuantizer(layer.in_features)))
    if has_kernels and runtime.precision == "float32":
        return PackedLinear(layer, torch.float32)
    if has_kernels and runtime.precision == "bfloat16" and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return PackedLinear(layer, torch.bfloat16)
    return layer


def count_linear_weights(network: nn.Module) -> int:
    """Return the number of weights in the linear layers of `network`. A `CpuLinear` has no torch parameters."""
    layers: list[Any] = [module for module in network.modules() if hasattr(module, "in_features")]
    return sum(layer.in_features * layer.out_features for layer in layers)


def _compute_max_magnitudes(rows: Tensor) -> Tensor:
    """Return the largest magnitude in each of `rows`, as [rows, 1]. It is positive even for a row of zeros."""
    return torch.maximum(rows.amax(1, keepdim=True), rows.amin(1, keepdim=True).neg_()).clamp_min_(1e-30)
