"""Float32 convolutions with frozen weights on a CPU: pre-packed by oneDNN, or computed by Winograd's algorithm.

Winograd's algorithm: Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", arXiv:1509.09308.
"""

import math

import torch
from torch import Tensor, nn

# F(4x4, 3x3) computes a tile of 4x4 outputs from 6x6 inputs with 36 multiplications, instead of 144.
OUTPUT_TILE_SIDE = 4
INPUT_TILE_SIDE = 6
# The one-dimensional transforms, for the interpolation points 0, 1, -1, 2, -2 and infinity.
INPUT_TRANSFORM = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
WEIGHT_TRANSFORM = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
OUTPUT_TRANSFORM = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
# The output transform adds this element of a tile to every output with a coefficient of 1.
BIAS_ELEMENT_INDEX = INPUT_TILE_SIDE + 1
# With fewer channels, the transforms cost more than they save.
MIN_WINOGRAD_CHANNELS = 128
# With fewer tiles in a batch, reading the transformed weights, which are 4 times as large, costs more than it saves.
MIN_WINOGRAD_TILES = 16


class PackedConvolution:
    """A convolution with the geometry of `layer` and the given `weight` and `bias`, followed by a ReLU if `relu`."""

    def __init__(self, layer: nn.Conv2d, weight: Tensor, bias: Tensor, *, relu: bool) -> None:
        self.geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self.bias = bias
        self.relu = relu
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.weights_by_input_shape: dict[torch.Size, Tensor] = {}
        self.weights_by_layout: dict[bytes, Tensor] = {}

    def __call__(self, features: Tensor) -> Tensor:
        """Return the output for `features`. Both are [images, channels, height, width] in channels-last layout."""
        output: Tensor = torch.ops.mkldnn._convolution_pointwise(
            features,
            self._get_packed_weight(features.shape),
            self.bias,
            *self.geometry,
            "relu" if self.relu else "none",
            [],
            "",
        )
        return output

    def accumulate_output(self, features: Tensor, residual: Tensor) -> Tensor:
        """Add the convolution of `features` to `residual` in place, apply any ReLU to the sum, and return it."""
        weight = self._get_packed_weight(features.shape)
        activation = "relu" if self.relu else None
        output: Tensor = torch.ops.mkldnn._convolution_pointwise_.binary(
            residual, features, weight, self.bias, *self.geometry, "add", 1.0, activation, [], None
        )
        return output

    def _get_packed_weight(self, input_shape: torch.Size) -> Tensor:
        """Return the weight in the layout of oneDNN's kernel for `input_shape`. Each layout is stored once.

        With any other packed layout, every call would convert the weight, which takes longer than the convolution.
        """
        if input_shape not in self.weights_by_input_shape:
            packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.geometry, input_shape)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self.weights_by_input_shape[input_shape] = self.weights_by_layout.setdefault(layout, packed)
        return self.weights_by_input_shape[input_shape]


class WinogradConvolution(PackedConvolution):
    """A 3×3 convolution with a stride and a padding of 1. Its relative rounding error is about 3e-6."""

    def __init__(self, layer: nn.Conv2d, weight: Tensor, bias: Tensor, *, relu: bool) -> None:
        super().__init__(layer, weight, bias, relu=relu)
        self.input_transform = _build_tile_transform(INPUT_TRANSFORM)
        self.output_transform = _build_tile_transform(OUTPUT_TRANSFORM)
        transformed_weight = _build_tile_transform(WEIGHT_TRANSFORM) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
        self.transformed_weight = transformed_weight.view(-1, layer.in_channels, layer.out_channels)

    def __call__(self, features: Tensor) -> Tensor:
        image_count, channel_count, height, width = features.shape
        side = OUTPUT_TILE_SIDE
        row_count, column_count = math.ceil(height / side), math.ceil(width / side)
        if image_count * row_count * column_count < MIN_WINOGRAD_TILES:
            return super().__call__(features)
        padding = 0, 0, 1, side * column_count + 1 - width, 1, side * row_count + 1 - height
        padded = nn.functional.pad(features.permute(0, 2, 3, 1), padding)
        tiles = padded.unfold(1, INPUT_TILE_SIDE, side).unfold(2, INPUT_TILE_SIDE, side).permute(4, 5, 0, 1, 2, 3)
        transformed = self.input_transform @ tiles.reshape(INPUT_TILE_SIDE**2, -1)  # [36, tiles x channels]
        products = transformed.view(len(transformed), -1, channel_count) @ self.transformed_weight
        products[BIAS_ELEMENT_INDEX] += self.bias
        output = (self.output_transform @ products.flatten(1)).view(
            side, side, image_count, row_count, column_count, -1
        )
        output = output.permute(2, 3, 0, 4, 1, 5).reshape(image_count, side * row_count, side * column_count, -1)
        output = output[:, :height, :width].contiguous().permute(0, 3, 1, 2)
        return output.relu_() if self.relu else output


def create_convolution(layer: nn.Conv2d, weight: Tensor, bias: Tensor, *, relu: bool) -> PackedConvolution:
    """Return the fastest implementation of `PackedConvolution(layer, weight, bias, relu=relu)`."""
    geometry = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    uses_winograd = geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.in_channels >= MIN_WINOGRAD_CHANNELS
    return (WinogradConvolution if uses_winograd else PackedConvolution)(layer, weight, bias, relu=relu)


def _build_tile_transform(rows: tuple[tuple[float, ...], ...]) -> Tensor:
    """Return the matrix that applies the one-dimensional transform `rows` to both axes of a flattened tile."""
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)
