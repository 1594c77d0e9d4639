"""Qwen2.5-VL (arXiv:2502.13923) and Qwen3-VL: M-RoPE positions, and Qwen3-VL's DeepStack features."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..attention_plan import AttentionPlan
from ..image_features import ImageFeatures
from .base import Architecture
from .qwen_vision import optimize_vision_encoder

POSITION_AXIS_COUNT = 3
"""Time, height and width. A text token has the same position on each axis."""


class QwenVlArchitecture(Architecture):
    def optimize_vision_encoder(self) -> None:
        optimize_vision_encoder(self.model.base_model.visual)

    def encode_images(self, image_inputs: Mapping[str, Tensor]) -> list[ImageFeatures]:
        output = self.model.get_image_features(**image_inputs, return_dict=True)
        merge_size = self.model.config.vision_config.spatial_merge_size
        return [
            ImageFeatures(
                output.pooler_output[index],
                positions=self.model.base_model.get_vision_position_ids(0, grid, spatial_merge_size=merge_size),
                layer_embeddings=[features[index] for features in output.get("deepstack_features", ())],
            )
            for index, grid in enumerate(image_inputs["image_grid_thw"].cpu())
        ]

    def build_decoder_inputs(self, plan: AttentionPlan, embeddings: Tensor) -> dict[str, Any]:
        position_ids = plan.position_ids.repeat(POSITION_AXIS_COUNT, 1)
        for image in plan.images:
            if (positions := image.features.positions) is not None:
                position_ids[:, image.start : image.end] = plan.position_ids[image.start] + positions
        inputs = {"inputs_embeds": embeddings[None], "position_ids": position_ids[:, None].to(embeddings.device)}
        return inputs | _build_deepstack_inputs(plan, embeddings)


def _build_deepstack_inputs(plan: AttentionPlan, embeddings: Tensor) -> dict[str, Any]:
    """Return the decoder's arguments that add the `layer_embeddings` of `plan.images` to its first layers' outputs."""
    if not (plan.images and (layer_count := len(plan.images[0].features.layer_embeddings))):
        return {}
    additions = embeddings.new_zeros(layer_count, *embeddings.shape)
    for image in plan.images:
        additions[:, image.start : image.end] = torch.stack(list(image.features.layer_embeddings))
    # The decoder indexes its [1, tokens, hidden size] states with `visual_pos_masks`. A boolean mask would synchronise
    # the device in each layer, so this selects the whole row by its index, and adds zeros to the text tokens.
    row_index = torch.zeros(1, dtype=torch.long, device=embeddings.device)
    return {"visual_pos_masks": row_index, "deepstack_visual_embeds": list(additions)}
