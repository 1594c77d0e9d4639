"""The `class_prior` setting, and the correction that it applies to a run."""

import json
import random
from pathlib import Path

import pytest
from helpers import plan_candidate, read_json_lines, read_records, write_config

ADAPTER = """
import json
import math
from pathlib import Path

from bench.contracts import Model, Needs, Prediction


class Threshold(Model):
    '''The text is a Gaussian feature with mean -1 or +1. The logit is biased, and twice as steep as it should be.'''

    family = "supervised"

    def needs(self, brief):
        return Needs(images=False, device=False)

    def fit(self, train, dev, context):
        pass

    def save(self, directory):
        (directory / "state").write_text("fitted")

    def load(self, directory, train, context):
        pass

    def predict(self, samples):
        for sample in samples:
            with Path("requests.log").open("a") as log:
                log.write(json.dumps([sample.id, hasattr(sample, "label")]) + "\\n")
            p = 1 / (1 + math.exp(-4 * float(sample.text) - 2))
            yield Prediction(sample.id, "rare" if p > 0.5 else "common", probabilities={"common": 1 - p, "rare": p})
"""


@pytest.fixture
def task():
    """A task whose train and test splits have 85% of one label, with a balanced few-shot draw."""
    rng = random.Random(0)
    for split in ("train", "dev", "test"):
        labels = rng.choices(["common", "rare"], [85, 15], k=600)
        rows = [
            {"id": f"{split}-{index}", "text": f"{rng.gauss(1 if label == 'rare' else -1, 1):.8f}", "label": label}
            for index, label in enumerate(labels)
        ]
        Path(f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("threshold.py").write_text(ADAPTER)
    return {"skewed": {"kind": "coarse", "shots": 50} | {split: f"{split}.jsonl" for split in ("train", "dev", "test")}}


def test_estimated_prior_improves_a_user_adapter(run_cli, task):
    write_config({"threshold": {"sweep": {"class_prior": ["uniform", "estimated"]}}}, task)
    rows = {row["class_prior"]: row["metrics"]["accuracy"] for row in run_cli("run", "--format", "json").json}
    assert rows["uniform"] < 80 < rows[None] < rows["estimated"]  # None is the majority baseline
    (record,) = read_records("threshold (class_prior=estimated)")
    assert record["facts"]["prior_correction"]["prior"]["common"] == pytest.approx(0.8, abs=0.1)


def test_prior_step_reads_no_test_sample_or_gold_label(run_cli, task):
    write_config({"threshold": {"class_prior": "estimated"}}, task)
    run_cli("run", "--on", "dev")
    requests = read_json_lines("requests.log")
    assert {sample_id.partition("-")[0] for sample_id, _ in requests} == {"train", "dev"}
    assert not any(has_label for _, has_label in requests)


def test_dev_run_excludes_calibration_samples(run_cli, task):
    Path("threshold.py").write_text(ADAPTER.replace("device=False", "device=False, selects_on_dev=False"))
    del task["skewed"]["shots"]
    write_config({"threshold": {"class_prior": "estimated"}}, task)
    assert "this model uses all of them" in run_cli("run", "--on", "dev", code=2).err


def test_kept_weights_restore_the_correction(run_cli, task):
    write_config({"threshold": {"class_prior": "estimated"}}, task, keep_weights=True)
    run_cli("run")
    expected = read_json_lines("runs/*/threshold-*/predictions.jsonl")[0]
    Path("requests.log").unlink()
    (row,) = run_cli("predict", "--id", expected["id"], "--format", "json").json
    assert row["probabilities"] == pytest.approx(expected["probabilities"])
    assert len(read_json_lines("requests.log")) == 1


def test_explicit_uniform_prior_keeps_the_run_identity(run_cli, task):
    write_config({"threshold": {}}, task)
    run_cli("run")
    write_config({"threshold": {"class_prior": "uniform"}}, task)
    assert {step["action"] for step in run_cli("run", "--dry-run", "--format", "json").json} == {"reuse"}


def test_adapter_without_probabilities_fails_with_remedy(run_cli, task):
    Path("threshold.py").write_text(ADAPTER.replace(', probabilities={"common": 1 - p, "rare": p}', ""))
    write_config({"threshold": {"class_prior": "estimated"}}, task)
    assert 'Set class_prior = "uniform"' in run_cli("run", code=1).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"class_prior": "estimate"}, "Did you mean 'estimated'"),
        ({"class_prior": "estimated"}, "requires label probabilities"),
        ({"search": {"class_prior": ["uniform", "estimated"]}}, "Use `sweep`"),
    ],
)
def test_invalid_class_prior_is_rejected(run_cli, settings, message):
    write_config({"majority": settings})
    assert message in run_cli("run", code=2).err


