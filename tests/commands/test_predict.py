"""`bench predict`."""

import csv
import io
from pathlib import Path

import pytest
from adapter_sources import MINIMAL_ADAPTER
from grids import read_calls, write_constant_grid
from helpers import read_json_lines, write_config, write_samples
from PIL import Image

PREDICT_ASPECT = ["predict", "--text", "the $T$ is good", "--format", "json"]
MODEL_SWEEP = {"sweep": {"label": ["positive", "neutral"]}}


@pytest.fixture
def review_task(run_cli):
    """A task whose text column is "review", and the unlabelled file new.csv with the same column."""
    run_cli("new", "words")
    task = write_samples("reviews.csv")
    Path("reviews.csv").write_text(Path("reviews.csv").read_text().replace("text", "review"))
    write_config(["words"], {"reviews": task | {"columns": {"text": "review"}}})
    Path("new.csv").write_text('Review\nwe love it\n"=we hate | it, <b>"\n')


@pytest.fixture
def aspect_task(tiny_settings):
    write_config({"pvlm": tiny_settings("pvlm") | {"epochs": 0}}, ["demo-aspect"])


def predict_csv_rows(run_cli):
    return list(csv.DictReader(io.StringIO(run_cli("predict", "new.csv", "--format", "csv").out)))


def predict_label(run_cli, row_name):
    (row,) = run_cli("predict", "--model", row_name, "--text", "a", "--format", "json").json
    return row["label"]


@pytest.mark.parametrize(("name", "task"), [("pvlm", "demo-coarse"), ("msap", "demo-mabsa")])
def test_predict_with_kept_weights_reproduces_the_run_without_fitting(run_cli, tiny_settings, monkeypatch, name, task):
    write_config({name: tiny_settings(name)}, [task], limit=5)
    run_cli("run")
    assert not [*Path("runs").rglob("*.pt")]
    Path("samples.jsonl").write_text(run_cli("data", "export", task, "--limit", 5).out)
    refitted = run_cli("predict", "samples.jsonl", "--format", "json")
    assert "no kept weights" in refitted.err
    record = next(Path("runs").glob(f"*/{name}-*/run.json")).read_text()
    run_cli("run", "--keep-weights")
    assert next(Path("runs").glob(f"*/{name}-*/run.json")).read_text() == record
    monkeypatch.setattr("bench.models.training.trainer.Trainer.fit", None)
    predictions = run_cli("predict", "samples.jsonl", "--format", "json").json
    assert predictions == refitted.json
    for prediction, stored in zip(predictions, read_json_lines(f"runs/*/{name}-*/predictions.jsonl"), strict=True):
        assert prediction.get("probabilities") == stored.get("probabilities")
        spans = [[aspect["start"], aspect["end"], aspect["label"]] for aspect in prediction.get("aspects", [])]
        assert prediction.get("label", spans) == stored["predicted"]


def test_predict_reads_a_file_with_the_task_columns(run_cli, review_task):
    rows = predict_csv_rows(run_cli)
    assert [(row["id"], row["label"]) for row in rows] == [("1", "yes"), ("2", "no")]
    assert float(rows[0]["p_yes"]) + float(rows[0]["p_no"]) == pytest.approx(1)


def test_predict_escapes_formulas_in_csv(run_cli, review_task):
    assert predict_csv_rows(run_cli)[1]["text"].startswith("'=we")


def test_predict_escapes_markup_in_markdown(run_cli, review_task):
    assert "hate \\| it, \\<b\\>" in run_cli("predict", "new.csv").out


def test_predict_accepts_the_text_option(run_cli, review_task):
    assert run_cli("predict", "--text", "we hate it", "--format", "json").json[0]["label"] == "no"


def test_predict_requires_an_input(run_cli, review_task):
    assert "with --text" in run_cli("predict", code=2).err


def test_predict_requires_an_aspect_for_an_aspect_task(run_cli, aspect_task):
    assert "'aspect' is empty" in run_cli(*PREDICT_ASPECT, code=2).err


def test_predict_rejects_a_missing_image(run_cli, aspect_task):
    result = run_cli(*PREDICT_ASPECT, "--aspect", "soup", "--image", "a.png", code=2)
    assert "missing or broken, such as a.png" in result.err


def test_predict_passes_the_sample_options_to_the_model(run_cli, aspect_task):
    Image.new("RGB", (9, 9), "red").save("a.png")
    (with_image,) = run_cli(*PREDICT_ASPECT, "--aspect", "soup", "--image", "a.png").json
    (without_image,) = run_cli(*PREDICT_ASPECT, "--aspect", "soup").json
    assert with_image["text"] == "the soup is good"
    assert with_image["probabilities"] != without_image["probabilities"]


@pytest.mark.parametrize("label", ["positive", "neutral"])
def test_predict_selects_a_row_of_a_model_sweep(run_cli, label):
    write_constant_grid(settings=MODEL_SWEEP)
    assert predict_label(run_cli, f"mine (label={label})") == label


@pytest.mark.parametrize("shots", [1, 2])
@pytest.mark.parametrize(
    ("settings", "row_template", "expected"),
    [({}, "mine (shots={})", "positive"), (MODEL_SWEEP, "mine (label=neutral, shots={})", "neutral")],
)
def test_predict_selects_a_row_of_a_task_sweep(run_cli, settings, row_template, expected, shots):
    write_constant_grid({"demo-coarse": {"sweep": {"shots": [1, 2]}}}, settings=settings)
    assert predict_label(run_cli, row_template.format(shots)) == expected
    (fit_call,) = read_calls("fit")
    assert len(fit_call.split()[1:]) == 2 * 3 * shots  # train and dev, with three labels each


def test_predict_selects_a_task_sweep_row_of_a_model_without_a_table(run_cli):
    Path("mine.py").write_text(MINIMAL_ADAPTER)
    write_config(["mine"], {"demo-coarse": {"sweep": {"shots": [1, 2]}}})
    assert predict_label(run_cli, "mine (shots=2)") == "positive"


def test_predict_lists_the_rows_of_an_ambiguous_name(run_cli):
    write_constant_grid(settings=MODEL_SWEEP)
    assert "mine (label=positive); mine (label=neutral)" in run_cli("predict", "--text", "a", code=2).err


def test_predict_rejects_a_seed_that_is_not_a_fold(run_cli):
    run_cli("new", "words")
    write_config(["words"], {"reviews": write_samples("reviews.csv") | {"folds": 3}}, seeds=[2])
    assert "1 to 3" in run_cli("predict", "--text", "a", "--seed", 9, code=2).err
