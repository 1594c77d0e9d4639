"""Logistic regression on the embeddings of frozen encoders."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample
from bench.spans import mark_aspect

from ..common.inference_copy import clear_parameter_counts, copy_structure, quantize_encoder
from ..common.precision import FullPrecisionLinear, cast_frozen_layers
from ..vision.backbones import Backbone
from .linear_head import LinearHeadClassifier, extract_linear_parameters, require_two_labels
from .network import SampleBatch
from .padding import compute_masked_mean
from .settings import ProbeSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedText


@dataclass(frozen=True)
class TokenizedFields(TokenizedText):
    fields: list[TokenizedText]
    """The sample's text, its caption, both or neither. Each is encoded separately."""


class EmbeddingBackbone(Backbone):
    """Encodes each image as its class token, or else as the mean of its cells: [views, 1, width]."""

    def __init__(self, checkpoint: str) -> None:
        super().__init__(checkpoint, None)

    def _pool_features(self, features: Tensor) -> Tensor:
        patches = super()._pool_features(features)
        return patches[:, :1] if self.prefix_token_count else patches.mean(1, keepdim=True)


class Encoders(NamedTuple):
    text: TextEncoder | None
    backbone: Backbone | None


class Probe(LinearHeadClassifier[ProbeSettings, TokenizedFields]):
    head_fields = frozenset({"c_values"})

    def __init__(self, settings: ProbeSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.uses_text = settings.inputs != "picture"
        self.uses_caption = settings.inputs != "text" and context.brief.images == "captions"
        # The plain encoders are submodules, and so are in the weights file. Their copies compute the features.
        (self.text, self.backbone), self.quantized = self.load_shared_encoders(self._load_encoders)
        width = self.backbone.width if self.backbone else 0
        if self.text:
            self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
            width += (self.uses_text + self.uses_caption) * self.text.width
        self.head = FullPrecisionLinear(width, len(self.labels))
        self.to(context.runtime.device).eval().requires_grad_(False)

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedFields]:
        texts = []
        for sample in map(mark_aspect, samples):
            fields = [self.tokenizer.tokenize_sentences(sample.text, sample.aspect)] if self.uses_text else []
            fields += [self.tokenizer.tokenize_sentences(sample.caption or "")] if self.uses_caption else []
            token_ids = [token_id for field in fields for token_id in field.token_ids]
            texts.append(TokenizedFields(token_ids, any(field.truncated for field in fields), fields))
        return texts

    def fit(self, train: Sequence[Example], dev: Sequence[Example]) -> dict[str, Any]:
        """Fit a regression on `train` for each of `c_values`, keep the most accurate on `dev`, and return the facts."""
        require_two_labels(train)
        train_data, dev_data = (
            (table.features.numpy(), self.get_label_indices(table.samples))
            for table in (self.build_feature_table(train), self.build_feature_table(dev))
        )
        regressions = [LogisticRegression(alpha=1 / c, max_iter=2000).fit(*train_data) for c in self.settings.c_values]
        dev_scores = [round(100 * regression.score(*dev_data), 2) for regression in regressions]
        best_index = dev_scores.index(max(dev_scores))
        self.head.load_state_dict(extract_linear_parameters(regressions[best_index], len(self.labels))._asdict())
        return {"c": self.settings.c_values[best_index], "dev_scores": dev_scores}

    def extract_features(self, batch: SampleBatch[TokenizedFields]) -> Tensor:
        text_encoder, backbone = self.quantized
        features = []
        if text_encoder:
            encode = partial(_embed_fields, text_encoder)
            features.append(self.feature_cache.encode_texts(batch.texts, encode).to(self.device))
        if backbone:
            features.append(nn.functional.normalize(batch.encode_images(backbone)[:, 0]))
        return torch.cat(features, 1)

    def _list_backbones(self) -> list[Backbone]:
        return [self.quantized.backbone] if self.quantized.backbone else []

    def _load_encoders(self) -> tuple[Encoders, Encoders]:
        """Return the frozen encoders, and their copies for the precision of the run."""
        settings, runtime = self.settings, self.context.runtime
        plain = Encoders(
            TextEncoder(settings.checkpoint) if self.uses_text or self.uses_caption else None,
            EmbeddingBackbone(settings.backbone) if settings.inputs != "text" and not self.uses_caption else None,
        )
        for encoder in filter(None, plain):
            cast_frozen_layers(encoder.to(runtime.device).eval().requires_grad_(False), runtime)
        quantized = Encoders(
            plain.text and copy_structure(plain.text), plain.backbone and copy_structure(plain.backbone)
        )
        if quantized.text:
            quantize_encoder(quantized.text, runtime)
        if quantized.backbone:
            quantized.backbone.quantize_transformer(runtime)
        for encoder in filter(None, quantized):
            clear_parameter_counts(encoder)
        return plain, quantized


def _embed_fields(encoder: TextEncoder, texts: Sequence[TokenizedFields]) -> Tensor:
    """Return [texts, fields × width]: for each field of `texts`, the unit vector of its mean state."""
    columns = zip(*(text.fields for text in texts), strict=True)
    embeddings = [compute_masked_mean(*encoder.encode_texts(column)) for column in columns]
    return torch.cat([nn.functional.normalize(embedding.float()) for embedding in embeddings], 1)
