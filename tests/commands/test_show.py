"""`bench show`."""

import json
from pathlib import Path

import pytest
from helpers import read_json_lines, write_config
from sklearn import metrics


@pytest.fixture
def starter_run(run_cli):
    """The gold and predicted labels of a finished run of the starter adapter."""
    run_cli("new", "words")
    write_config(["words"])
    run_cli("run")
    rows = read_json_lines("runs/*/words-*/predictions.jsonl")
    return {"y_true": [row["gold"] for row in rows], "y_pred": [row["predicted"] for row in rows]}


def test_show_prints_a_reproducible_llm_exchange(run_cli, tiny_settings):
    write_config({"llama2": tiny_settings("llama2") | {"decoding": "free"}}, limit=3)
    run_cli("run")
    stored = read_json_lines("runs/*/llama2-*/details.jsonl")[0]
    options = ["--model", "llama2", "--id", stored["id"], "--format", "json"]
    sample = run_cli("show", *options).json
    assert (sample["prompt"], sample["answer"]) == (stored["prompt"], stored["answer"])
    assert sample["text"] in sample["prompt"]
    assert run_cli("predict", *options).json[0]["answer"] == sample["answer"]


def test_show_prints_the_prompt_of_a_masked_language_model(run_cli, tiny_settings):
    write_config({"pvlm": tiny_settings("pvlm")}, limit=3)
    run_cli("run")
    sample_id = read_json_lines("runs/*/pvlm-*/details.jsonl")[0]["id"]
    assert "[CLS] <2 image tokens> [SEP] the sentence" in run_cli("show", "--model", "pvlm", "--id", sample_id).out


def test_show_requires_a_name_among_several_models(run_cli):
    write_config(["llama2", "pvlm"])
    assert "name a model with --model: llama2, pvlm" in run_cli("show", code=2).err


def test_show_rejects_an_unknown_id(run_cli, starter_run):
    assert "unknown id" in run_cli("show", "--id", "nowhere", code=2).err


def test_show_confusion_matrix_matches_scikit_learn(run_cli, starter_run):
    confusion = run_cli("show", "--format", "json").json["confusion"]
    assert [[*row.values()] for row in confusion.values()] == metrics.confusion_matrix(**starter_run).tolist()


def test_show_class_scores_match_scikit_learn(run_cli, starter_run):
    classes = run_cli("show", "--format", "json").json["classes"]
    assert [row["f1"] / 100 for row in classes.values()] == pytest.approx(metrics.f1_score(**starter_run, average=None))


def test_show_lists_errors(run_cli, starter_run):
    assert "## Errors" in run_cli("show").out


def test_show_counts_span_errors(run_cli):
    write_config(tasks=["demo-mabsa"])
    rows = [json.loads(line) for line in run_cli("data", "export", "demo-mabsa").out.splitlines()]
    expected = {"polarity": 0, "boundary": 0, "missed": len(rows[0]["aspects"]), "spurious": 0}
    rows[0]["aspects"] = []
    Path("predictions.json").write_text(json.dumps(rows))
    run_cli("score", "predictions.json", "--name", "mine")
    assert run_cli("show", "-m", "mine", "--format", "json").json["errors"] == expected
