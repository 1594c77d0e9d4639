"""The fast path on the device, against transformers' `generate` on the CPU in float32."""

from statistics import fmean

import pytest
from helpers import fit_model, index_by_id
from local_llm import ALL_VISION_ARCHITECTURES, MULTI_TOKEN_LABELS, SINGLE_TOKEN_LABELS, assert_same_predictions

ARCHITECTURES = ["llama", "qwen3", *ALL_VISION_ARCHITECTURES]
WORKLOADS = {
    "single-token-ranking": ("demo-aspect", SINGLE_TOKEN_LABELS, {}),
    "sequence-ranking": ("demo-aspect", MULTI_TOKEN_LABELS, {}),
    "free-decoding": ("demo-mabsa", {}, {"decoding": "free"}),
    "constrained-decoding": ("demo-mabsa", {}, {"max_new_tokens": 60}),
}


@pytest.fixture
def predict_workload(tiny_checkpoint):
    def predict_samples(architecture, workload, device, precision="float32", **overrides):
        task, task_settings, settings = WORKLOADS[workload]
        has_images = architecture in ALL_VISION_ARCHITECTURES
        defaults = {
            "use": "smolvlm",
            "checkpoint": tiny_checkpoint(architecture),
            "picture": "native" if has_images else "none",
            "demonstration_pictures": has_images,
            "layout": "completion" if architecture == "llama" else "turns",
            "shots": 2,
            "max_new_tokens": 12,
            "calibrate": False,
            "class_prior": "uniform",
        }
        run = {"limit": 9, "device": device, "precision": precision}
        model, samples = fit_model("llm", defaults | settings | overrides, task, task_settings, **run)
        return index_by_id(model.predict(samples))

    return predict_samples


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_float32_matches_generate_on_the_cpu(device, predict_workload, architecture, workload):
    expected = predict_workload(architecture, workload, "cpu", fast=False)
    for settings in ({}, {"batch_size": 4}, {"fast": False}):  # with four slots, finished rows are replaced
        actual = predict_workload(architecture, workload, device, **settings)
        assert_same_predictions(actual.values(), expected.values())


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "llava"])
def test_half_precision_is_close_to_generate_on_the_cpu(device, predict_workload, architecture, workload, precision):
    expected = predict_workload(architecture, workload, "cpu", fast=False)
    actual = predict_workload(architecture, workload, device, precision)
    pairs = [(actual[sample_id], prediction) for sample_id, prediction in expected.items()]
    if workload.endswith("ranking"):
        errors = [abs(a.probabilities[label] - p) for a, e in pairs for label, p in e.probabilities.items()]
        assert fmean(errors) < 0.05
    else:  # one rounded near tie changes the rest of an answer, so only its start is compared
        assert fmean(a.answer[:6] == e.answer[:6] for a, e in pairs) > 0.5
