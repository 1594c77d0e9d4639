"""Gemma 3 (arXiv:2503.19786), in which the tokens of an image attend to each other in both directions.

Its embedding module applies the embedding scale, and its attention layers pass their own sliding window.
"""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from ..image_features import ImageFeatures
from .base import Architecture


class Gemma3Architecture(Architecture):
    def encode_images(self, image_inputs: Mapping[str, Tensor]) -> list[ImageFeatures]:
        return [replace(features, is_bidirectional=True) for features in super().encode_images(image_inputs)]
