"""Builds untrained supervised networks of tiny size."""

import torch
from helpers import plan_candidate

TASK_BY_PRESET = {
    **dict.fromkeys(["dtca", "aom", "dqpsa"], "demo-mabsa"),
    **dict.fromkeys(["tombert", "ef-catrbert"], "demo-aspect"),
    **dict.fromkeys(["lxmert", "mvan", "mgnns", "probe"], "demo-coarse"),
}


def get_task_settings(preset):
    return {"images": "captions"} if preset == "ef-catrbert" else {}


def build_network(preset, tiny_settings, **overrides):
    """Return the untrained network of `preset` in evaluation mode, and six training examples with distinct images."""
    settings = tiny_settings(preset) | overrides
    candidate = plan_candidate(preset, settings, TASK_BY_PRESET[preset], get_task_settings(preset))
    model = candidate.create_model()
    train = candidate.inputs.training.train
    torch.manual_seed(0)
    model._build_network(train, candidate.context)
    return model.network.eval(), [*train[:3], *train[-3:]]


def build_batch(network, samples):
    return network.build_batch(samples, network.tokenize_samples(samples))
