"""Label maps, hypotheses and prompts, and the labelled data that a zero-shot run records."""

from dataclasses import replace

import pytest
from helpers import load_datasets, read_records, write_config

from bench import BenchError
from bench.contracts import Brief
from bench.models.zero_shot.label_map import find_entailment_index, resolve_label_map
from bench.models.zero_shot.label_prompts import build_image_prompts, fill_aspect, parse_hypotheses
from bench.models.zero_shot.settings import ClassifierSettings, ImageSettings, NliSettings

LABELS = ("negative", "neutral", "positive")
SENTIMENT = Brief("coarse", LABELS, {label: label for label in LABELS}, None, "neutral", "pictures")
SARCASM = Brief("coarse", ("0", "1"), {"0": "no", "1": "yes"}, "Is it {sarcastic}?", "0", "pictures")
GENERIC_LABELS = ["LABEL_0", "LABEL_1", "LABEL_2"]


@pytest.mark.parametrize(
    ("checkpoint_labels", "settings", "brief", "expected"),
    [
        (["POSITIVE", "Neutral", "negative"], {}, SENTIMENT, ["positive", "neutral", "negative"]),
        (["Yes", "No"], {}, SARCASM, ["1", "0"]),
        (["Yes", "No"], {"label_map": {"yes": 0, "no": 1}}, SARCASM, ["0", "1"]),
        ([*LABELS, "joy"], {"label_map": {"joy": "Positive"}}, SENTIMENT, [*LABELS, "positive"]),
        ([*LABELS, "mixed"], {"ignored_labels": ["mixed"]}, SENTIMENT, [*LABELS, None]),
        (["negative", "positive"], {"missing_labels": ["neutral"]}, SENTIMENT, ["negative", "positive"]),
    ],
)
def test_label_map_is_resolved(checkpoint_labels, settings, brief, expected):
    label_map = resolve_label_map(ClassifierSettings(**settings), checkpoint_labels, brief)
    assert label_map == dict(zip(checkpoint_labels, expected, strict=True))


@pytest.mark.parametrize(
    ("checkpoint_labels", "settings", "message"),
    [
        (GENERIC_LABELS, {}, "no task label matches 'LABEL_0', 'LABEL_1', 'LABEL_2'"),
        ([*LABELS, "very positive"], {}, "no task label matches 'very positive'"),
        (LABELS, {"label_map": {"pos": "positive"}}, "'pos', which is not a label of the checkpoint"),
        (LABELS, {"label_map": {"positive": "good"}}, "'good', which is not a label of the task"),
        (LABELS, {"ignored_labels": ["mixed"]}, "`ignored_labels` has 'mixed'"),
        (LABELS, {"label_map": {"neutral": "positive"}, "ignored_labels": ["neutral"]}, "more than once"),
        (["negative", "positive"], {}, r"missing_labels = \['neutral'\]"),
        (LABELS, {"missing_labels": ["neutral"]}, "which a checkpoint label maps to"),
        (["a", "positive"], {"ignored_labels": ["a"], "missing_labels": LABELS[:2]}, "at least two task labels"),
    ],
)
def test_invalid_label_map_error_lists_both_label_sets(checkpoint_labels, settings, message):
    with pytest.raises(BenchError, match=message) as error:
        resolve_label_map(ClassifierSettings(**settings), checkpoint_labels, SENTIMENT)
    listing = ", ".join(map(repr, checkpoint_labels))
    assert str(error.value).endswith(f"are {listing}. The task's labels are 'negative', 'neutral', 'positive'.")


def test_entailment_class_is_found_by_name_or_setting():
    assert find_entailment_index(NliSettings(), ["not_entailment", "Entailment"]) == 1
    assert find_entailment_index(NliSettings(entailment_label="LABEL_2"), GENERIC_LABELS) == 2
    for settings in (NliSettings(), NliSettings(entailment_label="LABEL_3")):
        with pytest.raises(BenchError, match=r"'LABEL_2'\. Set `entailment_label`"):
            find_entailment_index(settings, GENERIC_LABELS)


@pytest.mark.parametrize(
    ("hypothesis", "kind", "expected"),
    [
        (None, "coarse", ["Is it {sarcastic}? no.", "Is it {sarcastic}? yes."]),
        (None, "aspect", ["{word}: Is it {sarcastic}? no.", "{word}: Is it {sarcastic}? yes."]),
        ({"1": "It is sarcastic.", "0": "It is sincere."}, "coarse", ["It is sincere.", "It is sarcastic."]),
    ],
)
def test_hypotheses_use_question_and_label_words_literally(hypothesis, kind, expected):
    hypotheses = parse_hypotheses(NliSettings(hypothesis=hypothesis), replace(SARCASM, kind=kind))
    assert [fill_aspect(parts, "{word}") for parts in hypotheses] == expected


@pytest.mark.parametrize(
    ("hypothesis", "kind", "message"),
    [
        ("It is.", "coarse", "needs {word}"),
        ("It is {word}.", "aspect", "needs {aspect}"),
        ("{aspect} is {word}.", "coarse", "invalid for this coarse task"),
        ("It is {word", "coarse", "invalid for this coarse task"),
        ({"1": "It is."}, "coarse", "the task's labels are"),
        ({"0": "It is.", "1": "It is."}, "coarse", "the same for '0' and '1'"),
    ],
)
def test_invalid_hypothesis_is_rejected(hypothesis, kind, message):
    with pytest.raises(BenchError, match=message):
        parse_hypotheses(NliSettings(hypothesis=hypothesis), replace(SARCASM, kind=kind))


def test_image_prompts_follow_task_or_setting():
    assert build_image_prompts(ImageSettings(), SENTIMENT)[2][0] == "a positive picture"
    assert build_image_prompts(ImageSettings(), SARCASM) == [["Is it {sarcastic}? no."], ["Is it {sarcastic}? yes."]]
    settings = ImageSettings(prompts={"1": ["a meme", "a joke"], "0": ["a photo"]})
    assert build_image_prompts(settings, SARCASM) == [["a photo"], ["a meme", "a joke"]]


@pytest.mark.parametrize("preset", ["hf-classifier", "zero-shot-nli", "zero-shot-image"])
def test_only_class_prior_calibration_counts_as_labelled_data(run_cli, tiny_settings, preset):
    write_config({preset: tiny_settings(preset) | {"sweep": {"class_prior": ["uniform", "estimated"]}}}, limit=2)
    run_cli("run")
    records = [record for record in read_records() if record["preset"] == preset]
    dev_count = len(load_datasets({"demo-coarse": {}})[1].training.dev)
    assert {r["class_prior"]: r["labelled_sample_count"] for r in records} == {"uniform": 0, "estimated": dev_count}
