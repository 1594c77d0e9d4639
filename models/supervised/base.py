"""The base class of the supervised adapters."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from bench import registry
from bench.contracts import Context, Example, Model, Prediction, Sample

from .settings import TextSettings
lazy from ..training.trainer import load_weights, save_weights
lazy from .network import SupervisedNetwork


class SupervisedAdapter[S: TextSettings](Model[S]):
    """Implements the adapter contract by delegating to a `SupervisedNetwork`."""

    network_name: ClassVar[str]
    """The network's "module:Class" in this package. It is imported on first use, since it imports torch."""
    training_facts: dict[str, Any]

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self._build_network(train, context)
        self.training_facts = self.network.fit(train, dev)

    def save(self, directory: Path) -> None:
        save_weights(self.network, directory)

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        self._build_network(train, context)
        load_weights(self.network, directory, context.runtime)

    def predict(self, samples: Sequence[Sample]) -> Iterable[Prediction]:
        return self.network.predict(samples)

    def facts(self) -> Mapping[str, Any]:
        return self.training_facts | self.network.out_of_memory_retry.get_facts()

    def _build_network(self, train: Sequence[Example], context: Context) -> None:
        network_class = registry.import_object(f"{__package__}.{self.network_name}")
        self.network: SupervisedNetwork[Any, Any] = network_class(self.settings, train, context)
        self.training_facts = {}
