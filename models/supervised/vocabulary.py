"""A word-level vocabulary, its word vectors and an LSTM encoder, for the baselines that do not use subword tokens."""

import re
from collections import Counter
from collections.abc import Sequence

import torch
import transformers
from torch import Tensor, nn

from bench.contracts import Sample
from bench.errors import BenchError

from ..common import checkpoints
from ..common.tokenization import PlainTextTokenizer
from .padding import pad_rows
from .settings import FEW_SHOT_MAX_SAMPLES, TwoViewSettings
from .text import TokenizedText

WORD_WIDTH = 300
MIN_WORD_COUNT = 7
OUT_OF_VOCABULARY_ID = 0
MAX_PHRASE_TOKENS = 16
# The standard deviation of GloVe's values. Projected input embeddings are scaled to it.
GLOVE_DEVIATION = 0.4


def split_words(text: str) -> list[str]:
    """Return the lower-cased words and punctuation characters of `text`."""
    return re.findall(r"\w+|[^\w\s]", text.lower())


class Vocabulary:
    """The words of the training split. Rare words are excluded, unless the split has a few-shot size."""

    def __init__(self, settings: TwoViewSettings, train: Sequence[Sample]) -> None:
        self.settings = settings
        counts = Counter(word for sample in train for word in split_words(sample.text))
        min_count = MIN_WORD_COUNT if len(train) > FEW_SHOT_MAX_SAMPLES else 1
        self.words = ["", *sorted(word for word, count in counts.items() if count >= min_count)]
        self.word_ids = {word: index for index, word in enumerate(self.words)}

    def tokenize_samples(self, samples: Sequence[Sample]) -> list[TokenizedText]:
        """Return the word IDs of each of `samples`. An empty text has one out-of-vocabulary word."""
        max_length = self.settings.max_length
        rows = (
            [self.word_ids.get(word, OUT_OF_VOCABULARY_ID) for word in split_words(sample.text)] for sample in samples
        )
        return [TokenizedText(row[:max_length] or [OUT_OF_VOCABULARY_ID], len(row) > max_length) for row in rows]

    def load_vectors(self, *phrase_groups: Sequence[str]) -> Sequence[Tensor]:
        """Return a [phrases, WORD_WIDTH] tensor for the vocabulary, followed by one for each of `phrase_groups`.

        A phrase's vector is the mean of its tokens' vectors, or zero if none of them has a vector.
        """
        phrase_groups = (self.words, *phrase_groups)
        phrases = [phrase for group in phrase_groups for phrase in group]
        table, row_indices = self._read_glove(phrases) if self.settings.glove else self._project_embeddings(phrases)
        indices, mask = pad_rows(row_indices, table.device)
        sums = nn.functional.embedding_bag(indices, table, mode="sum", per_sample_weights=mask.float())
        return torch.split(sums / mask.sum(1, keepdim=True).clamp(min=1), [*map(len, phrase_groups)])

    def _read_glove(self, phrases: Sequence[str]) -> tuple[Tensor, list[list[int]]]:
        """Return a table of GloVe vectors, and the indices of the rows of each of `phrases`."""
        path = self.settings.glove
        assert path
        required_words = {word for phrase in phrases for word in split_words(phrase)}
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.split() for line in file if line.partition(" ")[0] in required_words]
        vectors = {word: [*map(float, values)] for word, *values in lines if len(values) == WORD_WIDTH}
        if not vectors:
            raise BenchError(
                f"`glove` file {path} has none of this task's words. Each line must be a word and {WORD_WIDTH} numbers."
            )
        indices = {word: index for index, word in enumerate(vectors)}
        row_indices = [[indices[word] for word in split_words(phrase) if word in indices] for phrase in phrases]
        return torch.tensor([*vectors.values()]), row_indices

    def _project_embeddings(self, phrases: Sequence[str]) -> tuple[Tensor, list[list[int]]]:
        """Return a random projection of `checkpoint`'s input embeddings, and the token IDs of each of `phrases`."""
        checkpoint = self.settings.checkpoint
        model = checkpoints.load_pretrained(transformers.AutoModel, checkpoint, dtype=torch.float32)
        table = model.get_input_embeddings().weight.detach()
        projection = torch.randn(table.shape[1], WORD_WIDTH, generator=torch.Generator().manual_seed(0))
        table = (table - table.mean(0)) @ projection
        tokenize = PlainTextTokenizer(checkpoints.load_tokenizer(checkpoint))
        return table * GLOVE_DEVIATION / table.std(), [tokenize(" " + phrase)[:MAX_PHRASE_TOKENS] for phrase in phrases]


class BidirectionalLstm(nn.Module):
    def __init__(self, layer_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WORD_WIDTH, WORD_WIDTH // 2, layer_count, batch_first=True, bidirectional=True)

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """Return the [samples, words, WORD_WIDTH] states of `embeddings`. `mask` is false at padding."""
        lengths = mask.sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(embeddings, lengths, batch_first=True, enforce_sorted=False)
        with torch.autocast(embeddings.device.type, enabled=False):
            return nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
