"""Prepares a frozen language model for inference, once for the consecutive runs that use it."""

from typing import Any

from bench.contracts import Runtime
from bench.errors import BenchError
from bench.system import hub
from bench.system.model_cache import get_shared_model

from ...common.cpu_linear import optimize_linear_layers
from .architectures import supports_shared_prefix
from .loading import load_model
from .settings import LocalSettings


def get_inference_model(settings: LocalSettings, runtime: Runtime, *, vision: bool) -> Any:
    """Return the optimised model of `settings.checkpoint` on `runtime`. `vision` is passed to `load_model`."""
    checkpoint = settings.checkpoint

    def load_optimized_model() -> Any:
        model = load_model(
            checkpoint, runtime, vision=vision, quantization=settings.quantization, device_map=settings.device_map
        )
        return optimize_model(model, settings, runtime)

    # The engine changes the model's attention, so the settings that select it are part of the key.
    options = vision, settings.quantization, settings.device_map, settings.fast, settings.image_splitting
    return get_shared_model(checkpoint, (hub.hash_checkpoint(checkpoint), runtime, options), load_optimized_model)


def optimize_model(model: Any, settings: LocalSettings, runtime: Runtime) -> Any:
    """Return `model` with the fastest linear layers for `runtime`. The output layer is left to the engine.

    Other architectures than those of the shared-prefix engine may read a layer's weights, so they are unchanged.
    """
    is_int8 = runtime.precision == "int8"
    # A quantised model's only plain linear layers are those of an unmerged adapter, whose weights PEFT may read.
    keeps_layers = settings.quantization or settings.device_map or getattr(model, "is_quantized", False)
    if is_int8 and keeps_layers:
        raise BenchError('precision "int8" cannot be combined with `quantization`, `device_map` or quantised weights')
    if is_int8 and not supports_shared_prefix(model):
        raise BenchError(
            f'precision "int8" does not support the architecture of {settings.checkpoint}'
            f' ({model.config.model_type}). Use "float32" or "bfloat16".'
        )
    if is_int8 or (uses_shared_prefix(model, settings) and not keeps_layers):
        optimize_linear_layers(model.base_model, runtime)
    return model


def uses_shared_prefix(model: Any, settings: LocalSettings) -> bool:
    """Return whether `model` runs on the shared-prefix engine with `settings`."""
    # With image splitting, the tile count depends on the image's shape, and only the processor can batch that.
    return settings.fast and supports_shared_prefix(model) and not settings.image_splitting
