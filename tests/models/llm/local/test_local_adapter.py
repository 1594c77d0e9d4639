"""The in-context adapter on tiny local checkpoints: demonstrations, calibration and generated captions."""

import re

import pytest
import torch
from helpers import read_json_lines, read_records, write_config
from local_llm import SINGLE_TOKEN_LABELS

from bench.contracts import Sample
from bench.models.llm.prompting.calibration import compute_label_bias


def test_default_shot_count_is_limited_to_training_split(run_cli, tiny_checkpoint):
    write_config({"smollm2": {"checkpoint": tiny_checkpoint("qwen2")}}, {"demo-coarse": {"shots": 1}}, limit=2)
    run_cli("run")
    assert len(read_records("smollm2")[0]["facts"]["demonstrations"]) == 3


def test_context_length_error_reports_maximum_shot_count(run_cli, tiny_settings):
    settings = tiny_settings("llava") | {"demonstration_pictures": True, "calibrate": False}
    write_config({"llava": settings | {"shots": 30}}, limit=2)
    max_shot_count = int(re.search(r"holds 2048. (\d+) would fit", run_cli("run", code=2).err)[1])
    for shot_count, exit_code in ((max_shot_count + 1, 2), (37, 2), (max_shot_count, 0), (0, 0)):
        write_config({"llava": settings | {"shots": shot_count}}, limit=2)
        run_cli("run", code=exit_code)


def test_retrieval_orders_most_similar_demonstration_last(fit_llm, tiny_checkpoint):
    model, _ = fit_llm("llama", selection="retrieved", retriever=tiny_checkpoint("distilbert"))
    nearest = next(example for example in model.demonstration_pool if not example.part)
    (request,) = model.build_requests([Sample("q", nearest.text + " .")])
    assert request.demonstration_ids[-1] == nearest.id


def test_calibration_reduces_label_imbalance(fit_llm):
    def compute_imbalance(calibrate):
        model, samples = fit_llm("qwen2", task_settings=SINGLE_TOKEN_LABELS, limit=30, calibrate=calibrate)
        probabilities = torch.tensor([list(prediction.probabilities.values()) for prediction in model.predict(samples)])
        return probabilities.mean(0).std()

    assert compute_imbalance(calibrate=True) < compute_imbalance(calibrate=False)


def test_calibration_bias_reproduces_label_distribution():
    scores = (5 * torch.randn(40, 3, generator=torch.manual_seed(0)) + torch.tensor([9, 0, -9])).double()
    calibrated_scores = scores + torch.tensor(compute_label_bias(scores.tolist(), [20, 10, 10]))
    assert calibrated_scores.softmax(1).mean(0).tolist() == pytest.approx([0.5, 0.25, 0.25], abs=0.01)


@pytest.fixture
def caption_run(run_cli, tiny_settings, tiny_checkpoint, monkeypatch):
    """Return the result of a run that generates captions into an empty cache."""
    monkeypatch.setenv("BENCH_CACHE", "cache")
    settings = tiny_settings("llama2") | {"picture": "caption", "captioner": tiny_checkpoint("idefics3")}
    write_config({"llama2": settings}, limit=3)
    return run_cli("run", "--format", "json")


def test_generated_captions_appear_in_prompt(caption_run):
    assert "captions by idefics3" in caption_run.out
    prompt = read_json_lines("runs/*/llama2-*/details.jsonl")[0]["prompt"]
    assert any(caption in prompt for entry in read_json_lines("cache/captions/*") for caption in entry.values())


def test_second_run_reuses_cached_captions(caption_run, run_cli):
    expected = read_json_lines("cache/captions/*")
    run_cli("run", "--out", "second")
    assert read_json_lines("cache/captions/*") == expected
    assert read_records("llama2", "second")[0]["seconds_per_500"] is None  # a time without captioning would be too low
