"""Base classes of the supervised networks: batching, image decoding, training with selection on dev, and inference.

The class name of a concrete network is the name of its weights file, and the names of submodules, parameters and
buffers are the keys in that file. Renaming either makes saved weights unloadable.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from bench.contracts import Context, Example, Prediction, Sample

from ..common.batching import (
    OutOfMemoryRetry,
    batch_by_token_count,
    get_max_batch_tokens,
    prefetch_results,
    run_inference,
)
from ..common.predictions import build_label_prediction
from ..common.transfer import copy_to_device
from ..training.dev_scoring import create_dev_scorer
from ..training.trainer import create_shuffled_source, fit_on_task
from ..vision.backbones import Backbone, ImageView, Pixels
from .text import TokenizedText

# The cost of one backbone pass, as a number of tokens in an inference batch.
TOKENS_PER_BACKBONE = 16


@dataclass(frozen=True)
class SampleBatch[T: TokenizedText]:
    samples: Sequence[Sample]
    texts: Sequence[T]
    views: Sequence[ImageView]
    pixels: Mapping[Backbone, Pixels]

    @property
    def examples(self) -> Sequence[Example]:
        """The samples of a training batch, which have gold labels."""
        return cast(Sequence[Example], self.samples)

    def encode_images(self, backbone: Backbone) -> Tensor:
        """Return the [samples, patches, width] features that `backbone` computes for the batch's images."""
        features: Tensor = backbone(self.views, self.pixels[backbone])
        return features

    def select_rows(self, indices: Sequence[int]) -> SampleBatch[T]:
        """Return a batch of the samples at `indices`."""
        return SampleBatch(
            [self.samples[index] for index in indices],
            [self.texts[index] for index in indices],
            [self.views[index] for index in indices],
            self.pixels,
        )


