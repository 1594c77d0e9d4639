"""DTCA: Yu et al., AACL 2022, github.com/windforfurture/DTCA.

Unlike the released code, this aligns the text tokens rather than the padding, and runs the CRF over words.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torchcrf import CRF

from bench.contracts import Context, Example, Prediction, Sample

from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from . import tags
from .layers import ReorderedAttention
from .network import SampleBatch, SupervisedNetwork
from .padding import gather_positions, pad_rows
from .settings import DtcaSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedWords

CRF_WEIGHT = 0.1
HEAD_COUNT = 8
TRANSPORT_STEP_COUNT = 50
TRANSPORT_TEMPERATURE = 0.5


class Dtca(SupervisedNetwork[DtcaSettings, TokenizedWords]):
    def __init__(self, settings: DtcaSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.text = TextEncoder(settings.checkpoint)
        self.backbone = Backbone(settings.backbone, None).requires_grad_(settings.train_backbone)
        width = self.text.width
        tag_count = tags.FIRST_BEGIN + len(self.labels)
        self.resize = nn.Identity() if self.backbone.width == width else nn.Linear(self.backbone.width, width)
        self.attention = ReorderedAttention(width, HEAD_COUNT, width)
        self.dropout = nn.Dropout(0.1)
        self.norm = nn.LayerNorm(width)
        self.text_head = FullPrecisionLinear(width, tag_count)
        self.head = FullPrecisionLinear(width, tag_count)
        self.crf = CRF(tag_count, batch_first=True)

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedWords]:
        return self.tokenizer.tokenize_words(samples)

    def forward(self, batch: SampleBatch[TokenizedWords]) -> Tensor:
        states, token_mask = self.text.encode_texts(batch.texts)
        patches = self.resize(batch.encode_images(self.backbone))
        word_states = self._gather_word_states(batch, states)
        tag_rows = [
            tags.encode_tags(example.aspects, len(text.words), self.labels)
            for example, text in zip(batch.examples, batch.texts, strict=True)
        ]
        targets, word_mask = pad_rows(tag_rows, self.device)
        loss: Tensor = self.settings.transport_weight * compute_transport_cost(states, token_mask, patches).mean()
        if (nonempty := word_mask[:, 0]).any():
            logits = self._compute_fused_logits(word_states, patches)
            log_likelihood = self.crf(logits[nonempty], targets[nonempty], word_mask[nonempty])
            text_loss = nn.functional.cross_entropy(self.text_head(word_states)[word_mask], targets[word_mask])
            loss = loss - CRF_WEIGHT * log_likelihood + self.settings.text_weight * text_loss
        return loss

    def predict_batch(self, batch: SampleBatch[TokenizedWords]) -> Iterator[Prediction]:
        word_states = self._gather_word_states(batch, self.text.encode_texts(batch.texts).values)
        logits = self._compute_fused_logits(word_states, self.resize(batch.encode_images(self.backbone)))
        tag_rows = logits.argmax(-1).tolist()  # the authors do not use Viterbi decoding
        for sample, text, row in zip(batch.samples, batch.texts, tag_rows, strict=True):
            yield Prediction(sample.id, aspects=tags.decode_tags(row[: len(text.words)], text.words, self.labels))

    def _gather_word_states(self, batch: SampleBatch[TokenizedWords], states: Tensor) -> Tensor:
        return gather_positions(states, pad_rows([text.word_starts for text in batch.texts], self.device).values)

    def _compute_fused_logits(self, word_states: Tensor, patches: Tensor) -> Tensor:
        """Return the [samples, words, tags] logits of `word_states` after they attend to `patches`."""
        logits: Tensor = self.head(self.norm(word_states + self.dropout(self.attention(word_states, patches))))
        return logits


def compute_transport_cost(tokens: Tensor, token_mask: Tensor, patches: Tensor) -> Tensor:
    """Return [samples]: the optimal transport distance from `tokens` to `patches`, by the proximal point method.

    `token_mask` is [samples, tokens], and false at padding.
    """
    with torch.autocast(tokens.device.type, enabled=False):
        tokens, patches = (nn.functional.normalize(states.float(), dim=-1) for states in (tokens, patches))
        cost = 1 - tokens @ patches.mT  # [samples, tokens, patches]
        mask = token_mask[..., None]
        with torch.no_grad():
            kernel = (-cost / TRANSPORT_TEMPERATURE).exp() * mask
            plan = torch.ones_like(cost)
            token_count = mask.sum(1, keepdim=True)
            sigma = mask / token_count
            for _ in range(TRANSPORT_STEP_COUNT):
                weighted_plan = kernel * plan
                delta = 1 / (cost.shape[2] * sigma.mT @ weighted_plan)
                sigma = mask / (token_count * (weighted_plan @ delta.mT) + ~mask)
                plan = (sigma * weighted_plan * delta).clamp(min=1e-30)  # denormal floats are very slow on a CPU
        return (plan * cost * mask).sum((1, 2))
