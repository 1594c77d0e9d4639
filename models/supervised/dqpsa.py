"""DQPSA: Peng et al., AAAI 2024, github.com/pengts/DQPSA.

The extractor and the polarity model are two instances of one architecture, and share no weights. Here they train
simultaneously, so that both are selected by the joint score on dev.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.contracts import Aspect, Context, Example, Prediction, Sample

from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from .layers import TransformerBlock
from .network import SampleBatch, SupervisedNetwork
from .padding import gather_positions, pad_rows
from .qformer import PromptQFormer
from .settings import DqpsaSettings
from .text import EncoderTokenizer, TextEncoder, TokenizedWords

MAX_QUERY_TOKENS = 32
MAX_TERM_TOKENS = 16
HEAD_COUNT = 8
WINDOW_SIZE = 30
RAMP_LENGTH = 8
SPAN_WIDTH = 64


@dataclass(frozen=True)
class SpanQuery:
    sample_index: int
    prompt_ids: list[int]
    token_ids: list[int]
    """[CLS] prompt [SEP] text [SEP]"""
    candidate_positions: list[int]
    """The indices in `token_ids` at which a span may start or end."""
    subject: str
    """The terms that describe the image in the alignment losses."""


class SpanScores(NamedTuple):
    scores: Tensor
    """[queries, start, end], indexed by candidate."""
    valid_mask: Tensor
    query_states: Tensor
    """The Q-Former's output."""


class SpanScorer(nn.Module):
    def __init__(self, checkpoint: str, patch_width: int) -> None:
        super().__init__()
        self.text = TextEncoder(checkpoint)
        width = self.text.width
        self.qformer = PromptQFormer(self.text.model, patch_width)
        self.project = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.5))
        self.local = TransformerBlock(width, HEAD_COUNT, width)
        self.relative = nn.Parameter(torch.zeros(HEAD_COUNT, WINDOW_SIZE + 1))
        self.reach = nn.Parameter(torch.full((HEAD_COUNT, 1, 1), 0.5))
        self.starts = FullPrecisionLinear(width, SPAN_WIDTH)
        self.ends = FullPrecisionLinear(width, SPAN_WIDTH)

    def forward(self, queries: Sequence[SpanQuery], patches: Tensor) -> SpanScores:
        """Return the score of each candidate span of `queries`, given their [queries, patches, width] `patches`."""
        query_states, query_mask = self.qformer([query.prompt_ids[:MAX_QUERY_TOKENS] for query in queries], patches)
        prefix_lengths = query_mask.sum(1).tolist()
        prefixes = self.project(query_states)
        embeddings = self.text.embed_tokens([query.token_ids for query in queries])
        rows = zip(prefixes, prefix_lengths, embeddings, strict=True)
        states = self.text([torch.cat([prefix[:length], tokens]) for prefix, length, tokens in rows]).values
        states = self.local(states, states, bias=self._build_window_bias(states.shape[1]))
        position_rows = [
            [length + position for position in query.candidate_positions]
            for query, length in zip(queries, prefix_lengths, strict=True)
        ]
        positions, mask = pad_rows(position_rows, states.device)
        states = gather_positions(states, positions)
        with torch.autocast(states.device.type, enabled=False):
            starts = _apply_rotary_embedding(self.starts(states), positions)
            ends = _apply_rotary_embedding(self.ends(states), positions)
            scores = starts @ ends.mT / SPAN_WIDTH**0.5
        return SpanScores(scores, (mask[:, :, None] & mask[:, None]).triu(), query_states)

    def _build_window_bias(self, length: int) -> Tensor:
        """Return a [heads, length, length] attention bias: a causal window with a learned, soft boundary."""
        positions = torch.arange(length, device=self.reach.device)
        distance = positions[:, None] - positions
        soft_mask = ((self.reach * WINDOW_SIZE - distance) / RAMP_LENGTH + 1).clamp(1e-6, 1)
        bias = self.relative[:, distance.clamp(0, WINDOW_SIZE)] + soft_mask.log()
        return bias.masked_fill((distance < 0) | (distance > WINDOW_SIZE), -torch.inf)


