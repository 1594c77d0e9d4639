"""Reasoning and sampling on tiny local checkpoints."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
from helpers import fit_model, index_by_id
from local_llm import MULTI_TOKEN_LABELS, assert_same_predictions

from bench.errors import BenchError
from bench.models.llm.local import shared_prefix_engine
from bench.models.llm.local.decoders import ReasoningDecoder
from bench.models.llm.local.shared_prefix_engine import SharedPrefixEngine

CHAIN_OF_THOUGHT = {"reasoning": "chain-of-thought", "max_reasoning_tokens": 40, "limit": 2, "shots": 1}


@pytest.fixture
def script_reasoning(monkeypatch):
    """Return a function that makes reasoning continue with `text` after the model's first `free_count` tokens."""

    def set_script(text, free_count=0):
        def accept_scripted_token(decoder, token):
            script = decoder.vocabulary.tokenizer.encode(text, add_special_tokens=False)
            index = len(decoder.tokens) - free_count
            return super(ReasoningDecoder, decoder).accept_token(script[index] if index >= 0 else token)

        monkeypatch.setattr(ReasoningDecoder, "supports_drafts", False)
        monkeypatch.setattr(ReasoningDecoder, "accept_token", accept_scripted_token)

    return set_script


@pytest.fixture
def thinking_checkpoint(tiny_checkpoint):
    checkpoint = shutil.copytree(tiny_checkpoint("qwen3"), Path("thinking").absolute())
    suffix = "{{ '<think></think>' if add_generation_prompt and enable_thinking is false }}"
    (checkpoint / "chat_template.jinja").write_text("{{ greeting }}" + tiny.CHAT_TEMPLATE + suffix)
    return str(checkpoint)


def record_ranked_prompts(model, monkeypatch):
    """Return a list that receives each ranked prompt as text, followed by its first answer."""
    texts = []
    engine = model.language_model.engine
    rank_answers = engine.rank_answers

    def record_prompts(prompts, answers):
        texts.extend(model.language_model.vocabulary.tokenizer.decode([*prompt, *answers[0]]) for prompt in prompts)
        return rank_answers(prompts, answers)

    monkeypatch.setattr(engine, "rank_answers", record_prompts)
    return texts


@pytest.mark.parametrize(
    ("architecture", "ending", "expected_reasoning"),
    [
        ("llama", "\n\nPost: more", "Let's think step by step. The text says a\n\nb"),
        ("qwen2", "\n**Final Answer: no", "Let's think step by step. a\n\nb"),
        ("qwen2", "</s>", "Let's think step by step. a\n\nb"),
    ],
)
def test_chain_of_thought_precedes_ranked_labels(
    fit_llm, script_reasoning, monkeypatch, architecture, ending, expected_reasoning
):
    script_reasoning(f" a\n\nb{ending}")
    model, samples = fit_llm(architecture, **CHAIN_OF_THOUGHT)
    prompts = record_ranked_prompts(model, monkeypatch)
    (prediction,) = model.predict(samples[:1])
    assert prediction.reasoning == expected_reasoning
    assert prompts[0].endswith(f"{expected_reasoning}\nFinal answer: negative")


@pytest.mark.parametrize(
    ("architecture", "task", "decoding"),
    [("llama", "demo-aspect", "constrained"), ("qwen2", "demo-mabsa", "constrained"), ("llava", "demo-mabsa", "free")],
)
def test_chain_of_thought_matches_between_engines(fit_llm, script_reasoning, architecture, task, decoding):
    script_reasoning("</s>", free_count=4)
    settings = CHAIN_OF_THOUGHT | {"decoding": decoding}
    reference, samples = fit_llm(architecture, task, MULTI_TOKEN_LABELS, fast=False, **settings)
    model, _ = fit_llm(architecture, task, MULTI_TOKEN_LABELS, **settings)
    predictions = list(model.predict(samples))
    assert_same_predictions(predictions, reference.predict(samples))
    assert all(prediction.reasoning_tokens and (prediction.answer or prediction.label) for prediction in predictions)


