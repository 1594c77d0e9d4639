"""LXMERT: Tan and Bansal, EMNLP 2019, github.com/airsplay/lxmert. Its use for sentiment is a reconstruction."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample
from bench.errors import BenchError
from bench.spans import mark_aspect

from ..common import checkpoints
from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from .network import ClassificationNetwork, SampleBatch
from .padding import pad_rows
from .settings import LxmertSettings
from .text import EncoderTokenizer, TokenizedText

GRID_SIZE = 6
REGION_WIDTH = 2048
BERT_CONFIG_KEYS = ("vocab_size", "hidden_size", "num_attention_heads", "intermediate_size", "max_position_embeddings")
GRID_BOXES = [
    [x / GRID_SIZE, y / GRID_SIZE, (x + 1) / GRID_SIZE, (y + 1) / GRID_SIZE]
    for y in range(GRID_SIZE)
    for x in range(GRID_SIZE)
]


class Lxmert(ClassificationNetwork[LxmertSettings, TokenizedText]):
    def __init__(self, settings: LxmertSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.backbone = (
            None if settings.regions else Backbone(settings.backbone, (GRID_SIZE, GRID_SIZE)).requires_grad_(False)
        )
        self.model = _load_model(settings.checkpoint, self.backbone.width if self.backbone else REGION_WIDTH)
        width = self.model.config.hidden_size
        self.head = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.LayerNorm(2 * width),
            FullPrecisionLinear(2 * width, len(self.labels)),
        )

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedText]:
        return [self.tokenizer.tokenize_sentences(sample.text, sample.aspect) for sample in map(mark_aspect, samples)]

    def compute_logits(self, batch: SampleBatch[TokenizedText]) -> Tensor:
        device = self.device
        token_ids, mask = pad_rows([text.token_ids for text in batch.texts], device)
        if self.backbone:
            features = batch.encode_images(self.backbone)
            boxes = torch.tensor(GRID_BOXES).expand(len(token_ids), -1, -1)
            region_mask = None
        else:
            regions = [self._load_regions(sample.image) for sample in batch.samples]
            features, boxes = (
                nn.utils.rnn.pad_sequence(list(column), batch_first=True) for column in zip(*regions, strict=True)
            )
            region_mask = pad_rows([range(len(sample_features)) for sample_features, _ in regions], device).mask
        output = self.model(token_ids, features.to(device), boxes.to(device), mask, visual_attention_mask=region_mask)
        logits: Tensor = self.head(output.pooled_output)
        return logits

    def _load_regions(self, image: Path | None) -> tuple[Tensor, Tensor]:
        """Return the features and boxes of the regions of `image`. A missing image has one region of zeros."""
        if not (image and self.settings.regions):
            return torch.zeros(1, REGION_WIDTH), torch.tensor([[0.0, 0.0, 1.0, 1.0]])
        with np.load(path := self.settings.regions / f"{image.stem}.npz") as file:
            features, boxes = (torch.tensor(file.get(key, []), dtype=torch.float32) for key in ("features", "boxes"))
        if features.shape[1:] != (REGION_WIDTH,) or boxes.shape != (len(features), 4) or boxes.max() > 1.01:
            raise BenchError(f"{path} must have `features` [n, {REGION_WIDTH}], and `boxes` [n, 4] scaled to [0, 1]")
        return features, boxes


def _load_model(checkpoint: str, feature_width: int) -> Any:
    pretrained = checkpoints.load_pretrained(transformers.AutoModel, checkpoint, dtype=torch.float32)
    config = pretrained.config
    if config.model_type == "lxmert":
        if config.visual_feat_dim != feature_width:
            raise BenchError(
                f"`checkpoint` {checkpoint} expects image features of width {config.visual_feat_dim}, not"
                f" {feature_width}. Use a `backbone` of that width."
            )
        return pretrained
    if config.model_type != "bert":
        raise BenchError(
            f"`checkpoint` {checkpoint} has model type {config.model_type!r}. Use an LXMERT or BERT checkpoint."
        )
    sizes: dict[str, Any] = {key: getattr(config, key) for key in BERT_CONFIG_KEYS}
    sizes |= {"l_layers": min(9, config.num_hidden_layers)}
    model = transformers.LxmertModel(transformers.LxmertConfig(**sizes, visual_feat_dim=feature_width))
    model.load_state_dict(pretrained.state_dict(), strict=False)  # the embeddings and text layers have BERT's keys
    return model
