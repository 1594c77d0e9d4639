"""The encoded images of a prompt, with the properties that affect the decoder's positions, mask and layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class ImageFeatures:
    embeddings: Tensor
    """The [image tokens, hidden size] input embeddings."""
    is_bidirectional: bool = False
    """Whether each token also attends to the later tokens of its image."""
    positions: Tensor | None = None
    """The [axes, image tokens] rotary positions on the CPU, counted from 0. None means consecutive positions."""
    layer_embeddings: Sequence[Tensor] = ()
    """For each of the decoder's first layers, the [image tokens, hidden size] values that are added to its output."""

    @property
    def position_shift(self) -> int:
        """The number of rotary positions that the image spans, minus its token count."""
        return 0 if self.positions is None else int(self.positions.max()) + 1 - len(self.embeddings)


class ImageSpan(NamedTuple):
    """The tokens [start, end) of a sequence, which hold `features`."""

    start: int
    features: ImageFeatures

    @property
    def end(self) -> int:
        return self.start + len(self.features.embeddings)

    def shift_start(self, offset: int) -> ImageSpan:
        """Return the span with `offset` added to its indices."""
        return ImageSpan(self.start + offset, self.features)


@dataclass(frozen=True)
class EmbeddedPrompt:
    embeddings: Tensor
    """[tokens, hidden size], including the images' tokens."""
    images: Sequence[ImageSpan] = ()

    def __len__(self) -> int:
        return len(self.embeddings)

    def split_chunks(self, max_length: int) -> Iterator[EmbeddedPrompt]:
        """Yield consecutive chunks of at most `max_length` tokens, except that no image is split."""
        start = 0
        while start < len(self):
            end = start + max_length
            for image in self.images:
                if image.start < end < image.end:
                    end = image.start if image.start > start else image.end
            images = [image.shift_start(-start) for image in self.images if start <= image.start < end]
            yield EmbeddedPrompt(self.embeddings[start:end], images)
            start = end