class SupervisedNetwork[S, T: TokenizedText](nn.Module, ABC):
    """A subclass builds its layers, tokenises samples, and computes a batch's loss and predictions."""

    random_crop = False
    """Training images are cropped at a random offset."""
    has_sample_mean_loss = False
    """The loss is a mean over independent samples, so gradients can be accumulated over micro-batches."""

    def __init__(self, settings: S, context: Context) -> None:
        super().__init__()
        self.settings = settings
        self.context = context
        self.labels = context.brief.labels
        self.out_of_memory_retry = OutOfMemoryRetry()
        self.learning_rates: dict[str, float] = {}
        """Overrides of `settings.learning_rate`, by submodule name."""

    @abstractmethod
    def tokenize_samples(self, samples: Sequence[Sample]) -> Sequence[T]:
        """Return the text input for each of `samples`."""

    @abstractmethod
    def forward(self, batch: SampleBatch[T]) -> Tensor:
        """Return the training loss on `batch`."""

    @abstractmethod
    def predict_batch(self, batch: SampleBatch[T]) -> Iterable[Prediction]:
        """Return a prediction for each sample of `batch`, in order."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def fit(self, train: Sequence[Example], dev: Sequence[Example]) -> dict[str, Any]:
        """Train on `train`, keep the weights that score best on `dev`, and return the training facts."""
        context = self.context
        train_texts = self.tokenize_samples(train)
        dev_texts = self.tokenize_samples(dev)
        backbones_frozen = self._reset_feature_caches()

        def prepare_batch(indices: Sequence[int], epoch: int) -> SampleBatch[T]:
            # With frozen backbones, every epoch uses the same crop, so that its features are computed once.
            crop_seed = f"{context.seed} {0 if backbones_frozen else epoch}" if self.random_crop else None
            return self.build_batch([train[i] for i in indices], [train_texts[i] for i in indices], crop_seed)

        score_dev = create_dev_scorer(context.brief.kind, dev, lambda: self._iterate_predictions(dev, dev_texts))
        training_settings = cast(Any, self.settings).resolve_epochs(len(train))
        count_loss_terms = len if self.has_sample_mean_loss else None
        training_source = create_shuffled_source(range(len(train)), context.seed, prepare_batch, count_loss_terms)
        return fit_on_task(self, training_settings, context, training_source, score_dev, self.learning_rates)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        """Return an iterator over the predictions for `samples`, longest input first."""
        self._reset_feature_caches()
        return self._iterate_predictions(samples, self.tokenize_samples(samples))

    def build_batch(
        self, samples: Sequence[Sample], texts: Sequence[T], crop_seed: str | None = None
    ) -> SampleBatch[T]:
        """Return a batch of `samples` and their `texts`, with decoded images. `crop_seed` selects random crops."""
        views = [
            ImageView(sample.image, f"{crop_seed} {sample.id}" if crop_seed and sample.image else None)
            for sample in samples
        ]
        pixels = {backbone: backbone.decode_images(views) for backbone in self._list_backbones()}
        return SampleBatch(samples, texts, views, pixels)

    def iterate_batches(self, samples: Sequence[Sample], texts: Sequence[T]) -> Iterator[SampleBatch[T]]:
        """Return inference batches of `samples` and their `texts`, grouped by length and prefetched."""

        def prepare_batch(indices: Sequence[int]) -> SampleBatch[T]:
            return self.build_batch([samples[i] for i in indices], [texts[i] for i in indices])

        budget = get_max_batch_tokens(self.context.runtime)
        index_batches = batch_by_token_count(range(len(samples)), lambda index: self.count_tokens(texts[index]), budget)
        return prefetch_results(prepare_batch, index_batches)

    def count_tokens(self, text: T) -> int:
        """Return the number of tokens that the sample with `text` counts for in an inference batch."""
        return len(text.token_ids) + TOKENS_PER_BACKBONE * len(self._list_backbones())

    def _iterate_predictions(self, samples: Sequence[Sample], texts: Sequence[T]) -> Iterator[Prediction]:
        for batch in self.iterate_batches(samples, texts):
            predict_rows = partial(self._predict_rows, batch)
            indices = range(len(batch.samples))
            predictions = run_inference(predict_rows, indices, self.context.runtime, self.out_of_memory_retry)
            for text, prediction in zip(batch.texts, predictions, strict=True):
                yield replace(prediction, post_cut=text.truncated)

    def _predict_rows(self, batch: SampleBatch[T], indices: Sequence[int]) -> Iterable[Prediction]:
        return self.predict_batch(batch.select_rows(indices))

    def _list_backbones(self) -> list[Backbone]:
        return [module for module in self.children() if isinstance(module, Backbone)]

    def _reset_feature_caches(self) -> bool:
        """Clear the backbones' feature caches, and return whether all backbones are frozen, which enables caching."""
        backbones = self._list_backbones()
        frozen = not any(parameter.requires_grad for backbone in backbones for parameter in backbone.parameters())
        for backbone in backbones:
            backbone.feature_cache = {} if frozen else None
        return frozen


class ClassificationNetwork[S, T: TokenizedText](SupervisedNetwork[S, T]):
    """A network that predicts one label for each sample."""

    has_sample_mean_loss = True

    @abstractmethod
    def compute_logits(self, batch: SampleBatch[T]) -> Tensor:
        """Return the [samples, labels] logits for `batch`."""

    def get_label_indices(self, examples: Sequence[Example]) -> list[int]:
        """Return the index in `labels` of the gold label of each of `examples`."""
        return [self.labels.index(str(example.label)) for example in examples]

    def forward(self, batch: SampleBatch[T]) -> Tensor:
        targets = copy_to_device(torch.tensor(self.get_label_indices(batch.examples)), self.device)
        return nn.functional.cross_entropy(self.compute_logits(batch), targets)

    def predict_batch(self, batch: SampleBatch[T]) -> Iterator[Prediction]:
        for sample, row in zip(batch.samples, self.compute_logits(batch).softmax(-1).tolist(), strict=True):
            yield build_label_prediction(sample.id, self.labels, row)
