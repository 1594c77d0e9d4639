"""An MVAN-style network: Yang et al., doi:10.1109/TMM.2020.3035277. No code exists, so this is a reconstruction."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample

from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from .layers import ReorderedAttention
from .network import ClassificationNetwork, SampleBatch
from .padding import compute_masked_mean, pad_rows
from .settings import MvanSettings
from .text import TokenizedText
from .vocabulary import WORD_WIDTH, BidirectionalLstm, Vocabulary


class MultiHopAttention(nn.Module):
    """The memory network of one backbone. In each hop, the image attends to the words, then the text to the regions."""

    def __init__(self, feature_width: int, hop_count: int) -> None:
        super().__init__()
        self.hop_count = hop_count
        self.project = nn.Linear(feature_width, WORD_WIDTH)
        self.read_words = ReorderedAttention(WORD_WIDTH, 1, WORD_WIDTH)
        self.read_regions = ReorderedAttention(WORD_WIDTH, 1, WORD_WIDTH)

    def forward(self, word_states: Tensor, mask: Tensor, image_features: Tensor) -> Tensor:
        """Return [samples, 2, WORD_WIDTH]: the text vector and the image vector."""
        regions = self.project(image_features).float()
        text_vector = compute_masked_mean(word_states, mask)[:, None]
        image_vector = regions.mean(1, keepdim=True)
        for _ in range(self.hop_count):
            text_vector = text_vector + self.read_words(image_vector, word_states, mask)
            image_vector = image_vector + self.read_regions(text_vector, regions)
        return torch.cat([text_vector, image_vector], 1)


class Mvan(ClassificationNetwork[MvanSettings, TokenizedText]):
    def __init__(self, settings: MvanSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.vocabulary = Vocabulary(settings, train)
        self.embedding = nn.Embedding.from_pretrained(self.vocabulary.load_vectors()[0], freeze=False)
        self.recurrent = BidirectionalLstm(layer_count=1)
        self.objects = Backbone(settings.backbone, None).requires_grad_(False)
        self.scenes = Backbone(settings.scene_backbone, None).requires_grad_(False)
        self.memories = nn.ModuleList(
            MultiHopAttention(backbone.width, settings.hops) for backbone in (self.objects, self.scenes)
        )
        self.head = nn.Sequential(
            nn.Linear(5 * WORD_WIDTH, WORD_WIDTH),
            nn.ReLU(),
            nn.Dropout(0.5),
            FullPrecisionLinear(WORD_WIDTH, len(self.labels)),
        )

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedText]:
        return self.vocabulary.tokenize_samples(samples)

    def compute_logits(self, batch: SampleBatch[TokenizedText]) -> Tensor:
        word_ids, mask = pad_rows([text.token_ids for text in batch.texts], self.device)
        word_states = self.recurrent(self.embedding(word_ids), mask)
        branches = zip(self.memories, (self.objects, self.scenes), strict=True)
        vectors = torch.cat(
            [memory(word_states, mask, batch.encode_images(backbone)) for memory, backbone in branches], 1
        )
        logits: Tensor = self.head(torch.cat([vectors.flatten(1), vectors.amax(1)], 1))
        return logits