def _apply_rotary_embedding(vectors: Tensor, positions: Tensor) -> Tensor:
    angles = positions[..., None] * 10_000 ** -(torch.arange(0, SPAN_WIDTH, 2, device=positions.device) / SPAN_WIDTH)
    first, second = vectors.chunk(2, -1)
    return torch.cat([first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1)


class Dqpsa(SupervisedNetwork[DqpsaSettings, TokenizedWords]):
    def __init__(self, settings: DqpsaSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.tokenizer = tokenizer = EncoderTokenizer(settings.checkpoint, settings.max_length)
        self.backbone = Backbone(settings.backbone, None).requires_grad_(False)
        self.extractor, self.polarity = (SpanScorer(settings.checkpoint, self.backbone.width) for _ in range(2))
        tokenize = tokenizer.tokenize_plain
        self.extraction_prompt_ids = tokenize("Extract the aspect terms")
        self.question_ids = tokenize(context.brief.question or "Sentiment of")
        self.choice_ids = tokenize("is [")
        self.label_positions = []
        delimiters = "," * (len(self.labels) - 1) + "]"
        for word, delimiter in zip(context.brief.label_words.values(), delimiters, strict=True):
            self.label_positions.append(len(self.choice_ids))
            self.choice_ids += tokenize(word) + tokenize(delimiter)
        max_prefix_length = MAX_QUERY_TOKENS + len(self.question_ids) + MAX_TERM_TOKENS + len(self.choice_ids) + 1
        tokenizer.max_length = min(tokenizer.max_length, tokenizer.context_length - max_prefix_length)

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[TokenizedWords]:
        return self.tokenizer.tokenize_words(samples)

    def forward(self, batch: SampleBatch[TokenizedWords]) -> Tensor:
        patches = batch.encode_images(self.backbone)
        extraction_queries = []
        polarity_queries: list[SpanQuery] = []
        gold_spans = []
        gold_labels = []
        for index, (example, text) in enumerate(zip(batch.examples, batch.texts, strict=True)):
            spans = text.select_spans(example.aspects)
            terms = [text.build_aspect(*span).term for span in spans]
            extraction_queries.append(self._build_extraction_query(index, text, ", ".join(terms)))
            for span, term in zip(spans, terms, strict=True):
                label_index = self.labels.index(span.label)
                gold_spans.append((index, span.start, span.end - 1))
                gold_labels.append((len(polarity_queries), label_index, label_index))
                polarity_queries.append(self._build_polarity_query(index, text, term))
        loss = self._compute_loss(self.extractor, batch, patches, extraction_queries, gold_spans)
        if not polarity_queries:
            return loss
        return loss + self._compute_loss(self.polarity, batch, patches, polarity_queries, gold_labels)

    def predict_batch(self, batch: SampleBatch[TokenizedWords]) -> Iterator[Prediction]:
        patches = batch.encode_images(self.backbone)
        texts = batch.texts
        extraction_queries = [self._build_extraction_query(index, text) for index, text in enumerate(texts)]
        scores, valid_mask, _ = self.extractor(extraction_queries, patches)
        # Each start has at most one span, which also bounds the number of polarity queries of an untrained model.
        best_scores, last_words = scores.masked_fill(~valid_mask, -torch.inf).max(-1)
        accepted = best_scores.sigmoid() >= self.settings.threshold
        spans = zip(accepted.nonzero().tolist(), last_words[accepted].tolist(), strict=True)
        extracted = [(index, texts[index].build_aspect(start, last + 1, "")) for (index, start), last in spans]
        polarity_queries = [self._build_polarity_query(index, texts[index], aspect.term) for index, aspect in extracted]
        label_indices: list[int] = []
        for queries in itertools.batched(polarity_queries, 2 * len(texts), strict=False):
            scores = self.polarity(queries, patches[[query.sample_index for query in queries]]).scores
            label_indices += scores.diagonal(0, 1, 2).argmax(-1).tolist()
        aspects_by_sample: list[list[Aspect]] = [[] for _ in texts]
        for (index, aspect), label_index in zip(extracted, label_indices, strict=True):
            aspects_by_sample[index].append(replace(aspect, label=self.labels[label_index]))
        for sample, aspects in zip(batch.samples, aspects_by_sample, strict=True):
            yield Prediction(sample.id, aspects=tuple(aspects))

    def _compute_loss(
        self,
        scorer: SpanScorer,
        batch: SampleBatch[TokenizedWords],
        patches: Tensor,
        queries: Sequence[SpanQuery],
        positives: Sequence[tuple[int, int, int]],
    ) -> Tensor:
        """Return the span and alignment losses of `scorer`. `positives` are the gold (query, start, end) indices."""
        patches = patches[[query.sample_index for query in queries]]
        scores, valid_mask, query_states = scorer(queries, patches)
        targets = torch.zeros_like(scores)
        for positive in positives:
            targets[positive] = 1
        if scorer is self.polarity:  # a polarity span is a single label word
            valid_mask = valid_mask.tril()
        losses = nn.functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
        loss: Tensor = losses[valid_mask].sum() / valid_mask.sum().clamp(min=1)
        rows = list(
            {batch.views[query.sample_index]: row for row, query in enumerate(queries) if query.subject}.values()
        )
        if len(rows) < 2:  # the alignment losses need two distinct images
            return loss
        descriptions = [
            self.tokenizer.tokenize_sentences(f"It's a picture of {queries[row].subject}").token_ids for row in rows
        ]
        prompts = [queries[row].prompt_ids[:MAX_QUERY_TOKENS] for row in rows]
        contrastive, matching = scorer.qformer.compute_losses(prompts, patches[rows], query_states[rows], descriptions)
        return loss + self.settings.contrastive_weight * contrastive + self.settings.matching_weight * matching

    def _build_extraction_query(self, sample_index: int, text: TokenizedWords, subject: str = "") -> SpanQuery:
        prompt_ids = self.extraction_prompt_ids
        positions = [len(prompt_ids) + 1 + start for start in text.word_starts]
        return SpanQuery(sample_index, prompt_ids, self._prepend_prompt(prompt_ids, text), positions, subject)

    def _build_polarity_query(self, sample_index: int, text: TokenizedWords, term: str) -> SpanQuery:
        question_ids = self.question_ids + self.tokenizer.tokenize_plain(term)[:MAX_TERM_TOKENS]
        prompt_ids = question_ids + self.choice_ids
        positions = [1 + len(question_ids) + position for position in self.label_positions]
        return SpanQuery(sample_index, prompt_ids, self._prepend_prompt(prompt_ids, text), positions, term)

    def _prepend_prompt(self, prompt_ids: list[int], text: TokenizedWords) -> list[int]:
        return [self.tokenizer.cls_token_id, *prompt_ids, self.tokenizer.sep_token_id, *text.token_ids[1:]]