def test_cut_off_reasoning_is_unparseable(fit_llm, script_reasoning):
    script_reasoning(" positive" * 5)
    model, samples = fit_llm("qwen2", **CHAIN_OF_THOUGHT | {"max_reasoning_tokens": 3})
    (prediction,) = model.predict(samples[:1])
    assert (prediction.label, prediction.unparseable, prediction.finish_reason) == (None, True, "length")
    assert (prediction.reasoning_tokens, prediction.output_tokens) == (3, 3)


@pytest.mark.parametrize("task", ["demo-coarse", "demo-mabsa"])
def test_calibration_depends_on_reasoning(fit_llm, script_reasoning, monkeypatch, task):
    monkeypatch.setattr("bench.models.llm.prompting.calibration.CALIBRATION_SAMPLE_COUNT", 6)

    def compute_bias(reasoning):
        script_reasoning(f"{reasoning}</s>")
        return fit_llm("qwen2", task, calibrate=True, **CHAIN_OF_THOUGHT)[0].facts()["calibration_bias"]

    assert compute_bias(" good") != pytest.approx(compute_bias(" bad"))


def test_calibration_fails_when_all_reasoning_is_cut_off(fit_llm, script_reasoning):
    script_reasoning(" good")
    with pytest.raises(BenchError, match="Raise `max_reasoning_tokens`"):
        fit_llm("qwen2", calibrate=True, **CHAIN_OF_THOUGHT | {"max_reasoning_tokens": 1})


def test_reasoning_limit_bounds_cpu_cache(fit_llm, script_reasoning, step_row_counts, monkeypatch):
    script_reasoning("</s>")
    monkeypatch.setattr(shared_prefix_engine, "MIN_CPU_CACHE_BYTES", 700_000)  # two slots of about 1,100 positions
    model, samples = fit_llm("qwen2", **CHAIN_OF_THOUGHT | {"max_reasoning_tokens": 1000, "limit": 4})
    assert isinstance(model.language_model.engine, SharedPrefixEngine)
    model.reasoning_generator.generate_reasoning(model.build_requests(samples))
    assert max(step_row_counts) == 2


def test_native_reasoning_precedes_ranked_labels(fit_llm, script_reasoning, thinking_checkpoint, monkeypatch):
    script_reasoning("not positive\n</think>")
    settings = {"use": "smollm2", "checkpoint": thinking_checkpoint, "reasoning": "native", "max_reasoning_tokens": 40}
    model, samples = fit_model("llm", settings | {"calibrate": False, "shots": 1})  # without `layout`
    prompts = record_ranked_prompts(model, monkeypatch)
    (prediction,) = model.predict(samples[:1])
    assert prediction.reasoning == "not positive"
    assert prompts[0].endswith("<|start|>assistant\n<think>\nnot positive\n</think>\n\nnegative")
    assert "Native reasoning of up to 40 tokens." in model.notes(model.context)


def test_labels_are_ranked_with_thinking_off_and_template_arguments(fit_llm, thinking_checkpoint, monkeypatch):
    model, samples = fit_llm("qwen3", checkpoint=thinking_checkpoint, template_arguments={"greeting": "Hello"})
    prompts = record_ranked_prompts(model, monkeypatch)
    list(model.predict(samples[:1]))
    assert prompts[0].startswith("Hello")
    assert prompts[0].endswith("<|start|>assistant\n<think></think>negative")


@pytest.mark.parametrize("settings", [{"decoding": "free"}, CHAIN_OF_THOUGHT | {"max_reasoning_tokens": 8}])
def test_sampling_depends_only_on_seed_and_sample_id(fit_llm, settings):
    def predict_copies(ids, **overrides):
        model, samples = fit_llm("qwen2", temperature=1.0, **settings | overrides)
        sample = replace(samples[0], text="the same text")
        predictions = index_by_id(model.predict([replace(sample, id=sample_id) for sample_id in ids]))
        return [(predictions[sample_id].reasoning, predictions[sample_id].answer) for sample_id in "ab"]

    expected = predict_copies("ab", shots=0)
    assert expected[0] != expected[1]
    assert predict_copies("cba", shots=0, fast=False) == expected


def test_voting_is_rejected_when_nothing_is_sampled(fit_llm):
    with pytest.raises(BenchError, match="ranking labels samples nothing"):
        fit_llm("qwen2", vote_count=3)
