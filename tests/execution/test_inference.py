"""Validation of a model's predictions."""

import math
from types import SimpleNamespace

import pytest

from bench import BenchError
from bench.contracts import Brief, Prediction, Sample, SubwordAspect
from bench.execution.inference import predict_samples


def validate_prediction(prediction, kind):
    model = SimpleNamespace(predict=lambda _: [prediction])
    brief = Brief(kind, ("bad", "good"), {}, None, "good", "none")
    return predict_samples(model, [Sample("1", "baker's tea")], brief)["1"]


@pytest.mark.parametrize("probability", [math.nan, math.inf, -math.inf])
def test_predict_samples_rejects_a_non_finite_probability(probability):
    with pytest.raises(BenchError, match="sample 1: the probability of 'good' is"):
        validate_prediction(Prediction("1", "bad", probabilities={"bad": 0.5, "good": probability}), "coarse")


def test_predict_samples_preserves_character_offsets():
    prediction = Prediction("1", aspects=(SubwordAspect("baker", "good", 0, 1, 0, 5),))
    assert validate_prediction(prediction, "mabsa") == prediction


def test_predict_samples_rejects_character_offsets_outside_the_text():
    with pytest.raises(BenchError, match="char_start 8 and char_end 12 do not select a term"):
        validate_prediction(Prediction("1", aspects=(SubwordAspect("tea", "good", 1, 2, 8, 12),)), "mabsa")
