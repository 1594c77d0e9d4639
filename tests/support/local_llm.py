"""Constants and assertions that the tests of local language models share."""

from dataclasses import replace

import pytest
import torch
from helpers import index_by_id

# The tiny checkpoints that the shared-prefix engine supports.
TEXT_ARCHITECTURES = ["llama", "mistral", "qwen2", "qwen3"]
VISION_ARCHITECTURES = ["llava", "idefics3"]
ALL_VISION_ARCHITECTURES = [*VISION_ARCHITECTURES, "qwen_vl"]

# Task settings.
SINGLE_TOKEN_LABELS = {"label_words": {"negative": "a", "neutral": "b", "positive": "c"}}
MULTI_TOKEN_LABELS = {"label_words": {"negative": "no", "neutral": "no good", "positive": "the picture is good"}}


def assert_same_predictions(actual_predictions, expected_predictions):
    """Assert equality in any order, with a relative tolerance for probabilities."""
    actual_by_id = index_by_id(actual_predictions)
    expected_by_id = index_by_id(expected_predictions)
    assert actual_by_id.keys() == expected_by_id.keys()
    for sample_id, actual in actual_by_id.items():
        expected = expected_by_id[sample_id]
        assert (actual.probabilities or {}) == pytest.approx(expected.probabilities or {}, rel=2e-3, abs=1e-30)
        assert replace(actual, probabilities=None) == replace(expected, probabilities=None)


def compute_centered_logits(model, samples):
    """Return the [samples, labels] log-probabilities, minus the mean of each row."""
    predictions = index_by_id(model.predict(samples))
    log_probs = torch.tensor([list(predictions[sample.id].probabilities.values()) for sample in samples]).log()
    return log_probs - log_probs.mean(1, keepdim=True)
