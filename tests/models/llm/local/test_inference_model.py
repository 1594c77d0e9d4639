import weakref

import pytest
import torch
from helpers import fit_model, plan_candidate, read_records, write_config
from local_llm import SINGLE_TOKEN_LABELS, compute_centered_logits

from bench.contracts import Runtime
from bench.errors import BenchError
from bench.models.llm.local import inference_model
from bench.models.llm.local.settings import LocalSettings
from bench.system.model_cache import share_models


@pytest.fixture
def llm_settings(tiny_checkpoint):
    return {"use": "smollm2", "checkpoint": tiny_checkpoint("llama"), "shots": 2, "class_prior": "uniform"}


@pytest.mark.parametrize("architecture", ["qwen2", "idefics3"])
def test_int8_approximates_float32(fit_llm, architecture):
    reference, samples = fit_llm(architecture, task_settings=SINGLE_TOKEN_LABELS)
    model, _ = fit_llm(architecture, task_settings=SINGLE_TOKEN_LABELS, precision="int8")
    expected = compute_centered_logits(reference, samples)
    error = compute_centered_logits(model, samples) - expected
    # The error is relative to the variation between samples, so it is at least 1 for a constant model.
    assert 1e-3 < error.norm() / (expected - expected.mean(0)).norm() < 0.3


@pytest.mark.parametrize(
    ("overrides", "message"), [({"quantization": "8bit"}, "cannot be combined"), ({}, r"architecture of .*\(gpt2\)")]
)
def test_int8_rejects_what_it_cannot_quantize(llm_settings, tiny_checkpoint, overrides, message):
    settings = llm_settings | (overrides or {"checkpoint": tiny_checkpoint("gpt2")})
    with pytest.raises(BenchError, match=message):
        fit_model("llm", settings, precision="int8")


def test_grid_loads_each_checkpoint_once_and_keeps_one_in_memory(run_cli, llm_settings, tiny_checkpoint, monkeypatch):
    load_model = inference_model.load_model
    loaded = []

    def record_load(*arguments, **options):
        assert not any(reference() for reference in loaded)
        model = load_model(*arguments, **options)
        loaded.append(weakref.ref(model))
        return model

    models = {"first": llm_settings, "second": llm_settings | {"checkpoint": tiny_checkpoint("qwen2")}}
    write_config(models, ["demo-coarse", "demo-aspect"], seeds=[1, 2], limit=3)
    run_cli("run", "-m", "first", "-t", "demo-aspect", "--seed", 2, "--out", "alone")
    monkeypatch.setattr(inference_model, "load_model", record_load)
    run_cli("run")
    assert len(loaded) == 2
    (alone,) = read_records("first", "alone")
    (shared,) = [record for record in read_records("first") if record["identity"] == alone["identity"]]
    assert shared["facts"] == alone["facts"]


def test_int8_runs_have_their_own_identity(run_cli, llm_settings):
    write_config({"llm": llm_settings}, ["demo-mabsa"], limit=2)
    run_cli("run")
    run_cli("run", "--precision", "int8")
    first, second = read_records("llm")
    assert {first["precision"], second["precision"]} == {"float32", "int8"}
    assert first["parameter_count"] == second["parameter_count"]


def test_model_without_int8_support_is_planned_in_float32(tiny_settings):
    assert plan_candidate("tombert", tiny_settings("tombert"), "demo-aspect", precision="int8").precision == "float32"


@pytest.mark.parametrize(("architecture", "fast"), [("llama", False), ("gpt2", True)])
def test_shared_model_keeps_the_end_tokens_of_its_generation_config(fit_llm, architecture, fast):
    with share_models():
        first, samples = fit_llm(architecture, limit=2, fast=fast)
        network = first.language_model.input_encoder.model
        network.generation_config.eos_token_id = [11, 12]
        list(first.predict(samples))
        second, _ = fit_llm(architecture, limit=2, fast=fast)
    assert second.language_model.input_encoder.model is network
    assert {11, 12} <= set(second.language_model.vocabulary.end_ids)


def test_loading_draws_no_random_numbers(tiny_checkpoint):
    """Otherwise, a random visual prefix would depend on whether an earlier run has loaded the model."""
    settings = LocalSettings(checkpoint=tiny_checkpoint("llama"))
    expected_state = torch.get_rng_state()
    inference_model.get_inference_model(settings, Runtime("cpu", "float32"), vision=False)
    assert torch.get_rng_state().equal(expected_state)


def test_quantized_model_keeps_its_linear_layers(tiny_checkpoint):
    settings = LocalSettings(checkpoint=tiny_checkpoint("llama"), quantization="4bit")
    runtime = Runtime("cpu", "float32")
    model = inference_model.load_model(settings.checkpoint, runtime, vision=False)
    expected_layers = list(model.modules())
    assert list(inference_model.optimize_model(model, settings, runtime).modules()) == expected_layers
