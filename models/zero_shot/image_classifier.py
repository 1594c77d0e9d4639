"""Classifies images by their similarity to label prompts (Radford et al., 2021; Zhai et al., 2023)."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.contracts import Runtime
from bench.errors import BenchError

from ..common import checkpoints
from ..common.batching import OutOfMemoryRetry, prefetch_results, run_inference
from ..common.precision import cast_frozen_layers, create_autocast
from ..vision.backbones import CPU_BATCH_SIZE, ImageView, Pixels
from ..vision.dual_encoder import DualEncoder

ACCELERATOR_BATCH_SIZE = 64
# Two unit vectors that are closer than this come from the same tokens.
MIN_LABEL_DISTANCE = 1e-5


class ImageClassifier:
    """The frozen CLIP or SigLIP `checkpoint`. `prompts` has the prompts of each label, which are encoded once."""

    def __init__(
        self, checkpoint: str, prompts: Sequence[Sequence[str]], runtime: Runtime, retry: OutOfMemoryRetry
    ) -> None:
        self.runtime = runtime
        self.retry = retry
        self.encoder = DualEncoder(checkpoint, checkpoints.load_model_config(checkpoint).vision_config.image_size)
        cast_frozen_layers(self.encoder.to(runtime.device).requires_grad_(False), runtime)
        with create_autocast(runtime):
            embeddings = self.encoder.embed_texts([*itertools.chain(*prompts)]).cpu()
        means = torch.stack([group.mean(0) for group in embeddings.split([*map(len, prompts)])])
        label_embeddings = nn.functional.normalize(means)
        if (torch.pdist(label_embeddings) < MIN_LABEL_DISTANCE).any():
            token_limit = self.encoder.both.config.text_config.max_position_embeddings
            raise BenchError(
                f"two labels have the same `prompts` after lowercasing and truncation to {token_limit} tokens."
                " Shorten `prompts` or the task's `question`."
            )
        # [width, labels]. SigLIP's logit bias is the same for every label, so it cancels in the softmax.
        self.weight: Tensor = (self.encoder.both.logit_scale.exp().cpu() * label_embeddings.T).double()

    def iterate_probabilities(self, images: Sequence[Path | None]) -> Iterator[list[float]]:
        """Yield the label probabilities of each of `images`, in order. None is a blank image."""
        batch_size = CPU_BATCH_SIZE if self.runtime.device == "cpu" else ACCELERATOR_BATCH_SIZE
        batches = list(itertools.batched(map(ImageView, images), batch_size, strict=False))
        for views, pixels in zip(batches, prefetch_results(self.encoder.decode_images, batches), strict=True):
            embeddings = run_inference(partial(self._embed_images, pixels), views, self.runtime, self.retry)
            yield from (torch.stack(embeddings).double() @ self.weight).softmax(1).tolist()

    def _embed_images(self, pixels: Pixels, views: Sequence[ImageView]) -> Sequence[Tensor]:
        embeddings: Tensor = self.encoder(views, pixels)[:, 0]
        return embeddings.cpu().unbind()
