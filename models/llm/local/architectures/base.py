"""A Llama-type decoder, with a vision encoder whose output only replaces the embeddings of image tokens."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from .. import vision_attention
from ..attention_plan import AttentionPlan
from ..image_features import ImageFeatures


class Architecture:
    def __init__(self, model: Any) -> None:
        self.model = model

    def optimize_vision_encoder(self) -> None:
        """Replace operations of the model's vision encoder with faster, equivalent ones."""
        if self.model.device.type == "cpu" and vision_attention.supports_model(self.model):
            self.model.set_attn_implementation({"vision_config": vision_attention.IMPLEMENTATION_NAME})

    def encode_images(self, image_inputs: Mapping[str, Tensor]) -> list[ImageFeatures]:
        """Return the features of each image in `image_inputs`, which are the image processor's tensors."""
        output = self.model.get_image_features(**image_inputs, return_dict=True)
        return [ImageFeatures(embeddings) for embeddings in output.pooler_output]

    def build_decoder_inputs(self, plan: AttentionPlan, embeddings: Tensor) -> dict[str, Any]:
        """Return the decoder's keyword arguments for the packed [tokens, hidden size] `embeddings` of `plan`."""
        return {"inputs_embeds": embeddings[None], "position_ids": plan.position_ids[None].to(embeddings.device)}


def list_rope_parameters(text_config: Any) -> list[dict[str, Any]]:
    """Return the RoPE parameters of `text_config`: none, one set, or one set for each layer type."""
    parameters = getattr(text_config, "rope_parameters", None) or {}
    return [parameters] if "rope_type" in parameters else [rope for rope in parameters.values() if rope]
