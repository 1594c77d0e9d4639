"""The encoders and features that the runs of msap-plus and probe share."""

from dataclasses import replace

import pytest
import torch
from helpers import index_by_id, plan_candidate

from bench.contracts import Runtime
from bench.execution.parameters import count_parameters
from bench.models.supervised import feature_store
from bench.models.supervised.text import TextEncoder, TokenizedText
from bench.models.vision.backbones import Backbone


@pytest.fixture(params=["msap-plus", "probe"])
def candidate(request, tiny_settings):
    return plan_candidate(request.param, tiny_settings(request.param), limit=6)


@pytest.fixture
def encoded_counts(monkeypatch):
    """The number of texts and images that the encoders have processed."""
    counts = {"encode_texts": 0, "_encode_pixels": 0}

    def count_inputs(owner, name):
        method = getattr(owner, name)

        def call_method(self, inputs):
            counts[name] += len(inputs)
            return method(self, inputs)

        monkeypatch.setattr(owner, name, call_method)

    count_inputs(TextEncoder, "encode_texts")
    count_inputs(Backbone, "_encode_pixels")
    return counts


def fit_candidate(candidate, train_slice=slice(None), **context_changes):
    model = candidate.create_model()
    training = candidate.inputs.training
    model.fit(training.train[train_slice], training.dev, replace(candidate.context, **context_changes))
    return model


def predict_probabilities(model, samples):
    predictions = index_by_id(model.predict(samples))
    return torch.tensor([[*predictions[sample.id].probabilities.values()] for sample in samples])


def test_later_row_with_other_draw_encodes_nothing_and_matches_isolated_run(candidate, encoded_counts):
    samples = candidate.inputs.scored
    list(fit_candidate(candidate).predict(samples))
    counts_after_first_run = dict(encoded_counts)
    model = fit_candidate(candidate, slice(None, None, 2), row_state={})
    actual = predict_probabilities(model, samples)
    assert encoded_counts == counts_after_first_run
    assert all(prediction.cached for prediction in model.predict(samples))
    isolated_model = fit_candidate(candidate, slice(None, None, 2), allow_cache=False)
    torch.testing.assert_close(actual, predict_probabilities(isolated_model, samples), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("allow_cache", "expected_count"), [(True, 3), (False, 6)])
def test_timed_pass_encodes_samples_that_fit_has_seen(candidate, encoded_counts, allow_cache, expected_count):
    model = fit_candidate(candidate, allow_cache=allow_cache)
    samples = candidate.inputs.training.train[:3]
    encoded_counts.update(dict.fromkeys(encoded_counts, 0))
    first_pass, second_pass = (list(model.predict(samples)) for _ in range(2))
    assert (first_pass[0].cached, second_pass[0].cached) == (False, allow_cache)
    assert encoded_counts == dict.fromkeys(encoded_counts, expected_count)


def test_seeds_share_encoders_but_not_heads(candidate):
    first, second = (fit_candidate(candidate, seed=seed).network for seed in (1, 2))
    assert (first.text, first.backbone) == (second.text, second.backbone)
    assert first.head is not second.head


def test_int8_uses_own_features_and_restores_from_saved_weights(candidate, tmp_path):
    samples = candidate.inputs.scored
    float_model = fit_candidate(candidate)
    float_probabilities = predict_probabilities(float_model, samples)
    runtime = Runtime("cpu", "int8")
    model = fit_candidate(candidate, runtime=runtime)
    expected = predict_probabilities(model, samples)
    assert not expected.equal(float_probabilities)
    assert count_parameters(model) == count_parameters(float_model)
    model.save(tmp_path)
    restored = candidate.create_model()
    restored.load(tmp_path, (), replace(candidate.context, runtime=runtime, allow_cache=False))
    torch.testing.assert_close(predict_probabilities(restored, samples), expected)


def test_feature_store_drops_least_recently_used_cache(monkeypatch):
    monkeypatch.setattr(feature_store, "MAX_FEATURE_CACHE_BYTES", 100)
    store = feature_store.FeatureStore()
    for key in "abacd":
        store.select_cache(key).encode_texts([TokenizedText([1], False)], lambda _: torch.zeros(1, 10))
    assert list(store.caches) == ["a", "c", "d"]
