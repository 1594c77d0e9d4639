"""TomBERT: Yu and Jiang, IJCAI 2019, github.com/jefferyYu/TomBERT."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample

from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from .layers import TransformerBlock
from .network import ClassificationNetwork, SampleBatch
from .padding import PaddedTensor, pad_rows
from .settings import TomBertSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedText, mask_aspect

MAX_ASPECT_TOKENS = 16


@dataclass(frozen=True)
class TokenizedAspectPair(TokenizedText):
    aspect: TokenizedText
    """The input of the aspect encoder."""


class TomBert(ClassificationNetwork[TomBertSettings, TokenizedAspectPair]):
    random_crop = True

    def __init__(self, settings: TomBertSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.aspect_tokenizer = EncoderTokenizer(settings.checkpoint, MAX_ASPECT_TOKENS)
        self.sentence = TextEncoder(settings.checkpoint)
        self.aspect = TextEncoder(settings.checkpoint)
        self.backbone = Backbone(settings.backbone, (7, 7)).requires_grad_(False)
        width = self.sentence.width
        head_count = self.sentence.model.config.num_attention_heads
        self.project = nn.Linear(self.backbone.width, width)
        self.matching = TransformerBlock(width, head_count, 4 * width)
        self.multimodal = TransformerBlock(width, head_count, 4 * width)
        self.pool_picture, self.pool = (nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(2))
        self.head = nn.Sequential(nn.Dropout(0.1), FullPrecisionLinear(width, len(self.labels)))

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedAspectPair]:
        return [
            TokenizedAspectPair(
                **vars(self.tokenizer.tokenize_sentences(mask_aspect(sample), sample.aspect)),
                aspect=self.aspect_tokenizer.tokenize_sentences(sample.aspect or ""),
            )
            for sample in samples
        ]

    def compute_logits(self, batch: SampleBatch[TokenizedAspectPair]) -> Tensor:
        # Only the first position of each added block is pooled, so only that position is computed.
        aspect_state = self.aspect.encode_texts([text.aspect for text in batch.texts]).values[:, :1]
        patches = self.project(batch.encode_images(self.backbone))
        image_state = self.pool_picture(self.matching(aspect_state, patches)).float()
        token_states, token_mask = self._encode_pairs(batch.texts)
        mask = nn.functional.pad(token_mask, (1, 0), value=True)
        fused_state = self.multimodal(image_state, torch.cat([image_state, token_states], 1), mask)
        logits: Tensor = self.head(self.pool(fused_state[:, 0]))
        return logits

    def _encode_pairs(self, texts: Sequence[TokenizedText]) -> PaddedTensor:
        model = self.sentence.model
        embeddings = self.sentence.embed_tokens([text.token_ids for text in texts])
        if getattr(model.config, "type_vocab_size", 0) > 1:
            # The encoder adds the embedding of segment 0 to every token, so only the difference is added here.
            first, second = model.embeddings.token_type_embeddings.weight[:2]
            segment_ids = pad_rows([self.tokenizer.get_segment_ids(text) for text in texts], self.device).values
            embeddings = [
                row + segments[: len(row)] * (second - first)
                for row, segments in zip(embeddings, segment_ids[..., None], strict=True)
            ]
        states: PaddedTensor = self.sentence(embeddings)
        return states
