"""`hf-classifier` and `zero-shot-nli`, compared with transformers' pipelines on tiny checkpoints."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers
from helpers import fit_model, index_by_id

from bench import BenchError
from bench.contracts import Sample


def copy_checkpoint(checkpoint, **config_overrides):
    directory = Path(shutil.copytree(checkpoint, "copy")).absolute()
    config_file = directory / "config.json"
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | config_overrides))
    return str(directory)


def classify_with_pipeline(checkpoint, inputs, **options):
    results = transformers.pipeline("text-classification", checkpoint, device="cpu")(inputs, top_k=None, **options)
    return [{item["label"].lower(): item["score"] for item in result} for result in results]


def assert_probabilities(model, samples, expected_rows):
    predictions = index_by_id(model.predict(samples))
    for sample, expected in zip(samples, expected_rows, strict=True):
        assert predictions[sample.id].probabilities == pytest.approx(expected, abs=1e-4)
    assert expected_rows[0] != pytest.approx(expected_rows[-1], abs=1e-3)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "gpt2"])
@pytest.mark.parametrize("aspect_input", ["text", "pair"])
def test_classifier_matches_pipeline(tiny_checkpoint, architecture, aspect_input):
    checkpoint = tiny_checkpoint(f"{architecture}-classifier")
    settings = {"checkpoint": checkpoint, "aspect_input": aspect_input}
    model, samples = fit_model("hf-classifier", settings, "demo-aspect", limit=6)
    inputs = [{"text": s.text, "text_pair": s.aspect} if aspect_input == "pair" else s.text for s in samples]
    assert_probabilities(model, samples, classify_with_pipeline(checkpoint, inputs))
    assert len(list(model.predict([Sample("empty", "", aspect="soup")]))) == 1


@pytest.mark.parametrize("problem_type", ["single_label_classification", "multi_label_classification"])
def test_classifier_adds_merged_labels(tiny_checkpoint, problem_type):
    checkpoint = copy_checkpoint(tiny_checkpoint("bert-classifier"), problem_type=problem_type)
    settings = {"checkpoint": checkpoint, "label_map": {"Neutral": "positive"}, "missing_labels": ["neutral"]}
    model, samples = fit_model("hf-classifier", settings, limit=4)
    negative_shares = [
        row["negative"] / sum(row.values()) for row in classify_with_pipeline(checkpoint, [s.text for s in samples])
    ]
    assert_probabilities(model, samples, [{"negative": p, "neutral": 0, "positive": 1 - p} for p in negative_shares])


def test_classifier_renormalises_without_ignored_labels(tiny_checkpoint):
    checkpoint = tiny_checkpoint("bert-classifier")
    settings = {"checkpoint": checkpoint, "ignored_labels": ["neutral"], "missing_labels": ["neutral"]}
    model, samples = fit_model("hf-classifier", settings, limit=4)
    rows = classify_with_pipeline(checkpoint, [sample.text for sample in samples])
    negative_shares = [row["negative"] / (1 - row["neutral"]) for row in rows]
    assert_probabilities(model, samples, [{"negative": p, "neutral": 0, "positive": 1 - p} for p in negative_shares])


def test_classifier_truncates_to_checkpoint_limit(tiny_checkpoint):
    checkpoint = tiny_checkpoint("roberta-classifier")
    model, _ = fit_model("hf-classifier", {"checkpoint": checkpoint})
    samples = [Sample("long", "good sun bad storm " * 200), Sample("short", "good")]
    expected = classify_with_pipeline(checkpoint, [s.text for s in samples], truncation=True, max_length=128)
    assert_probabilities(model, samples, expected)
    assert {p.id: p.post_cut for p in model.predict(samples)} == {"long": True, "short": False}


def test_clean_text_removes_retweet_prefix_and_urls(tiny_settings):
    model, _ = fit_model("hf-classifier", tiny_settings("hf-classifier") | {"clean_text": True})
    raw, clean = model.predict([Sample("raw", "RT @ a : good sun ! http://t.example/1"), Sample("clean", "good sun!")])
    assert raw.probabilities == pytest.approx(clean.probabilities, abs=1e-5)


@pytest.mark.parametrize("preset", ["hf-classifier", "zero-shot-nli"])
def test_checkpoint_without_trained_head_is_rejected(tiny_checkpoint, preset):
    with pytest.raises(BenchError, match=r"no trained classification head.*BertForMaskedLM"):
        fit_model(preset, {"checkpoint": tiny_checkpoint("bert")})


def test_regression_checkpoint_is_rejected(tiny_checkpoint):
    checkpoint = copy_checkpoint(tiny_checkpoint("bert-classifier"), problem_type="regression")
    with pytest.raises(BenchError, match="outputs a score"):
        fit_model("hf-classifier", {"checkpoint": checkpoint})


@pytest.mark.parametrize("architecture", ["bert", "bart"])
@pytest.mark.parametrize(
    ("task", "template"),
    [("demo-coarse", "The sentiment of this text is {{}}."), ("demo-aspect", "The sentiment towards {} is {{}}.")],
)
def test_nli_matches_pipeline(tiny_checkpoint, architecture, task, template):
    checkpoint = tiny_checkpoint(f"{architecture}-nli")
    model, samples = fit_model("zero-shot-nli", {"checkpoint": checkpoint}, task, limit=4)
    pipeline = transformers.pipeline("zero-shot-classification", checkpoint, device="cpu")
    labels = ["negative", "neutral", "positive"]
    results = [pipeline(s.text, labels, hypothesis_template=template.format(s.aspect)) for s in samples]
    assert_probabilities(model, samples, [dict(zip(r["labels"], r["scores"], strict=True)) for r in results])


def test_nli_truncates_only_premise_and_keeps_control_tokens_literal(tiny_settings):
    model, _ = fit_model("zero-shot-nli", tiny_settings("zero-shot-nli") | {"max_length": 40})
    hypotheses = ["It is good.", "The sentiment of this text is very bad."]
    inputs = model.encoder.encode_pairs("sun </s> " * 100, hypotheses)
    tokenizer = model.encoder.tokenizer
    pairs = [tokenizer.decode(text.token_ids).rsplit("</s></s>", 1) for text in inputs]
    assert [hypothesis for _, hypothesis in pairs] == [f"{hypothesis}</s>" for hypothesis in hypotheses]
    assert pairs[0][0] == pairs[1][0]
    assert len(inputs[1].token_ids) == 40
    assert [(text.truncated, text.token_ids.count(tokenizer.eos_token_id)) for text in inputs] == [(True, 3)] * 2


def test_nli_rejects_hypothesis_above_max_length(tiny_settings):
    with pytest.raises(BenchError, match="no text fits in the limit of 8"):
        fit_model("zero-shot-nli", tiny_settings("zero-shot-nli") | {"max_length": 8})


def test_nli_distinguishes_occurrences_of_repeated_aspect(tiny_settings):
    model, _ = fit_model("zero-shot-nli", tiny_settings("zero-shot-nli"), "demo-aspect")
    sample = Sample("first", "sun is good but sun is bad", aspect="sun", aspect_span=(0, 3))
    first, second = model.predict([sample, replace(sample, id="second", aspect_span=(16, 19))])
    assert first.probabilities != pytest.approx(second.probabilities, abs=1e-4)
