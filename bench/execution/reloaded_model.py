"""Keeps a fitted model on disk while a search fits its other candidates on the same device."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.contracts import Context, Example, Failure, Model, Prediction, Sample
from bench.execution.inference import read_facts


class ReloadedModel(Model[Any]):
    """The saved state and the facts of `fitted`, without a reference to it. It predicts after `load_into`."""

    def __init__(self, fitted: Model[Any]) -> None:
        super().__init__(fitted.settings)
        self.directory = Path(tempfile.mkdtemp(prefix="bench-search-"))
        weakref.finalize(self, shutil.rmtree, self.directory, ignore_errors=True)
        fitted.save(self.directory)
        self.training_facts = read_facts(fitted)  # `load` does not restore them

    def load_into(self, model: Model[Any], train: Sequence[Example], context: Context) -> None:
        """Load the saved state into the unfitted `model`, which then makes the predictions."""
        model.load(self.directory, train, context)
        self.model = model

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        raise TypeError("a ReloadedModel wraps a model that is already fitted")

    def predict(self, samples: Sequence[Sample]) -> Iterable[Prediction | Failure]:
        return self.model.predict(samples)

    def facts(self) -> Mapping[str, Any]:
        return {**self.model.facts(), **self.training_facts}

    def save(self, directory: Path) -> None:
        shutil.copytree(self.directory, directory, dirs_exist_ok=True)
