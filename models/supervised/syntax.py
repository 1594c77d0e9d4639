"""AoM's linguistic features: noun tags, dependency edges and lexicon sentiment scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import spacy
import torch
from spacy.tokens import Doc
from torch import Tensor
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from bench.errors import BenchError
from bench.system.files import read_text

from .text import TokenizedWords

NOUN_TAGS = {"NN", "NNS", "NNP", "NNPS"}
VADER_MAX_SCORE = 4


@dataclass(frozen=True)
class ParsedText(TokenizedWords):
    """Each token has the features of the word that it belongs to."""

    noun_mask: list[bool]
    sentiment: list[float]
    edges: Tensor
    """[tokens, tokens]. True between a word and its parent or grandparent, in both directions."""


class SyntaxParser:
    def __init__(self, pipeline_name: str, lexicon_path: Path | None) -> None:
        self.pipeline = spacy.load(pipeline_name, exclude=["ner", "lemmatizer", "attribute_ruler"])
        self.lexicon = _read_lexicon(lexicon_path) if lexicon_path else _load_vader_lexicon()

    def parse_texts(self, texts: Sequence[TokenizedWords]) -> list[ParsedText]:
        """Return `texts` with their linguistic features."""
        # The input is pre-tokenised, because spaCy's tokeniser would shift the gold word indices.
        word_lists = ([word.encode(errors="replace").decode() for word in text.words] for text in texts)
        docs = self.pipeline.pipe(Doc(self.pipeline.vocab, words=words) for words in word_lists)
        return [self._annotate_text(text, doc) for text, doc in zip(texts, docs, strict=True)]

    def _annotate_text(self, text: TokenizedWords, doc: Doc) -> ParsedText:
        word_count = len(doc)
        word_indices = [word_count] * len(text.token_ids)  # special tokens map to an extra word that has no edges
        for word_index, start in enumerate(text.word_starts):
            word_indices[start:-1] = [word_index] * (len(word_indices) - 1 - start)
        edges = torch.zeros(word_count + 1, word_count + 1, dtype=torch.bool)
        ancestors = [word.head.i for word in doc] + [word.head.head.i for word in doc]
        edges[[*range(word_count)] * 2, ancestors] = True
        noun_mask = [*(word.tag_ in NOUN_TAGS for word in doc), False]
        sentiment = [*(self.lexicon.get(word.lower_, 0.0) for word in doc), 0.0]
        return ParsedText(
            **vars(text),
            noun_mask=[noun_mask[index] for index in word_indices],
            sentiment=[sentiment[index] for index in word_indices],
            edges=(edges | edges.T)[word_indices][:, word_indices],
        )


def _load_vader_lexicon() -> Mapping[str, float]:
    return {word: score / VADER_MAX_SCORE for word, score in SentimentIntensityAnalyzer().lexicon.items()}


def _read_lexicon(path: Path) -> Mapping[str, float]:
    scores = {}
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                word, score = line.rsplit(maxsplit=1)
                scores[word.strip().lower()] = float(score)
            except ValueError:
                raise BenchError(
                    f"{path}, line {line_number}: a `lexicon` line must be a word, a tab and a number such as -0.5"
                ) from None
    return scores
