"""MGNNS's word and concept graphs, which are built from the training split only."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from timm.data.imagenet_info import ImageNetInfo
from torch import Tensor

from bench.contracts import Sample
from bench.errors import BenchError

from ..vision.backbones import Backbone, ImageView

WINDOW_RADIUS = 5
TOP_CLASS_COUNT = 5
NEIGHBOUR_WEIGHT = 0.2
CLASSIFICATION_BATCH_SIZE = 64
IMAGENET_CLASS_COUNT = 1000
# The ImageNet classes that are scenes, for a scene backbone that was trained on ImageNet.
IMAGENET_SCENE_CLASSES = (
    "alp, bakery, barbershop, barn, beacon, boathouse, bookshop, breakwater, butcher shop, castle, church, cinema,"
    " cliff, cliff dwelling, confectionery, coral reef, dam, dock, fountain, geyser, greenhouse, grocery store,"
    " home theater, lakeside, library, lumbermill, maze, megalith, monastery, mosque, palace, patio, pier,"
    " planetarium, prison, promontory, restaurant, sandbar, seashore, shoe shop, stage, steel arch bridge, stupa,"
    " suspension bridge, tobacco shop, toyshop, triumphal arch, valley, viaduct, volcano, yurt"
)


def iterate_word_pairs(word_ids: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield each of `word_ids` paired with each word within `WINDOW_RADIUS` of it, including itself."""
    for index, word_id in enumerate(word_ids):
        window = word_ids[max(index - WINDOW_RADIUS, 0) : index + WINDOW_RADIUS + 1]
        yield from ((word_id, neighbour_id) for neighbour_id in window)


def index_associated_pairs(sequences: Sequence[Sequence[int]]) -> dict[tuple[int, int], int]:
    """Return a 1-based index for each word pair in `sequences` that occurs at least twice and has a positive PMI."""
    pair_counts = Counter(pair for word_ids in sequences for pair in iterate_word_pairs(word_ids) if pair[0] != pair[1])
    word_counts: Counter[int] = Counter()
    for (word_id, _), count in pair_counts.items():
        word_counts[word_id] += count
    total = pair_counts.total()
    associated_pairs = (
        (first, second)
        for (first, second), count in pair_counts.items()
        if count >= 2 and count * total > word_counts[first] * word_counts[second]
    )
    return {pair: index for index, pair in enumerate(sorted(associated_pairs), 1)}


@dataclass(frozen=True)
class ConceptGraph:
    names: list[str]
    adjacency: Tensor
    """[concepts, concepts], symmetrically normalised."""


def build_concept_graph(
    backbone: Backbone, train: Sequence[Sample], concept_count: int, threshold: float, *, scenes_only: bool
) -> ConceptGraph:
    """Return the graph of the `concept_count` classes that `backbone` predicts most often for the images of `train`.

    An edge links two classes if the probability of one, given the other, is at least `threshold`. `scenes_only`
    restricts an ImageNet classifier to `IMAGENET_SCENE_CLASSES`.
    """
    class_names = _get_class_names(backbone, scenes_only)
    views = dict.fromkeys(ImageView(sample.image) for sample in train)
    view_batches = itertools.batched(views, CLASSIFICATION_BATCH_SIZE, strict=False)
    scores = torch.cat([backbone.classify_images(batch)[:, list(class_names)].cpu() for batch in view_batches])
    detections = torch.zeros_like(scores).scatter_(1, scores.topk(min(TOP_CLASS_COUNT, len(class_names))).indices, 1)
    selected = detections.sum(0).argsort(descending=True, stable=True)[:concept_count]
    cooccurrence = detections[:, selected].T @ detections[:, selected]
    edges = (cooccurrence / cooccurrence.diagonal().clamp(min=1)[:, None] >= threshold).float().fill_diagonal_(0)
    adjacency = NEIGHBOUR_WEIGHT * edges / edges.sum(0).clamp(min=1) + (1 - NEIGHBOUR_WEIGHT) * torch.eye(len(selected))
    scale = adjacency.sum(1).rsqrt()
    names = list(class_names.values())
    return ConceptGraph([names[index] for index in selected.tolist()], scale[:, None] * adjacency * scale)


def _get_class_names(backbone: Backbone, scenes_only: bool) -> dict[int, str]:
    if backbone.is_timm and (label_names := backbone.model.pretrained_cfg.get("label_names")):
        return dict(enumerate(label_names))
    if not (backbone.is_timm and backbone.model.num_classes == IMAGENET_CLASS_COUNT):
        raise BenchError(
            "`backbone` and `scene_backbone` must each be a timm ImageNet classifier,"
            " or a timm model with `label_names` in its config"
        )
    info = ImageNetInfo()
    names = {index: info.index_to_description(index).partition(",")[0] for index in range(IMAGENET_CLASS_COUNT)}
    scene_names = IMAGENET_SCENE_CLASSES.split(", ")
    return {index: name for index, name in names.items() if not scenes_only or name in scene_names}
