"""Nearest-neighbour retrieval over sentence embeddings, for selecting demonstrations."""

from collections.abc import Sequence

import torch
import transformers
from torch import Tensor

from bench.contracts import Sample

from . import checkpoints
from .batching import batch_by_token_count
from .tokenization import PlainTextTokenizer

MAX_TEXT_TOKENS = 126
MAX_BATCH_TOKENS = 2048
QUERY_CHUNK_SIZE = 256


class SampleRetriever:
    """Ranks the samples of a fixed `pool` by cosine similarity, under a mean-pooled Sentence-BERT `checkpoint`."""

    def __init__(self, checkpoint: str, pool: Sequence[Sample], device: str) -> None:
        self.tokenizer = checkpoints.load_tokenizer(checkpoint)
        self.encode_text = PlainTextTokenizer(self.tokenizer)
        self.model = checkpoints.load_pretrained(transformers.AutoModel, checkpoint, dtype=torch.float32).to(device)
        self.pool_embeddings = self._embed_samples(pool)

    def find_neighbours(self, queries: Sequence[Sample], count: int) -> list[list[int]]:
        """Return, for each of `queries`, the pool indices of its `count` nearest samples, nearest first."""
        chunks = self._embed_samples(queries).split(QUERY_CHUNK_SIZE)
        rankings = ((chunk @ self.pool_embeddings.T).argsort(descending=True, stable=True) for chunk in chunks)
        return [indices for ranking in rankings for indices in ranking[:, :count].tolist()]

    @torch.no_grad()
    def _embed_samples(self, samples: Sequence[Sample]) -> Tensor:
        """Return unit vectors: [samples, width]."""
        cls_id = self.tokenizer.cls_token_id
        sep_id = self.tokenizer.sep_token_id
        texts = [f"{sample.aspect}: {sample.text}" if sample.aspect else sample.text for sample in samples]
        # Equal texts are embedded once, so that their similarities tie exactly regardless of batching.
        token_ids = {text: [cls_id, *self.encode_text(text)[:MAX_TEXT_TOKENS], sep_id] for text in texts}
        embeddings: dict[str, Tensor] = {}
        for batch in batch_by_token_count(list(token_ids), lambda text: len(token_ids[text]), MAX_BATCH_TOKENS):
            inputs = self.tokenizer.pad({"input_ids": [token_ids[text] for text in batch]}, return_tensors="pt")
            inputs = inputs.to(self.model.device)
            hidden_states = self.model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
            embeddings |= dict(zip(batch, torch.nn.functional.normalize(hidden_states.sum(1)), strict=True))
        return torch.stack([embeddings[text] for text in texts])
