"""msap-plus: one linear head on frozen text and image encoders, corrected for an estimated class prior."""

from collections.abc import Sequence
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample
from bench.scoring.class_prior import DEFAULT_SHRINKAGE, estimate_prior

from ..common.inference_copy import quantize_encoder
from ..common.precision import cast_frozen_layers, create_autocast
from ..vision.dual_encoder import DualEncoder
from .entailment import EntailmentEncoder
from .linear_head import LinearHeadClassifier, LinearParameters, extract_linear_parameters, require_two_labels
from .network import SampleBatch
from .settings import PlusSettings
from .text import TokenizedText

MIN_RELIABLE_ROWS_PER_LABEL = 24
# The text features and the image features are each scaled to a root-mean-square norm of 1, and the image's
# similarities to the labels are scaled to this norm.
LABEL_SIMILARITY_WEIGHT = 0.4
LABEL_SYNONYMS: dict[str, tuple[str, ...]] = {
    "negative": ("bad", "terrible", "awful", "sad", "horrible", "angry", "disappointing", "wrong"),
    "neutral": ("okay", "fine", "normal", "mentioned", "here", "unknown", "mixed", "indifferent"),
    "positive": ("good", "great", "amazing", "happy", "awesome", "wonderful", "beautiful", "fun"),
}


class Head(nn.Module):
    """The only fitted module. Its class name is the name of the weights file.

    NaN features, such as those of a missing image, are imputed with the mean.
    """

    def __init__(self, width: int, label_count: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.weight = nn.Buffer(torch.zeros(label_count, width))
        self.bias = nn.Buffer(torch.zeros(label_count))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return (features - self.mean).nan_to_num() @ self.weight.T + self.bias


def compute_shrinkage(rows_per_label: float) -> float:
    """Return the weight of the uniform distribution in EM, for a head that is fitted on `rows_per_label` rows.

    With few rows the head is nearly uninformative, and EM would give almost every sample the same label.
    """
    return DEFAULT_SHRINKAGE * max(1.0, MIN_RELIABLE_ROWS_PER_LABEL / rows_per_label) ** 2


class Plus(LinearHeadClassifier[PlusSettings, TokenizedText]):
    head_fields = frozenset({"c", "unlabelled", "class_prior", "tagger", "hypothesis"})

    def __init__(self, settings: PlusSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.text, self.backbone = self.load_shared_encoders(self._load_encoders)
        self.head = Head(self.text.width + (self.backbone.width if self.backbone else 0), len(self.labels))
        self.to(context.runtime.device).eval()

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedText]:
        return [self.text.tokenize_sample(sample) for sample in samples]

    def fit(self, train: Sequence[Example], dev: Sequence[Example]) -> dict[str, Any]:
        """Fit `head` on both `train` and `dev`, and return the estimated class prior as a fact."""
        require_two_labels([*train, *dev])
        examples, labelled_features = self.build_feature_table([*train, *dev])
        unlabelled = self.context.unlabelled
        unlabelled_features = [self.build_feature_table(unlabelled).features] if unlabelled else []
        features = torch.cat([labelled_features, *unlabelled_features])
        labelled_count, text_width = len(examples), self.text.width

        mean = features.nanmean(0).nan_to_num()
        centred = (features - mean).nan_to_num()
        text_scale = features[:, :text_width].std(0).clamp(min=1e-6) * text_width**0.5
        image_basis = torch.zeros(0, 0)
        if self.backbone:
            image_basis = self._build_image_basis(self.backbone, centred[:labelled_count, text_width:])
        inputs = torch.cat([centred[:, :text_width] / text_scale, centred[:, text_width:] @ image_basis], 1)
        weight, bias = self._fit_regression(inputs[:labelled_count], self.get_label_indices(examples))

        prior = torch.ones_like(bias) / len(bias)
        if unlabelled:
            unlabelled_logits = inputs[labelled_count:] @ weight.T + bias
            shrinkage = compute_shrinkage(labelled_count / len(self.labels))
            prior = torch.tensor(estimate_prior(unlabelled_logits.double().numpy(), shrinkage)).float()
        weight = torch.cat([weight[:, :text_width] / text_scale, weight[:, text_width:] @ image_basis.T], 1)
        self.head.load_state_dict({"mean": mean, "weight": weight, "bias": bias + prior.log()})
        return {"prior": {label: round(value, 4) for label, value in zip(self.labels, prior.tolist(), strict=True)}}

    def extract_features(self, batch: SampleBatch[TokenizedText]) -> Tensor:
        features = self.feature_cache.encode_texts(batch.texts, self.text).to(self.device)
        if self.backbone:
            image_features = features.new_full((len(features), self.backbone.width), torch.nan)
            if indices := [index for index, sample in enumerate(batch.samples) if sample.image]:
                image_features[indices] = batch.select_rows(indices).encode_images(self.backbone)[:, 0]
            features = torch.cat([features, image_features], 1)
        return features

    def _load_encoders(self) -> tuple[EntailmentEncoder, DualEncoder | None]:
        settings, brief, runtime = self.settings, self.context.brief, self.context.runtime
        text = EntailmentEncoder(settings, brief)
        backbone = DualEncoder(settings.backbone, settings.image_size) if brief.images == "pictures" else None
        for encoder in filter(None, (text, backbone)):
            cast_frozen_layers(encoder.to(runtime.device).eval().requires_grad_(False), runtime)
        quantize_encoder(text, runtime)
        if backbone:
            backbone.quantize_transformer(runtime)
        return text, backbone

    def _fit_regression(self, features: Tensor, targets: Sequence[int]) -> LinearParameters:
        regression = LogisticRegression(alpha=1 / self.settings.c, class_weight="balanced", max_iter=2000)
        return extract_linear_parameters(regression.fit(features.double().numpy(), targets), len(self.labels))

    def _build_image_basis(self, backbone: DualEncoder, centred: Tensor) -> Tensor:
        """Return a [width, width + labels] projection of an image embedding to itself and its label similarities.

        The scale of each of the two blocks is set from `centred`, the mean-centred training embeddings.
        """
        label_words = [self.context.brief.label_words[label] for label in self.labels]
        word_groups = [(word, *LABEL_SYNONYMS.get(word, ())) for word in label_words]
        captions = tuple(f"a {word} picture" for group in word_groups for word in group)
        caption_embeddings = self.get_feature_store().caption_embeddings
        if (key := (self.encoder_key, captions)) not in caption_embeddings:
            with create_autocast(self.context.runtime):
                caption_embeddings[key] = backbone.embed_texts(captions).cpu()
        embeddings = caption_embeddings[key]
        label_embeddings = torch.stack([group.mean(0) for group in embeddings.split([*map(len, word_groups)])])

        def scale_block(block: Tensor, target_norm: float) -> Tensor:
            # The clamp handles identical images, which have no variance.
            norm = (centred @ block).square().sum(1).mean().sqrt().clamp(min=1e-3)
            return target_norm * block / norm

        identity_block = scale_block(torch.eye(backbone.width), 1.0)
        similarity_block = scale_block((label_embeddings - label_embeddings.mean(0)).T, LABEL_SIMILARITY_WEIGHT)
        return torch.cat([identity_block, similarity_block], 1)
