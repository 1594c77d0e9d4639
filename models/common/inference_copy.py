"""Copies of frozen modules for inference, and their quantisation. The original module can still be saved."""

import copy

from torch import nn

from bench.contracts import Runtime

from .cpu_linear import CpuLinear, optimize_linear_layers


def copy_structure[M: nn.Module](module: M) -> M:
    """Return a copy of `module` that shares its parameters and buffers, so that its submodules can be replaced."""
    return copy.deepcopy(module, {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())})


def quantize_encoder(encoder: nn.Module, runtime: Runtime) -> None:
    """Replace the linear layers of the frozen `encoder` by int8 layers, if that is the precision of `runtime`.

    Other precisions keep `nn.Linear`: on batches of about 1,000 tokens, it is faster than a float32 `PackedLinear`.
    """
    if runtime.precision == "int8":
        optimize_linear_layers(encoder, runtime)


def clear_parameter_counts(module_copy: nn.Module) -> None:
    """Exclude the replaced layers of `module_copy` from a run's parameter count, which includes their originals."""
    for layer in module_copy.modules():
        if isinstance(layer, CpuLinear):
            layer.parameter_count = 0
