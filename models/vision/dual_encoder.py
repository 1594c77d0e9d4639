"""A SigLIP or CLIP model as a backbone: one embedding for each image, in the same space as text embeddings."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ..common import checkpoints
from .backbones import Backbone
from .preprocessing import ImagePreprocessing, load_transformers_preprocessing


class DualEncoder(Backbone):
    """Encodes each image, at `image_size` pixels, as one unit vector: [views, 1, width]."""

    def __init__(self, checkpoint: str, image_size: int) -> None:
        super().__init__(checkpoint, None)
        self.checkpoint = checkpoint
        self.image_size = image_size
        self.width = getattr(self.both.config, "projection_dim", self.width)

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Return the embeddings of `texts` as unit vectors: [texts, width]."""
        # SigLIP's tokenizer class requires sentencepiece, and the model was trained on texts padded to a fixed length.
        tokenizer = checkpoints.load_pretrained(transformers.PreTrainedTokenizerFast, self.checkpoint)
        token_ids = tokenizer(
            [text.lower() for text in texts],
            return_tensors="pt",
            padding="max_length",
            max_length=self.both.config.text_config.max_position_embeddings,
            truncation=True,
            split_special_tokens=True,
        )["input_ids"]
        embeddings = self.both.get_text_features(token_ids.to(self.mean.device)).pooler_output
        return nn.functional.normalize(embeddings.float())

    def _load_model(self, checkpoint: str, head: bool) -> tuple[Any, ImagePreprocessing]:
        # `both` holds the text and vision towers. Its name is a prefix of stored state dict keys.
        self.both: Any = checkpoints.load_pretrained(transformers.AutoModel, checkpoint, dtype=torch.float32)
        if pooler := getattr(self.both.vision_model, "head", None):
            pooler.register_forward_pre_hook(_convert_to_token_major)
        return self.both.vision_model, load_transformers_preprocessing(checkpoint)

    def _compute_features(self, batch: Tensor) -> Tensor:
        embeddings = self.both.get_image_features(batch, interpolate_pos_encoding=True).pooler_output
        return nn.functional.normalize(embeddings.float())[:, None]


def _convert_to_token_major(_module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Return the input with tokens as its outermost dimension in memory, as SigLIP's pooling attention reads it.

    With any other layout, torch copies the attention weights once for each token.
    """
    return inputs[0].transpose(0, 1).contiguous().transpose(0, 1)
