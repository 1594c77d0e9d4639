import weakref
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import plan_candidate

from bench.contracts import Model, Needs, Prediction, Runtime
from bench.execution.fitting import fit_model


class ThresholdModel(Model):
    """Predicts the gold label of the first `settings` dev samples."""

    instances = None
    live_counts = None

    def fit(self, train, dev, context):
        self.load(None, train, context)
        self.labels = {example.id: example.label for example in dev[: self.settings]}
        self.training_facts = {"threshold": self.settings}

    def load(self, directory, train, context):
        self.instances.add(self)
        self.live_counts.append(len(self.instances))
        self.training_facts = {}
        if directory:
            self.labels = dict(line.split("\t") for line in (directory / "labels").read_text().splitlines())

    def predict(self, samples):
        return [Prediction(sample.id, self.labels.get(sample.id)) for sample in samples]

    def facts(self):
        return self.training_facts


class SavingModel(ThresholdModel):
    def save(self, directory):
        (directory / "labels").write_text("".join(f"{key}\t{label}\n" for key, label in self.labels.items()))


@pytest.mark.parametrize("adapter_class", [ThresholdModel, SavingModel])
@pytest.mark.parametrize(("thresholds", "load_count"), [((1, 3, 2), 4), ((1, 2, 3), 3)])
def test_search_keeps_one_model_on_a_gpu(monkeypatch, adapter_class, thresholds, load_count):
    monkeypatch.setattr(ThresholdModel, "live_counts", [])
    monkeypatch.setattr(ThresholdModel, "instances", weakref.WeakSet())
    base = plan_candidate("majority", {})
    base = replace(
        base, adapter_class=adapter_class, needs=Needs(), context=replace(base.context, runtime=Runtime("mps"))
    )
    fitted = fit_model([replace(base, settings=value, choice={"threshold": value}) for value in thresholds])
    assert ThresholdModel.live_counts == [1] * load_count
    assert fitted.candidate.choice == fitted.model.facts() == {"threshold": 3}
    assert sum(bool(prediction.label) for prediction in fitted.model.predict(base.inputs.training.dev)) == 3
    if adapter_class.supports_saving():
        fitted.model.save(Path())
        assert len(Path("labels").read_text().splitlines()) == 3
