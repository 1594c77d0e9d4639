from dataclasses import replace

import pytest
import torch
from helpers import index_by_id
from local_llm import (
    MULTI_TOKEN_LABELS,
    SINGLE_TOKEN_LABELS,
    TEXT_ARCHITECTURES,
    VISION_ARCHITECTURES,
    assert_same_predictions,
)

from bench.models.llm.local import attention, attention_plan
from bench.models.llm.local.shared_prefix_engine import SharedPrefixEngine


@pytest.mark.parametrize("architecture", TEXT_ARCHITECTURES + VISION_ARCHITECTURES)
@pytest.mark.parametrize(
    ("task", "task_settings", "settings"),
    [
        pytest.param("demo-coarse", SINGLE_TOKEN_LABELS, {}, id="single-token-ranking"),
        pytest.param("demo-aspect", MULTI_TOKEN_LABELS, {}, id="sequence-ranking"),
        pytest.param("demo-mabsa", {}, {"decoding": "free"}, id="free-decoding"),
        pytest.param("demo-mabsa", {}, {"max_new_tokens": 100}, id="constrained-decoding"),
    ],
)
def test_engine_matches_generate_engine(fit_llm, architecture, task, task_settings, settings):
    reference, samples = fit_llm(architecture, task, task_settings, fast=False, batch_size=4, **settings)
    model, _ = fit_llm(architecture, task, task_settings, batch_size=3, **settings)
    assert_same_predictions(model.predict(samples), reference.predict(samples))
    assert (model.facts()["path"], reference.facts()["path"]) == ("shared prefix", "plain")


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
@pytest.mark.parametrize("task", ["demo-aspect", "demo-mabsa"])
def test_engine_matches_generate_engine_on_multi_block_rows(fit_llm, tiny_checkpoint, monkeypatch, architecture, task):
    for module in (attention, attention_plan):
        monkeypatch.setattr(module, "CPU_BLOCK_SIZE", 40)
    # Retrieved demonstrations differ between samples, so they are part of each row and not of the shared prefix.
    settings = {"selection": "retrieved", "retriever": tiny_checkpoint("distilbert"), "shots": 3}
    reference, samples = fit_llm(architecture, task, fast=False, **settings)
    model, _ = fit_llm(architecture, task, **settings)
    assert_same_predictions(model.predict(samples), reference.predict(samples))


@pytest.mark.parametrize("architecture", ["qwen2", "idefics3"])
def test_ranking_encodes_text_once_for_its_aspects(fit_llm, step_row_counts, architecture):
    reference, samples = fit_llm(architecture, "demo-aspect", SINGLE_TOKEN_LABELS, fast=False)
    model, _ = fit_llm(architecture, "demo-aspect", SINGLE_TOKEN_LABELS)
    aspects = ["tea", "tea", "tea pot", "", *(f"cup {index}" for index in range(8))]
    same_text_samples = [
        replace(samples[0], id=f"aspect-{index}", aspect=aspect) for index, aspect in enumerate(aspects)
    ]
    batch = [*same_text_samples, samples[-1]]
    step_row_counts.clear()
    assert_same_predictions(model.predict(batch), reference.predict(batch))
    assert sum(step_row_counts[1:]) == 3  # after the prefix: two trees of at most eight aspects, and the other sample


def test_engine_retries_with_smaller_batch_when_out_of_memory(fit_llm, monkeypatch):
    model, samples = fit_llm("llama", "demo-mabsa", decoding="free")
    expected = index_by_id(model.predict(samples))
    run_step = SharedPrefixEngine._run_step

    def run_step_with_row_limit(engine, cache, chunks, *arguments):
        if len(chunks) > 2:
            raise torch.OutOfMemoryError
        return run_step(engine, cache, chunks, *arguments)

    monkeypatch.setattr(SharedPrefixEngine, "_run_step", run_step_with_row_limit)
    assert index_by_id(model.predict(samples)) == expected
    assert model.facts()["batch_size"] <= 2


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("first_prompt_count", "expected_row_count"), [(4, 8), (32, 4)], ids=["warm-up", "full-pass"])
def test_only_large_call_keeps_reduced_batch_size(fit_llm, fast, first_prompt_count, expected_row_count):
    model, _ = fit_llm("llama", fast=fast, batch_size=8)
    backend = model.language_model
    prompts = [[40 + index] for index in range(32)]
    errors = [torch.OutOfMemoryError()]
    row_counts = []

    def fail_once(_layer, inputs):
        row_counts.append(inputs[0].shape[:2].numel())  # each row has one token
        if errors:
            raise errors.pop()

    backend.input_encoder.model.get_decoder().layers[0].register_forward_pre_hook(fail_once)
    assert len(list(backend.engine.rank_answers(prompts[:first_prompt_count], [[40], [41]]))) == first_prompt_count
    assert row_counts[1] == row_counts[0] // 2
    row_counts.clear()
    list(backend.engine.rank_answers(prompts, [[40], [41]]))
    assert max(row_counts) == expected_row_count


def test_slots_are_sized_for_image_tokens_and_answer_limit(fit_llm, monkeypatch):
    model, samples = fit_llm("gemma3", limit=2, decoding="free", max_new_tokens=3)
    row_lengths = []
    monkeypatch.setattr(SharedPrefixEngine, "_count_slots_that_fit", lambda _, length: row_lengths.append(length) or 2)
    prompt_length = max(prediction.input_tokens for prediction in model.predict(samples))
    _, _, prefix = model.language_model.engine.prefix_store._entry
    assert row_lengths == [prompt_length - prefix.length + 3]
