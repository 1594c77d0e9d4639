from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, PartialState
from helpers import fit_model

from bench.contracts import Runtime
from bench.models.training.settings import TrainingSettings
from bench.models.training.trainer import Trainer, create_shuffled_source

DEV_SCORES = [1, 5, 3, 5, 4, 4, 9]


class ConstantGradientNetwork(torch.nn.Linear):
    """Has one weight, which changes at every step."""

    def __init__(self):
        super().__init__(1, 1, bias=False)

    def forward(self, _):
        return self.weight.sum()


def fit_with_dev_scores(network, state_file=None):
    """Train with `patience=2` on `DEV_SCORES`. Return the facts, and the weight at each evaluation."""
    scores = iter(DEV_SCORES)
    weights = []

    def evaluate_dev():
        weights.append(network.weight.item())
        return next(scores)

    trainer = Trainer(TrainingSettings(learning_rate=0.1, patience=2), Runtime(), seed=0)
    return trainer.fit(
        network, create_shuffled_source([0], 0, lambda items, _: items), evaluate_dev, state_file=state_file
    ), weights


def test_fit_restores_latest_best_weights():
    network = ConstantGradientNetwork()
    facts, weights = fit_with_dev_scores(network)
    assert facts["best_epoch"] == 4
    assert network.weight.item() == weights[3]


def test_fit_stops_early_after_consecutive_scores_below_best():
    facts, _ = fit_with_dev_scores(ConstantGradientNetwork())
    assert facts["dev_scores"] == [1, 5, 3, 5, 4, 4]


def test_fit_skips_evaluation_before_selection_start(tiny_settings):
    model, _ = fit_model("pf", tiny_settings("pf") | {"epochs": 8, "selection_start": 0.75}, limit=2)
    assert len(model.facts()["dev_scores"]) == 3
    assert model.facts()["best_epoch"] >= 6


def test_state_file_keeps_released_keys():
    fit_with_dev_scores(ConstantGradientNetwork(), Path("state.pt"))
    _, optimizer_state, _, trainer_state = torch.load("state.pt")
    assert trainer_state.keys() == {"step", "best_step", "best_score", "best_weights", "dev_scores", "stale"}
    assert optimizer_state["param_groups"][0]["peak"] == 0.1


@pytest.fixture
def bfloat16_accelerate_state():
    """Initialise accelerate's global state with a precision that conflicts with float32."""
    AcceleratorState._reset_state(reset_partial_state=True)
    Accelerator(cpu=True, mixed_precision="bf16")
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def test_private_accelerate_reset_state_clears_global_state(bfloat16_accelerate_state):
    with pytest.raises(ValueError, match="already been initialized"):
        Accelerator(cpu=True, mixed_precision="no")
    AcceleratorState._reset_state(reset_partial_state=True)
    assert not AcceleratorState._shared_state
    assert not PartialState._shared_state
    assert Accelerator(cpu=True, mixed_precision="no").mixed_precision == "no"


def test_trainer_overrides_precision_of_earlier_accelerator(bfloat16_accelerate_state):
    assert Trainer(TrainingSettings(), Runtime("cpu", "float32"), seed=0).accelerator.mixed_precision == "no"
