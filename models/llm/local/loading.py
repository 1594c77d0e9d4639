"""Loads a language model, after checking that it fits in memory."""

from typing import Any

import psutil
import torch
import transformers

from bench.contracts import Runtime
from bench.errors import BenchError, require_extra
from bench.system.model_cache import release_model

from ...common import checkpoints
from ...common.batching import is_out_of_memory
from ...common.precision import get_torch_dtype

MEMORY_ADVICE = (
    'Set quantization = "4bit", set device_map = "auto" to shard it across devices, or use a smaller checkpoint.'
)
QUANTIZED_BYTES_PER_PARAMETER = {"4bit": 0.55, "8bit": 1.05}


def require_bitsandbytes(quantization: str | None) -> None:
    """Raise `BenchError` if `quantization` is set and bitsandbytes is not installed."""
    if quantization:
        require_extra("bitsandbytes", "quantization", "`quantization`")


def load_model(
    checkpoint: str, runtime: Runtime, *, vision: bool, quantization: str | None = None, device_map: str | None = None
) -> Any:
    """Return the frozen model of `checkpoint`, in evaluation mode and in the precision of `runtime`.

    `vision` selects an image-text-to-text model instead of a causal language model. `device_map` overrides the device
    of `runtime`. `quantization` is "4bit", "8bit" or None.
    """
    auto_class: Any = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
    options: dict[str, Any] = {"dtype": get_torch_dtype(runtime), "device_map": device_map or runtime.device}
    require_bitsandbytes(quantization)
    release_model()  # two language models may not fit in memory
    if quantization:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=quantization == "4bit",
            load_in_8bit=quantization == "8bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=get_torch_dtype(runtime),
        )
    config = checkpoints.load_model_config(checkpoint)
    if not (device_map or hasattr(config, "quantization_config")):
        # Without this check, the out-of-memory killer would terminate the process with no message.
        bytes_per_parameter = QUANTIZED_BYTES_PER_PARAMETER.get(str(quantization), get_torch_dtype(runtime).itemsize)
        required_bytes = _count_parameters(auto_class, checkpoint) * bytes_per_parameter
        if required_bytes > (free_bytes := get_free_bytes(runtime.device)):
            raise BenchError(
                f"{checkpoint} requires {required_bytes / 1e9:.1f} GB in {quantization or runtime.dtype_name}, but"
                f" {runtime.device} has {free_bytes / 1e9:.1f} GB free. {MEMORY_ADVICE}"
            )
    try:
        return checkpoints.load_pretrained(auto_class, checkpoint, **options).eval().requires_grad_(False)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise BenchError(f"{checkpoint} does not fit in the memory of {runtime.device}. {MEMORY_ADVICE}") from None


def get_free_bytes(device: str) -> int:
    """Return the memory available on `device`, including CUDA memory that torch has reserved but not allocated."""
    if not device.startswith("cuda"):
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _count_parameters(auto_class: Any, checkpoint: str) -> int:
    try:
        with torch.device("meta"):
            return int(
                auto_class.from_config(
                    checkpoints.load_pretrained(transformers.AutoConfig, checkpoint)
                ).num_parameters()
            )
    except ValueError:
        raise BenchError(
            f"`checkpoint` must be a causal language model or an image-text-to-text model, and {checkpoint} is neither"
        ) from None
