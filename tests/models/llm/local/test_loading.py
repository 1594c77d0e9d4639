import httpx2
import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from local_llm import SINGLE_TOKEN_LABELS, assert_same_predictions, compute_centered_logits

from bench.errors import BenchError
from bench.models.common import checkpoints
from bench.models.llm.local import loading
from bench.system import hub


def test_load_model_suggests_quantization_when_memory_is_insufficient(fit_llm, monkeypatch):
    monkeypatch.setattr(loading, "get_free_bytes", lambda _: 1000)
    with pytest.raises(BenchError, match='quantization = "4bit"'):
        fit_llm("llama")


def test_load_suggests_login_for_gated_checkpoint(monkeypatch):
    class GatedModel:
        @staticmethod
        def from_pretrained(*_, **__):
            response = httpx2.Response(403, request=httpx2.Request("GET", "http://127.0.0.1"))
            raise OSError("gated") from GatedRepoError("403", response=response)

    monkeypatch.setattr(hub, "get_revision", lambda _: "a" * 40)
    with pytest.raises(BenchError, match="/lab/model and run `hf auth login`"):
        checkpoints.load_pretrained(GatedModel, "lab/model")


def test_8bit_model_approximates_unquantized_model(fit_llm):
    reference, samples = fit_llm("qwen2", task_settings=SINGLE_TOKEN_LABELS)
    model, _ = fit_llm("qwen2", task_settings=SINGLE_TOKEN_LABELS, quantization="8bit")
    network = model.language_model.input_encoder.model
    assert network.is_quantized
    assert network.get_decoder().layers[0].mlp.up_proj.weight.dtype == torch.int8
    expected = compute_centered_logits(reference, samples)
    error = compute_centered_logits(model, samples) - expected
    # The error is relative to the variation between samples, so it is at least 1 for a constant model.
    assert 0 < error.norm() / (expected - expected.mean(0)).norm() < 0.1


def test_device_map_does_not_change_predictions(fit_llm):
    reference, samples = fit_llm("qwen2")
    model, _ = fit_llm("qwen2", device_map="auto")
    assert not getattr(model.language_model.input_encoder.model, "is_quantized", False)
    assert_same_predictions(model.predict(samples), reference.predict(samples))