@pytest.mark.parametrize(
    ("preset", "settings", "task_name", "expected"),
    [
        ("smollm2", {}, "demo-coarse", "estimated"),
        ("smollm2", {"decoding": "free"}, "demo-coarse", "uniform"),
        ("smollm2", {}, "demo-mabsa", "uniform"),
        ("msap-plus", {}, "demo-mabsa", "estimated"),
        ("msap-plus", {"class_prior": "uniform"}, "demo-coarse", "uniform"),
        ("msap-plus", {"unlabelled": 0}, "demo-coarse", "uniform"),
        ("msap", {}, "demo-coarse", "uniform"),
        ("msap", {"class_prior": "estimated"}, "demo-mabsa", "estimated"),
        ("msap", {"class_prior": "estimated"}, "demo-coarse", "estimated"),
        ("llama2", {}, "demo-coarse", "uniform"),
    ],
)
def test_preset_resolves_class_prior(tiny_settings, preset, settings, task_name, expected):
    assert plan_candidate(preset, tiny_settings(preset) | settings, task_name).class_prior == expected


COUNTING_ADAPTER = ADAPTER.replace("context):\n        pass", 'context):\n        open("fits", "a").write("x")', 1)


@pytest.mark.parametrize("device", ["cpu", "cpu,cpu"])
def test_rows_that_differ_in_class_prior_share_each_fit(run_cli, task, device):
    Path("threshold.py").write_text(COUNTING_ADAPTER)
    models = {"corrected": {"use": "threshold", "class_prior": "estimated"}, "threshold": {}}
    write_config(models, task, seeds=[1, 2], device=device)
    run_cli("run")
    assert Path("fits").read_text() == "xx"
    for name in models:
        run_cli("run", "--model", name, "--out", "separate")
        files = [sorted(Path(root).glob(f"*/{name}-*/predictions.jsonl")) for root in ("runs", "separate")]
        assert [file.read_text() for file in files[0]] == [file.read_text() for file in files[1]]
    assert not any("prior_correction" in record["facts"] for record in read_records("threshold"))


def test_shared_fit_keeps_its_scratch_directory_and_random_state(run_cli, task):
    source = ADAPTER.replace("import math", "import math, random").replace("- 2))", "- self.read_noise()))")
    fit_body = """context):
        self.file = context.scratch / "offset"
        context.scratch.mkdir(parents=True)
        self.file.write_text("2")

    def read_noise(self):
        return random.gauss(float(self.file.read_text()))"""
    Path("threshold.py").write_text(source.replace("context):\n        pass", fit_body, 1))
    write_config({"threshold": {}, "corrected": {"use": "threshold", "class_prior": "estimated"}}, task)
    run_cli("run")
    run_cli("run", "--model", "corrected", "--out", "separate")
    shared, separate = (read_json_lines(f"{root}/*/corrected-*/predictions.jsonl") for root in ("runs", "separate"))
    assert shared == separate
    assert not list(Path("runs").glob("*/*/scratch"))


