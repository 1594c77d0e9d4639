"""The architectures that the shared-prefix engine supports. Each module holds one family's differences from Llama."""

from typing import Any

from .base import Architecture, list_rope_parameters
from .gemma3 import Gemma3Architecture
from .qwen_vl import QwenVlArchitecture

# Decoders with causal attention, with or without a sliding window, whose logits are a linear map of the final states.
DECODER_TYPES = {"llama", "mistral", "ministral", "phi3", "qwen2", "qwen3", "gemma3_text"}
# Vision models that only insert image embeddings into one of `DECODER_TYPES`.
EMBEDDING_VISION_TYPES = {"llava", "idefics3", "smolvlm"}
ARCHITECTURES: dict[str, type[Architecture]] = {
    "gemma3": Gemma3Architecture,
    "qwen2_5_vl": QwenVlArchitecture,
    "qwen3_vl": QwenVlArchitecture,
}


def create_architecture(model: Any) -> Architecture:
    """Return the `Architecture` for the type of `model`."""
    return ARCHITECTURES.get(model.config.model_type, Architecture)(model)


def supports_shared_prefix(model: Any) -> bool:
    """Return whether `SharedPrefixEngine` supports the architecture and the devices of `model`."""
    model_type = model.config.model_type
    text_config = model.config.get_text_config()
    decoder_type = text_config.model_type if model_type in EMBEDDING_VISION_TYPES else model_type
    devices = {parameter.device for parameter in model.parameters()}
    return (
        (model_type in ARCHITECTURES or decoder_type in DECODER_TYPES)
        and not getattr(text_config, "final_logit_softcapping", None)
        and not getattr(text_config, "use_bidirectional_attention", False)
        # These RoPE types depend on the sequence length of the batch.
        and not any(rope["rope_type"] in ("dynamic", "longrope") for rope in list_rope_parameters(text_config))
        and len(devices) == 1
        and devices.pop().type in ("cpu", "cuda")
    )
