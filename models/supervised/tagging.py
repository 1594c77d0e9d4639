"""The RoBERTa row of LLM4SA (arXiv:2411.15408), which tags each word by its first token.

The paper states no recipe for it, so this is a reconstruction: the text branch of DTCA.
"""

from collections.abc import Iterator, Sequence

import torch
import transformers
from torch import Tensor, nn

from bench.contracts import Context, Example, Prediction, Sample

from ..common import checkpoints
from ..common.packing import compute_token_outputs
from ..common.precision import keep_full_precision
from . import tags
from .network import SampleBatch, SupervisedNetwork
from .settings import TaggerSettings
from .text import EncoderTokenizer, TokenizedWords


class Tagging(SupervisedNetwork[TaggerSettings, TokenizedWords]):
    def __init__(self, settings: TaggerSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.text = checkpoints.load_pretrained(
            transformers.AutoModelForTokenClassification,
            settings.checkpoint,
            num_labels=tags.FIRST_BEGIN + len(self.labels),
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
        keep_full_precision(getattr(self.text, "classifier", None))

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedWords]:
        return self.tokenizer.tokenize_words(samples)

    def forward(self, batch: SampleBatch[TokenizedWords]) -> Tensor:
        pairs = zip(batch.examples, batch.texts, strict=True)
        gold_tags = [
            tag for example, text in pairs for tag in tags.encode_tags(example.aspects, len(text.words), self.labels)
        ]
        targets = torch.tensor(gold_tags, dtype=torch.long, device=self.device)
        logits = self._compute_logits(batch.texts)
        return nn.functional.cross_entropy(logits, targets, reduction="sum") / max(len(gold_tags), 1)

    def predict_batch(self, batch: SampleBatch[TokenizedWords]) -> Iterator[Prediction]:
        tag_rows = self._compute_logits(batch.texts).argmax(-1).cpu().split([len(text.words) for text in batch.texts])
        for sample, text, row in zip(batch.samples, batch.texts, tag_rows, strict=True):
            yield Prediction(sample.id, aspects=tags.decode_tags(row.tolist(), text.words, self.labels))

    def _compute_logits(self, texts: Sequence[TokenizedWords]) -> Tensor:
        """Return the [words, tags] logits of the words of all `texts`, concatenated."""
        token_ids: list[int] = []
        word_starts: list[int] = []
        for text in texts:
            word_starts += [len(token_ids) + start for start in text.word_starts]
            token_ids += text.token_ids
        embeddings = self.text.get_input_embeddings()(torch.tensor(token_ids, device=self.device))
        positions = torch.tensor(word_starts, dtype=torch.long, device=self.device)
        return compute_token_outputs(self.text, embeddings, [len(text.token_ids) for text in texts], positions).float()
