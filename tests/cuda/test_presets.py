"""Each trained preset is fitted on the device, and its weights predict there as they do on the CPU."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import plan_candidate, write_config

from bench import registry
from bench.contracts import Runtime
from bench.execution.fitting import add_temporary_scratch, create_seeded_model, fit_model
from bench.execution.inference import predict_samples

TRAINED_PRESETS = [
    *("msap", "msap-plus", "up-mpf", "pvlm", "pf", "lm-bff", "probe", "lora", "roberta"),
    *("dtca", "aom", "dqpsa", "tombert", "ef-catrbert", "lxmert", "mvan", "mgnns"),
]
REQUIRED_MODULES = {"aom": "spacy", "dtca": "torchcrf", "lora": "peft"}
PROBABILITY_TOLERANCES = {"float32": 2e-3, "bfloat16": 0.15}
SAMPLE_COUNT = 8


@pytest.mark.parametrize("precision", PROBABILITY_TOLERANCES)
@pytest.mark.parametrize("name", TRAINED_PRESETS)
def test_preset_fitted_on_the_device_predicts_as_on_the_cpu(device, tiny_settings, name, precision):
    pytest.importorskip(REQUIRED_MODULES.get(name, "torch"))
    kind = min(registry.import_object(registry.get_presets("models")[name].adapter).kinds)
    settings = tiny_settings(name) | ({"class_prior": "uniform"} if name in ("probe", "lora") else {})
    candidate = plan_candidate(name, settings, f"demo-{kind}", limit=SAMPLE_COUNT, device=device, precision=precision)
    candidate.ensure_pretrained()
    model = fit_model([candidate]).model
    examples, brief = candidate.inputs.scored, candidate.context.brief
    actual = predict_samples(model, examples, brief)

    Path("weights").mkdir()
    model.save(Path("weights"))
    on_cpu = replace(candidate, context=replace(candidate.context, runtime=Runtime(), row_state={}, grid_state={}))
    reference = create_seeded_model(on_cpu)
    reference.load(Path("weights"), on_cpu.inputs.training.train, add_temporary_scratch(on_cpu.context, reference))
    expected = predict_samples(reference, examples, brief)

    for sample_id, prediction in expected.items():
        tolerance = PROBABILITY_TOLERANCES[precision]
        assert (actual[sample_id].probabilities or {}) == pytest.approx(prediction.probabilities or {}, abs=tolerance)
    # A barely trained tagger has near ties at many words, which bfloat16 resolves differently.
    match_count = sum(actual[sample_id].aspects == prediction.aspects for sample_id, prediction in expected.items())
    assert match_count >= (len(expected) - 1 if precision == "float32" else 1)


@pytest.mark.parametrize("name", ["msap", "lora", "llama2"])
def test_preset_satisfies_the_contract_on_the_device(device, run_cli, tiny_settings, name):
    pytest.importorskip(REQUIRED_MODULES.get(name, "torch"))
    write_config({name: tiny_settings(name)}, device=device)
    results = run_cli("check", name, "--task", "demo-mabsa", "--format", "json").json
    assert results
    assert [result for result in results if result["breach"]] == []


def test_search_reloads_the_best_candidate(device, tiny_settings):
    base = plan_candidate("pvlm", tiny_settings("pvlm"), limit=SAMPLE_COUNT, device=device)
    fitted = fit_model([replace(base, choice={"copy": index}) for index in range(2)])  # a tie goes to the first
    assert fitted.candidate.choice == {"copy": 0}
    reference = fit_model([base]).model
    actual, expected = (
        predict_samples(model, base.inputs.scored, base.context.brief) for model in (fitted.model, reference)
    )
    assert fitted.model.facts() == reference.facts()
    for sample_id, prediction in expected.items():
        assert actual[sample_id].probabilities == pytest.approx(prediction.probabilities, abs=1e-4)
