"""The base class of the classifiers that fit logistic regression on the features of frozen encoders."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, cast

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from bench.contracts import Context, Example, Prediction, Sample
from bench.errors import BenchError
from bench.system import console

from ..common.precision import create_autocast
from .feature_store import FeatureCache, FeatureStore
from .network import ClassificationNetwork, SampleBatch
from .settings import TextSettings
from .text import TokenizedText

# The bias of a label that is absent from the training data.
ABSENT_LABEL_BIAS = -1e4


class LinearParameters(NamedTuple):
    weight: Tensor
    """[labels, width]"""
    bias: Tensor
    """[labels]"""


class FeatureTable[E: Sample](NamedTuple):
    samples: list[E]
    """In batch order, which differs from the input order."""
    features: Tensor
    """[samples, width], on the CPU."""


class LinearHeadClassifier[S: TextSettings, T: TokenizedText](ClassificationNetwork[S, T]):
    """The seeds of a row share the encoders, and all runs of a grid share their features."""

    head: nn.Module
    head_fields: ClassVar[frozenset[str]]
    """The settings that do not affect the features of given token ids or of a given image."""

    def __init__(self, settings: S, context: Context) -> None:
        super().__init__(settings, context)
        encoder_settings = settings.model_dump_json(exclude=set(self.head_fields))
        self.encoder_key = type(self), encoder_settings, context.brief.images, context.runtime
        self.feature_cache = FeatureCache()

    @abstractmethod
    def extract_features(self, batch: SampleBatch[T]) -> Tensor:
        """Return the [samples, width] input of `head` for `batch`. Texts are encoded through `feature_cache`."""

    def load_shared_encoders[E](self, load_encoders: Callable[[], E]) -> E:
        """Return the result of `load_encoders`, which is called once for all seeds of the row. It must be frozen."""
        row_state = self.context.row_state if self.context.allow_cache else {}
        key = self.encoder_key, repr(self.settings)
        if row_state.get(LinearHeadClassifier, (None,))[0] != key:
            row_state.pop(LinearHeadClassifier, None)  # a search keeps only one candidate's encoders
            row_state[LinearHeadClassifier] = key, load_encoders()
        return cast(E, row_state[LinearHeadClassifier][1])

    def compute_logits(self, batch: SampleBatch[T]) -> Tensor:
        logits: Tensor = self.head(self.extract_features(batch))
        return logits

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        """Yield a prediction for each of `samples`.

        In a grid, the first pass with these settings over these samples reads no shared features, so that it is timed.
        """
        texts = self.tokenize_samples(samples)
        store = self.get_feature_store()
        pass_key = self.encoder_key, repr(self.settings), hash(_list_inputs(samples, texts))
        shared_cache = self._select_shared_cache(samples, texts)
        is_cached = pass_key in store.timed_passes
        cache = self._activate_cache(shared_cache if is_cached else FeatureCache())
        for prediction in self._iterate_predictions(samples, texts):
            yield replace(prediction, cached=is_cached)
        shared_cache.add_features(cache)
        store.timed_passes.add(pass_key)

    def build_feature_table[E: Sample](self, samples: Sequence[E]) -> FeatureTable[E]:
        """Return `samples`, reordered by batch, with their features."""
        texts = self.tokenize_samples(samples)
        self._activate_cache(self._select_shared_cache(samples, texts))
        ordered_samples: list[E] = []
        features = []
        with (
            console.show_progress("Encoding", len(samples), 0) as advance,
            torch.no_grad(),
            create_autocast(self.context.runtime),
        ):
            for batch in self.iterate_batches(samples, texts):
                ordered_samples += cast(Sequence[E], batch.samples)
                features.append(self.extract_features(batch).cpu())
                for _ in batch.samples:
                    advance()
        return FeatureTable(ordered_samples, torch.cat(features))

    def get_feature_store(self) -> FeatureStore:
        """Return the store of the grid, or an empty one if `context.allow_cache` is False."""
        grid_state = self.context.grid_state if self.context.allow_cache else {}
        store: FeatureStore = grid_state.setdefault(FeatureStore, FeatureStore())
        return store

    def _select_shared_cache(self, samples: Sequence[Sample], texts: Sequence[T]) -> FeatureCache:
        # In 16 bits, a sample's batch affects its features visibly, so only equal lists of inputs share them.
        inputs_hash = None if self.context.runtime.dtype_name == "float32" else hash(_list_inputs(samples, texts))
        return self.get_feature_store().select_cache((self.encoder_key, inputs_hash))

    def _activate_cache(self, cache: FeatureCache) -> FeatureCache:
        self.feature_cache = cache
        for backbone in self._list_backbones():
            backbone.feature_cache = cache.images
        return cache


def _list_inputs(samples: Sequence[Sample], texts: Sequence[TokenizedText]) -> Hashable:
    return tuple((sample.image, *text.token_ids) for sample, text in zip(samples, texts, strict=True))


def require_two_labels(examples: Sequence[Example]) -> None:
    """Raise `BenchError` if `examples` have fewer than two distinct labels."""
    if (label_count := len({example.label for example in examples})) < 2:
        raise BenchError(
            f"a linear head requires at least 2 distinct training labels, and the data has {label_count}."
            " Add training samples with another label."
        )


def extract_linear_parameters(regression: LogisticRegression, label_count: int) -> LinearParameters:
    """Return the parameters, for `label_count` labels, of a fitted `regression` whose classes are label indices."""
    weight = torch.zeros(label_count, regression.n_features_in_)
    bias = torch.full((label_count,), ABSENT_LABEL_BIAS)
    # In binary regression, only the second class has coefficients.
    rows = regression.classes_[-len(regression.coef_) :].tolist()
    bias[regression.classes_.tolist()] = 0
    weight[rows] = torch.tensor(regression.coef_).float()
    bias[rows] = torch.tensor(regression.intercept_).float()
    return LinearParameters(weight, bias)
