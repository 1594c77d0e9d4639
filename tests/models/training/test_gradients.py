from pathlib import Path

import pytest
import torch

from bench.contracts import Runtime
from bench.errors import BenchError
from bench.models.training.settings import TrainingSettings
from bench.models.training.trainer import Trainer, create_shuffled_source

# Each item has a different number of loss terms.
ITEMS = [torch.arange(1.0, length + 2) for length in range(7)]


class LimitedMemoryNetwork(torch.nn.Module):
    """Runs out of memory above `max_item_count` items, in the backward pass, after one gradient is accumulated."""

    def __init__(self, max_item_count):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(0.5))
        self.bias = torch.nn.Parameter(torch.tensor(0.1))
        self.max_item_count = max_item_count

    def forward(self, items):
        def check_memory(_):
            if len(items) > self.max_item_count:
                raise RuntimeError("MPS backend out of memory")

        products = torch.cat(list(items)) * self.weight
        products.register_hook(check_memory)
        return (products + self.bias).sin().mean()


def fit_network(network, count_loss_terms=lambda items: sum(map(len, items)), state_file=None):
    source = create_shuffled_source(ITEMS, 0, lambda items, _: items, count_loss_terms)
    trainer = Trainer(TrainingSettings(learning_rate=0.1, batch_size=7, steps=4, eval_steps=4), Runtime(), seed=0)
    return trainer.fit(network, source, lambda: 0, state_file=state_file)


def test_accumulation_after_out_of_memory_matches_whole_batches():
    reference, network = LimitedMemoryNetwork(7), LimitedMemoryNetwork(3)
    assert "micro_batch_size" not in fit_network(reference)
    assert fit_network(network)["micro_batch_size"] == 3
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


def test_out_of_memory_is_reported_if_the_loss_cannot_be_accumulated():
    with pytest.raises(BenchError, match=r"at batch size 7, .* Lower `batch_size`"):
        fit_network(LimitedMemoryNetwork(3), None)


def test_out_of_memory_is_reported_at_batch_size_one():
    with pytest.raises(BenchError, match=r"at batch size 1\. Use a smaller `checkpoint`"):
        fit_network(LimitedMemoryNetwork(0))


def test_diverged_loss_is_reported_with_its_step_before_state_is_saved():
    network = LimitedMemoryNetwork(7)
    factors = [1, torch.nan, 1, 1]
    network.register_forward_hook(lambda _module, _inputs, loss: loss * factors.pop(0))
    with pytest.raises(BenchError, match="the loss is nan at step 1"):
        fit_network(network, state_file=Path("state.pt"))
    assert not factors  # the loss was not read at each step
    assert not Path("state.pt").exists()
