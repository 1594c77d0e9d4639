"""MGNNS: Yang et al., ACL 2021, github.com/YangXiaocui1215/MGNNS.

The released code does not run, and its optimiser omits several layers. Here all of them are trained.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.contracts import Context, Example, Sample

from ..common.precision import FullPrecisionLinear
from ..vision.backbones import Backbone
from . import graphs
from .layers import TransformerBlock
from .network import ClassificationNetwork, SampleBatch
from .padding import pad_rows
from .settings import MgnnsSettings
from .text import TokenizedText
from .vocabulary import WORD_WIDTH, BidirectionalLstm, Vocabulary

LABEL_HEAD_COUNT = 5
LABEL_WIDTH = 100
GRAPH_WIDTH = 1024


@dataclass(frozen=True)
class WordGraph(TokenizedText):
    edges: Tensor
    """[edges, 3]: the index of the target node, the ID of the source word, and the index of the edge's weight."""
    node_count: int


class TextGraphEncoder(nn.Module):
    def __init__(self, word_vectors: Tensor, pair_count: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(word_vectors, freeze=False)
        self.weights = nn.Parameter(torch.ones(pair_count + 1))
        self.dropout = nn.Dropout(0.5)

    def forward(self, texts: Sequence[WordGraph]) -> Tensor:
        """Return [texts, WORD_WIDTH]: the sum of each graph's nodes, each of which max-pools its incoming messages."""
        node_count = max(text.node_count for text in texts)
        edges = torch.cat([text.edges + torch.tensor([row * node_count, 0, 0]) for row, text in enumerate(texts)])
        targets, word_ids, weight_indices = edges.to(self.weights.device).T
        messages = self.weights[weight_indices, None] * self.embedding(word_ids)
        nodes = messages.new_zeros(len(texts) * node_count, WORD_WIDTH)
        nodes = nodes.scatter_reduce(0, targets[:, None].expand_as(messages), messages, "amax", include_self=False)
        summary: Tensor = self.dropout(nodes.view(len(texts), node_count, WORD_WIDTH).sum(1)).relu()
        return summary


class FusionStack(nn.Module):
    """Two transformer blocks in which one query vector attends to a sequence."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerBlock(WORD_WIDTH, 4, WORD_WIDTH, head_dim=128) for _ in range(2))

    def forward(self, query: Tensor, memory: Tensor, mask: Tensor | None = None) -> Tensor:
        query = query[:, None]
        for layer in self.layers:
            query = layer(query, memory, mask)
        return query[:, 0]


class ImageChannel(nn.Module):
    """The object or the scene channel: its concept graph, label attention, and fusion with the text."""

    def __init__(self, feature_width: int, adjacency: Tensor, concept_vectors: Tensor, label_vectors: Tensor) -> None:
        super().__init__()
        self.adjacency = nn.Buffer(adjacency)
        self.concepts = nn.Buffer(concept_vectors)
        self.labels = nn.Buffer(label_vectors)
        self.project = nn.Linear(feature_width, WORD_WIDTH)
        self.query = nn.Linear(WORD_WIDTH, WORD_WIDTH)
        self.key, self.value = (nn.Linear(len(concept_vectors), WORD_WIDTH) for _ in range(2))
        self.narrow = nn.Sequential(nn.Linear(WORD_WIDTH, WORD_WIDTH), nn.Linear(WORD_WIDTH, LABEL_WIDTH))
        self.join = nn.Linear(len(label_vectors) * LABEL_WIDTH, WORD_WIDTH)
        self.read_words = FusionStack()
        self.read_cells = FusionStack()

    def forward(
        self, patches: Tensor, graph_layers: Sequence[nn.Module], text_vector: Tensor, word_states: Tensor, mask: Tensor
    ) -> Tensor:
        """Return [samples, 2 * WORD_WIDTH]: the image attending to `word_states`, and `text_vector` to `patches`."""
        first_layer, second_layer = graph_layers
        hidden = nn.functional.leaky_relu(self.adjacency @ first_layer(self.concepts), 0.2)
        concept_scores = patches.amax(1) @ (self.adjacency @ second_layer(hidden)).T  # [samples, concepts]
        scores = (self.query(self.labels) * self.key(concept_scores)[:, None]).unflatten(-1, (LABEL_HEAD_COUNT, -1))
        attended = (scores / scores.shape[-1] ** 0.5).softmax(-1).flatten(2) * self.value(concept_scores)[:, None]
        image_vector = self.join(self.narrow(attended).flatten(1))
        attended_words = self.read_words(image_vector, word_states, mask)
        return torch.cat([attended_words, self.read_cells(text_vector, self.project(patches))], 1)


class Mgnns(ClassificationNetwork[MgnnsSettings, WordGraph]):
    random_crop = True

    def __init__(self, settings: MgnnsSettings, train: Sequence[Example], context: Context) -> None:
        super().__init__(settings, context)
        self.vocabulary = Vocabulary(settings, train)
        train_texts = self.vocabulary.tokenize_samples(train)
        self.pair_indices = graphs.index_associated_pairs([text.token_ids for text in train_texts])
        self.objects, self.scenes = backbones = [
            Backbone(name, None, head=True).to(context.runtime.device).requires_grad_(settings.train_backbone)
            for name in (settings.backbone, settings.scene_backbone)
        ]
        concept_graphs = [
            graphs.build_concept_graph(self.objects, train, 80, 0.6, scenes_only=False),
            graphs.build_concept_graph(self.scenes, train, 365, 0.5, scenes_only=True),
        ]
        # Set after the graphs are built, so that concepts are detected at each backbone's native resolution.
        self.objects.image_size = self.scenes.image_size = settings.image_size
        word_vectors, label_vectors, *concept_vectors = self.vocabulary.load_vectors(
            list(context.brief.label_words.values()), *(graph.names for graph in concept_graphs)
        )
        self.text_graph = TextGraphEncoder(word_vectors.clone(), len(self.pair_indices))
        self.recurrent = BidirectionalLstm(layer_count=2)
        # The channels share the first graph convolution, and the second if their backbones have the same width.
        self.first = nn.Linear(WORD_WIDTH, GRAPH_WIDTH, bias=False)
        self.second = nn.ModuleDict(
            {str(backbone.width): nn.Linear(GRAPH_WIDTH, backbone.width, bias=False) for backbone in backbones}
        )
        self.channels = nn.ModuleList(
            ImageChannel(backbone.width, graph.adjacency, vectors, label_vectors)
            for backbone, graph, vectors in zip(backbones, concept_graphs, concept_vectors, strict=True)
        )
        self.head = nn.Sequential(
            nn.Linear(4 * WORD_WIDTH, WORD_WIDTH), nn.Dropout(0.5), FullPrecisionLinear(WORD_WIDTH, len(label_vectors))
        )
        factors = {"text_graph": 10, "recurrent": 10, "objects": 0.1, "scenes": 0.1}
        self.learning_rates = {name: factor * settings.learning_rate for name, factor in factors.items()}

    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[WordGraph]:
        word_graphs = []
        for text in self.vocabulary.tokenize_samples(samples):
            node_indices = {word_id: index for index, word_id in enumerate(dict.fromkeys(text.token_ids))}
            edges = [
                (node_indices[target], source, self.pair_indices.get((target, source), 0))
                for target, source in dict.fromkeys(graphs.iterate_word_pairs(text.token_ids))
            ]
            word_graphs.append(WordGraph(text.token_ids, text.truncated, torch.tensor(edges), len(node_indices)))
        return word_graphs

    def compute_logits(self, batch: SampleBatch[WordGraph]) -> Tensor:
        word_ids, mask = pad_rows([text.token_ids for text in batch.texts], self.device)
        text_vector = self.text_graph(batch.texts)
        word_states = self.recurrent(self.text_graph.embedding(word_ids), mask)
        channel_outputs = []
        for channel, backbone in zip(self.channels, (self.objects, self.scenes), strict=True):
            graph_layers = self.first, self.second[str(backbone.width)]
            channel_outputs.append(channel(batch.encode_images(backbone), graph_layers, text_vector, word_states, mask))
        logits: Tensor = self.head(torch.cat(channel_outputs, 1))
        return logits
