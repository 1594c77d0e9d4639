"""Float32 inference of timm's ResNets and NF-ResNets on a CPU.

Batch normalisation, weight standardisation and constant factors are folded into copies of the convolution weights.
Each ReLU and residual addition that follows a convolution is fused with it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from timm.layers.std_conv import ScaledStdConv2d
from timm.models import nfnet, resnet
from torch import Tensor, nn

from .cpu_convolution import PackedConvolution, create_convolution

type Layer = Callable[[Tensor], Tensor]

# The batch sizes, for images of 224x224 pixels, up to the second stage, in the third stage and after it. The early
# layers are fastest when their large activations fit in the CPU's caches. The late layers have large weights instead.
SECTION_BATCH_SIZES = 2, 8, 16
REFERENCE_PIXEL_COUNT = 224**2

# A model with a module of any other type, such as an attention or anti-aliasing layer, is not supported.
_COMMON_TYPES = {nn.Sequential, nn.Identity, nn.ReLU, nn.MaxPool2d, nn.AvgPool2d}
_RESNET_TYPES = _COMMON_TYPES | {nn.Conv2d, nn.BatchNorm2d, resnet.BasicBlock, resnet.Bottleneck}
_NF_RESNET_TYPES = _COMMON_TYPES | {ScaledStdConv2d, nfnet.NormFreeBlock, nfnet.DownsampleAvg}


@dataclass(frozen=True)
class ResidualBlock:
    """Computes `last(branch(x)) + shortcut(x)`, and overwrites its input if `shortcut` is empty."""

    branch: Sequence[Layer]
    last: PackedConvolution
    shortcut: Sequence[Layer]
    has_preactivation: bool = False
    """`branch` and a non-empty `shortcut` receive the ReLU of the input."""

    def __call__(self, features: Tensor) -> Tensor:
        activated = features.relu() if self.has_preactivation else features
        residual = _apply_layers(self.shortcut, activated) if self.shortcut else features
        return self.last.accumulate_output(_apply_layers(self.branch, activated), residual)


@dataclass(frozen=True)
class FusedResNet:
    stem: Sequence[Layer]
    stages: Sequence[Sequence[Layer]]

    def __call__(self, images: Tensor) -> Tensor:
        """Return the result of the model's `forward_features` for `images`, [images, 3, height, width]."""
        features = images.contiguous(memory_format=torch.channels_last)
        relative_size = math.prod(images.shape[2:]) / REFERENCE_PIXEL_COUNT
        sections = [self.stem, *self.stages[:2]], self.stages[2:3], self.stages[3:]
        for section, batch_size in zip(sections, SECTION_BATCH_SIZES, strict=True):
            layers = [layer for stage in section for layer in stage]
            chunks = _split_batch(features, math.ceil(batch_size / relative_size))
            features = torch.cat([_apply_layers(layers, chunk) for chunk in chunks])
        return features


@torch.no_grad()
def fuse_resnet(model: Any) -> FusedResNet | None:
    """Return the fused equivalent of `model.forward_features`, or None if the architecture is not supported."""
    model_type: type = type(model)
    if model_type is resnet.ResNet:
        stages = [model.layer1, model.layer2, model.layer3, model.layer4]
        stem = [model.conv1, model.bn1, model.act1, model.maxpool]
        if _has_only_types([*stem, *stages], _RESNET_TYPES):
            return FusedResNet(_fuse_layers(stem), [[*map(_fuse_block, stage)] for stage in stages])
    if model_type is nfnet.NormFreeNet:
        stem, output_layers = [model.stem], [model.final_conv, model.final_act]
        if _has_only_types([*stem, model.stages, *output_layers], _NF_RESNET_TYPES):
            fused_stages = ([*map(_fuse_norm_free_block, stage)] for stage in model.stages)
            return FusedResNet(_fuse_layers(stem), [*fused_stages, _fuse_layers(output_layers)])
    return None


def _fuse_block(block: Any) -> ResidualBlock:
    if isinstance(block, resnet.Bottleneck):
        branch = [block.conv1, block.bn1, block.act1, block.conv2, block.bn2, block.act2, block.aa]
        last = _fuse_convolution(block.conv3, block.bn3, relu=True)
    else:
        branch = [block.conv1, block.bn1, block.act1, block.aa]
        last = _fuse_convolution(block.conv2, block.bn2, relu=True)
    return ResidualBlock(_fuse_layers(branch), last, _fuse_layers([block.downsample]))


def _fuse_norm_free_block(block: Any) -> ResidualBlock:
    branch: list[Layer] = [
        _fuse_convolution(block.conv1, relu=True, input_scale=block.beta),
        *_fuse_layers([block.conv2, block.act2b, block.conv2b, block.act3]),
    ]
    output_scale = block.alpha * (1.0 if block.skipinit_gain is None else block.skipinit_gain.item())
    last = _fuse_convolution(block.conv3, relu=False, output_scale=output_scale)
    shortcut = []
    if downsample := block.downsample:
        shortcut = [downsample.pool, _fuse_convolution(downsample.conv, relu=False, input_scale=block.beta)]
    return ResidualBlock(branch, last, shortcut, has_preactivation=True)


def _fuse_layers(modules: Sequence[nn.Module | None]) -> list[Layer]:
    """Return the equivalent of applying `modules` in order. Each convolution absorbs a following norm and ReLU."""
    pending: list[Any] = [
        leaf
        for module in modules
        if module is not None
        for leaf in module.modules()
        if not isinstance(leaf, nn.Sequential | nn.Identity)
    ]

    def pop_instance(module_type: type[nn.Module]) -> Any:
        return pending.pop(0) if pending and isinstance(pending[0], module_type) else None

    layers: list[Layer] = []
    while pending:
        if convolution := pop_instance(nn.Conv2d):
            norm = pop_instance(nn.BatchNorm2d)
            layers.append(_fuse_convolution(convolution, norm, relu=bool(pop_instance(nn.ReLU))))
        else:
            layers.append(pending.pop(0))
    return layers


def _fuse_convolution(
    layer: Any, norm: Any = None, *, relu: bool, input_scale: float = 1.0, output_scale: float = 1.0
) -> PackedConvolution:
    """Return a convolution that computes `output_scale * norm(layer(input_scale * x))`, and then a ReLU if `relu`."""
    weight = layer.weight
    bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias
    if isinstance(layer, ScaledStdConv2d):
        variance, mean = torch.var_mean(weight, (1, 2, 3), correction=0, keepdim=True)
        weight = (weight - mean) * ((variance + layer.eps).rsqrt() * layer.gain * layer.scale)
    if norm is not None:
        weight, bias = nn.utils.fuse_conv_bn_weights(
            weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
    return create_convolution(layer, weight * (input_scale * output_scale), bias * output_scale, relu=relu)


def _has_only_types(modules: Sequence[nn.Module], allowed_types: set[Any]) -> bool:
    return all(type(descendant) in allowed_types for module in modules for descendant in module.modules())


def _split_batch(features: Tensor, max_size: int) -> Sequence[Tensor]:
    """Split `features` into chunks of at most `max_size` images.

    Their sizes are powers of 2, because each new size costs a packing of the weights and a set of oneDNN kernels.
    """
    sizes: list[int] = []
    while remaining_count := len(features) - sum(sizes):
        sizes.append(2 ** (min(remaining_count, max_size).bit_length() - 1))
    return torch.split(features, sizes)


def _apply_layers(layers: Sequence[Layer], features: Tensor) -> Tensor:
    for layer in layers:
        features = layer(features)
    return features
