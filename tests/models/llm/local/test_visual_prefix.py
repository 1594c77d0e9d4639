import json
from dataclasses import replace

import pytest
from local_llm import assert_same_predictions


@pytest.fixture
def fit_prefix_model(fit_llm, tiny_checkpoint):
    """Return a function that fits a text model with a visual prefix. The trained projector is cached between tests."""
    settings = {
        "picture": "prefix",
        "layout": "completion",
        "vision_encoder": tiny_checkpoint("vit"),
        "corpus": "demo",
        "pretraining": {"epochs": 8, "learning_rate": 0.01},
    }
    return lambda **overrides: fit_llm("llama", **settings, **overrides)


@pytest.mark.parametrize("projector", ["trained", "random"])
def test_visual_prefix_gives_same_predictions_on_both_engines(fit_prefix_model, projector):
    model, samples = fit_prefix_model(projector=projector)
    reference, _ = fit_prefix_model(projector=projector, fast=False)
    assert_same_predictions(model.predict(samples), reference.predict(samples))


@pytest.mark.parametrize("projector", ["trained", "random"])
def test_visual_prefix_makes_probabilities_depend_on_image(fit_prefix_model, projector):
    model, (sample, *_) = fit_prefix_model(projector=projector)
    (with_image,) = model.predict([sample])
    (without_image,) = model.predict([replace(sample, image=None)])
    assert with_image.probabilities != without_image.probabilities


def test_projector_training_reduces_caption_loss(fit_prefix_model):
    model, _ = fit_prefix_model(projector="trained")
    scores = json.loads(model.context.pretrained_weights.with_name("scores.json").read_text())
    assert scores["caption_loss"] < scores["untrained_loss"]
