"""Recovery from real allocation failures, under a limit on torch's memory."""

from dataclasses import replace

import pytest
import torch
from helpers import fit_model, index_by_id

from bench.contracts import Runtime
from bench.models.training.settings import TrainingSettings
from bench.models.training.trainer import Trainer, create_shuffled_source
from bench.system.timer import Timer


class WideNetwork(torch.nn.Module):
    """Has activations of 16 MB for each item, and two weights."""

    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.tensor([0.5, 0.1]))

    def forward(self, items):
        device = self.weights.device
        inputs = torch.tensor(items, device=device)[:, None] * torch.linspace(0, 1, 2**22, device=device)
        return (inputs * self.weights[0] + self.weights[1]).sin().mean()


def test_training_accumulates_gradients_to_the_same_weights(device, limit_memory):
    def train_network():
        network = WideNetwork()
        source = create_shuffled_source([index / 16 for index in range(16)], 0, lambda items, _: items, len)
        trainer = Trainer(TrainingSettings(learning_rate=0.1, batch_size=16, epochs=3), Runtime(device), seed=0)
        return trainer.fit(network, source, lambda: 0), network.weights.tolist()

    _, expected = limit_memory(train_network, 0.4)
    facts, actual = train_network()
    assert facts["micro_batch_size"] < 16
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "task"), [("pvlm", "demo-coarse"), ("llama2", "demo-mabsa")])
def test_prediction_continues_with_smaller_batches(device, limit_memory, tiny_settings, name, task):
    settings = tiny_settings(name) | ({"stop_early": False, "max_new_tokens": 8} if name == "llama2" else {})
    model, samples = fit_model(name, settings, task, device=device)
    # A tiny model needs large inputs to exceed the allocator's 20 MB segments.
    if name == "pvlm":
        model.classifier.network.vision.backbone.image_size = 512
    padding = " the picture is good" * (10 if name == "llama2" else 0)
    samples = [replace(samples[index % len(samples)], id=str(index)) for index in range(512)]
    samples = [replace(sample, text=f"{sample.id} {sample.text}{padding}") for sample in samples]
    expected = limit_memory(lambda: index_by_id(model.predict(samples)), 0.6)
    with Timer(device) as timer:
        actual = index_by_id(model.predict(samples))
    assert timer.ran_out_of_memory
    assert actual.keys() == expected.keys()
    assert sum((actual[key].label, actual[key].answer) != (p.label, p.answer) for key, p in expected.items()) <= 2