def test_worker_reports_a_failed_follower_under_its_own_name(run_cli, task):
    Path("threshold.py").write_text(ADAPTER.replace(', probabilities={"common": 1 - p, "rare": p}', ""))
    models = {"threshold": {}, "corrected": {"use": "threshold", "class_prior": "estimated"}}
    write_config(models, task, device="cpu,cpu")
    result = run_cli("run", "--format", "json", code=1)
    assert "Error: corrected on skewed" in result.err
    assert "threshold" in {row["model"] for row in result.json}


def test_refit_for_kept_weights_saves_the_correction(run_cli, task):
    write_config({"threshold": {"sweep": {"class_prior": ["uniform", "estimated"]}}}, task)
    run_cli("run")
    run_cli("run", "--keep-weights")
    (file,) = Path("runs").glob("*/*/weights/class_prior.json")
    assert "estimated" in file.parts[2]


def test_estimated_prior_is_added_to_kept_weights_without_fitting(run_cli, task):
    Path("threshold.py").write_text(COUNTING_ADAPTER)
    write_config({"threshold": {}}, task, keep_weights=True)
    run_cli("run")
    write_config({"threshold": {"class_prior": "estimated"}}, task)
    rows = run_cli("run", "--format", "json").json
    assert Path("fits").read_text() == "x"
    assert [row["metrics"] for row in run_cli("run", "--out", "separate", "--format", "json").json] == [
        row["metrics"] for row in rows
    ]


TWO_STEP_ADAPTER = """
from bench.contracts import Aspect, Model, Needs, Prediction


class Mine(Model):
    '''It extracts every word, and its uncorrected label is always "negative".'''

    kinds = frozenset({"mabsa"})

    def needs(self, brief):
        return Needs(images=False, device=False, aspect_training=True)

    def fit(self, train, dev, context):
        pass

    def predict(self, samples):
        for sample in samples:
            assert sample.aspect is None
            aspects = tuple(Aspect(word, "negative") for word in sample.text.split() if word[0].isalpha())
            positive_shares = [0.1 if aspect.term == "good," else 0.01 for aspect in aspects]
            rows = [{"negative": 1 - share, "positive": share} for share in positive_shares]
            yield Prediction(sample.id, aspects=aspects, aspect_probabilities=rows)
"""


@pytest.fixture
def extraction_task():
    aspects = [{"term": "good", "label": "positive"}, {"term": "bad", "label": "negative"}]
    for number, split in enumerate(("train", "dev", "test")):
        rows = [
            {"id": f"{split}{index}", "text": f"good, bad. {number}{index}", "aspects": aspects} for index in range(20)
        ]
        Path(f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"terms": {"kind": "mabsa"} | {split: f"{split}.jsonl" for split in ("train", "dev", "test")}}


def test_estimated_prior_relabels_the_aspects_of_a_two_step_model(run_cli, extraction_task):
    Path("mine.py").write_text(TWO_STEP_ADAPTER)
    write_config({"mine": {"sweep": {"class_prior": ["uniform", "estimated"]}}}, extraction_task)
    scores = {row["class_prior"]: row["metrics"]["micro_f1"] for row in run_cli("run", "--format", "json").json}
    assert (scores["uniform"], scores["estimated"]) == (50, 100)


@pytest.mark.parametrize(
    ("replacement", "message"), [("()", "requires `Prediction.aspect_probabilities`"), ("rows[:1]", "same length")]
)
def test_invalid_aspect_probabilities_are_rejected(run_cli, extraction_task, replacement, message):
    Path("mine.py").write_text(TWO_STEP_ADAPTER.replace("=rows", f"={replacement}"))
    write_config({"mine": {"class_prior": "estimated"}}, extraction_task)
    assert message in run_cli("run", code=1).err


def test_model_that_extracts_nothing_keeps_a_uniform_prior(run_cli, extraction_task):
    Path("mine.py").write_text(TWO_STEP_ADAPTER.replace("word[0].isalpha()", "False"))
    write_config({"mine": {"class_prior": "estimated"}}, extraction_task)
    run_cli("run")
    assert read_records("mine")[0]["facts"]["prior_correction"]["prior"] == {"negative": 0.5, "positive": 0.5}
