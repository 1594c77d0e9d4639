"""AoM: Zhou et al., Findings of ACL 2023, github.com/SilyRab/AoM."""

from collections.abc import Iterator, Sequence

import torch
import transformers
from torch import Tensor, nn

from bench.contracts import Context, Example, Prediction, Sample
from bench.errors import BenchError

from ..common import checkpoints
from ..vision.backbones import Backbone
from .network import SampleBatch, SupervisedNetwork
from .padding import gather_positions, pad_rows
from .pointers import AspectTriple, PointerDecoder, PointerSource
from .settings import AomSettings
from .syntax import ParsedText, SyntaxParser
from .text import EncoderTokenizer

GRID_SIZE = 7
# The image regions, and a marker token on each side.
IMAGE_TOKEN_COUNT = GRID_SIZE**2 + 2


class AspectAttention(nn.Module):
    """Adds a gated, attention-pooled summary of the nouns, which are the candidate aspects, to each position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # The paper's score adds a term for the attending position, which the softmax cancels.
        self.score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))
        self.own_gate, self.noun_gate = (nn.Sequential(nn.Linear(width, width), nn.Linear(width, 1)) for _ in range(2))

    def forward(self, states: Tensor, noun_mask: Tensor) -> Tensor:
        weights = self.score(states).float().masked_fill(~noun_mask[..., None], -1e9).softmax(1)
        aspects = (weights * states).sum(1, keepdim=True)
        gate = (self.own_gate(states) + self.noun_gate(aspects)).sigmoid() * noun_mask.any(1)[:, None, None]
        mixed_states: Tensor = (1 - gate) * states + gate * aspects
        return mixed_states


class SentimentGraph(nn.Module):
    """A two-layer graph convolution over states with added sentiment scores. Edge weights are cosine similarities."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sentiment = nn.Linear(1, width)
        self.entry = nn.Linear(width, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, states: Tensor, edges: Tensor, sentiment: Tensor) -> Tensor:
        unit_vectors = nn.functional.normalize(states.detach(), dim=-1)
        adjacency = (unit_vectors @ unit_vectors.mT).float().clamp(min=0) * edges
        adjacency.diagonal(dim1=1, dim2=2).fill_(1)
        nodes: Tensor = self.entry(states + self.sentiment(sentiment[..., None]))
        for layer in self.layers:
            nodes = layer(adjacency @ nodes / (adjacency.sum(-1, keepdim=True) + 1)).relu()
        return nodes


class Aom(SupervisedNetwork[AomSettings, ParsedText]):
    def __init__(self, settings: AomSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        bart = checkpoints.load_pretrained(transformers.AutoModel, settings.checkpoint, dtype=torch.float32)
        if bart.config.model_type != "bart":
            raise BenchError(
                f"`checkpoint` {settings.checkpoint} has model type {bart.config.model_type!r}. Use a BART checkpoint."
            )
        max_length = min(settings.max_length, bart.config.max_position_embeddings - IMAGE_TOKEN_COUNT)
        self.tokenizer = tokenizer = EncoderTokenizer(settings.checkpoint, max_length)
        self.allow_empty = any(not example.aspects for example in train)
        self.parser = SyntaxParser(settings.parser, settings.lexicon)
        self.backbone = Backbone(settings.backbone, (GRID_SIZE, GRID_SIZE)).requires_grad_(False)
        width = bart.config.d_model
        self.encoder = bart.encoder
        self.project = nn.Linear(self.backbone.width, width)
        self.marks = nn.Parameter(0.02 * torch.randn(2, 1, 1, width))
        self.attention = AspectAttention(width)
        self.graph = SentimentGraph(width)
        label_token_ids = [tokenizer.tokenize_plain(" " + word) for word in context.brief.label_words.values()]
        special_token_ids = [[tokenizer.sep_token_id], *label_token_ids]
        self.decoder = PointerDecoder(bart.decoder, tokenizer.cls_token_id, special_token_ids)

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[ParsedText]:
        return self.parser.parse_texts(self.tokenizer.tokenize_words(samples))

    def count_tokens(self, text: ParsedText) -> int:
        # A decoding step processes one token for each beam, so it benefits from larger batches.
        return (len(text.token_ids) + IMAGE_TOKEN_COUNT) // 4

    def forward(self, batch: SampleBatch[ParsedText]) -> Tensor:
        spans = [text.select_spans(example.aspects) for example, text in zip(batch.examples, batch.texts, strict=True)]
        triples = [
            [AspectTriple(start, end - 1, self.labels.index(label)) for start, end, label in row] for row in spans
        ]
        return self.decoder.compute_loss(self.encode_batch(batch), triples)

    def predict_batch(self, batch: SampleBatch[ParsedText]) -> Iterator[Prediction]:
        decoded = self.decoder.search_beams(self.encode_batch(batch), self.settings.beams, allow_empty=self.allow_empty)
        for sample, text, triples in zip(batch.samples, batch.texts, decoded, strict=True):
            aspects = (text.build_aspect(first, last + 1, self.labels[index]) for first, last, index in triples)
            yield Prediction(sample.id, aspects=tuple(aspects))

    def encode_batch(self, batch: SampleBatch[ParsedText]) -> PointerSource:
        """Return the decoder's input for `batch`. The image tokens precede the text tokens."""
        texts = batch.texts
        device = self.device
        token_ids, token_mask = pad_rows([text.token_ids for text in texts], device)
        embeddings = self.encoder.embed_tokens(token_ids)
        image_start, image_end = self.marks.expand(-1, len(texts), -1, -1)
        inputs = torch.cat([image_start, self.project(batch.encode_images(self.backbone)), image_end, embeddings], 1)
        mask = nn.functional.pad(token_mask, (IMAGE_TOKEN_COUNT, 0), value=True)
        noun_rows = [[False] * IMAGE_TOKEN_COUNT + text.noun_mask for text in texts]
        noun_mask = pad_rows(noun_rows, device, torch.bool).values
        sentiment_rows = [[0.0] * IMAGE_TOKEN_COUNT + text.sentiment for text in texts]
        sentiment = pad_rows(sentiment_rows, device, torch.float32).values

        edges = torch.zeros(*mask.shape, mask.shape[1], dtype=torch.bool, device=device)
        for sample_edges, text in zip(edges, texts, strict=True):
            text_positions = slice(IMAGE_TOKEN_COUNT, IMAGE_TOKEN_COUNT + len(text.token_ids))
            sample_edges[text_positions, text_positions] = text.edges
        edges[:, :IMAGE_TOKEN_COUNT] = noun_mask[:, None]  # image tokens are linked to nouns only
        states = self.attention(self.encoder(inputs_embeds=inputs, attention_mask=mask)[0], noun_mask)
        memory = states + 0.5 * self.graph(states, edges | edges.mT, sentiment)
        word_starts, word_mask = pad_rows([text.word_starts for text in texts], device)
        word_states = gather_positions(states, word_starts + IMAGE_TOKEN_COUNT)
        return PointerSource(memory, mask, word_states, gather_positions(embeddings, word_starts), word_mask)
