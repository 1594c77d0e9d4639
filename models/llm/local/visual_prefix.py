"""LLM4SA's visual prefix: a frozen ViT's image embedding, projected to one input token of a text model."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from PIL.Image import Image
from safetensors.torch import load_file
from torch import Tensor, nn

from ...common import checkpoints
from ..prompting.conversation import PromptImage

IMAGE_DECODE_SIZE = 512


class VisualPrefix(nn.Module):
    def __init__(self, encoder_checkpoint: str, embedding_dim: int, weights_file: Path | None = None) -> None:
        """Project to `embedding_dim`. Without `weights_file`, the projector keeps its random initialisation."""
        super().__init__()
        self.processor = checkpoints.load_pretrained(transformers.AutoImageProcessor, encoder_checkpoint)
        model = checkpoints.load_pretrained(transformers.AutoModel, encoder_checkpoint, dtype=torch.float32)
        self.encoder = getattr(model, "vision_model", model).eval().requires_grad_(False)
        self.projector = nn.Linear(self.encoder.config.hidden_size, embedding_dim)
        if weights_file:
            self.projector.load_state_dict(load_file(weights_file))

    @torch.no_grad()
    def extract_features(self, images: Sequence[Image]) -> Tensor:
        """Return the class token's final hidden state for each of `images`, as [images, encoder hidden size]."""
        pixels = self.processor(images=list(images), return_tensors="pt")["pixel_values"].to(self.encoder.device)
        features: Tensor = self.encoder.eval()(pixel_values=pixels).last_hidden_state[:, 0]
        return features

    def forward(self, images: Sequence[PromptImage]) -> Tensor:
        """Return one input embedding for each of `images`, as [images, embedding_dim]."""
        embeddings: Tensor = self.projector(self.extract_features([image.load(IMAGE_DECODE_SIZE) for image in images]))
        return embeddings
