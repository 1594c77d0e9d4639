"""EF-CaTrBERT: Khan and Fu, ACM MM 2021, github.com/codezakh/exploiting-BERT-thru-translation.

The authors train without shuffling and test the last epoch. Here batches are shuffled and the epoch is selected on dev.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor, nn

from bench.contracts import Context, Example, Prediction, Sample

from ..common.precision import FullPrecisionLinear
from .network import ClassificationNetwork, SampleBatch
from .settings import EfCatrBertSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedText, mask_aspect
lazy from ..llm.captioning import Captioner

CAPTIONER_IMAGE_SIZE = 512


class EfCatrBert(ClassificationNetwork[EfCatrBertSettings, TokenizedText]):
    def __init__(self, settings: EfCatrBertSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.text = TextEncoder(settings.checkpoint)
        self.head = nn.Sequential(nn.Dropout(0.1), FullPrecisionLinear(self.text.width, len(self.labels)))
        self.captioner = None
        if context.brief.images == "pictures":
            self.captioner = Captioner(
                settings.captioner, CAPTIONER_IMAGE_SIZE, context.runtime, reuse=context.allow_cache
            )

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedText]:
        generated_captions = self.captioner([sample.image for sample in samples]) if self.captioner else {}
        return [
            self.tokenizer.tokenize_sentences(
                mask_aspect(sample), f"{sample.aspect}.{sample.caption or generated_captions.get(sample.image, '')}"
            )
            for sample in samples
        ]

    def compute_logits(self, batch: SampleBatch[TokenizedText]) -> Tensor:
        states = self.text.encode_texts(batch.texts).values
        pooler = getattr(self.text.model, "pooler", None)
        logits: Tensor = self.head(pooler(states) if pooler else states[:, 0])
        return logits

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        cached = bool(self.captioner and self.captioner.cache)  # captions are cached across runs
        return (replace(prediction, cached=cached) for prediction in super().predict(samples))
