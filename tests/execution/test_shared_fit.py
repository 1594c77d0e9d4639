from pathlib import Path

import pytest
from grids import clear_calls, list_planned_actions, read_calls, read_results, run_reference_grid
from helpers import read_records, write_config

# The prediction depends on the image and on random state from `fit`.
IMAGE_ADAPTER = """
import random
from bench.contracts import Model, Needs, Prediction

class Mine(Model):
    def needs(self, brief):
        return Needs(device=False)
    def fit(self, train, dev, context):
        assert all(example.image.stem == example.id for example in (*train, *dev))
        with open("calls", "a") as file:
            print("fit", file=file)
        self.salt = str(random.random())
    def predict(self, samples):
        for sample in samples:
            generator = random.Random(self.salt + (sample.image.name if sample.image else ""))
            yield Prediction(sample.id, generator.choice(["negative", "neutral", "positive"]))
    def save(self, directory):
        (directory / "salt").write_text(self.salt)
    def load(self, directory, train, context):
        self.salt = (directory / "salt").read_text()
"""
MODES = ["original", "shuffled", "blank"]


def write_grid(task_settings=None, **run):
    Path("mine.py").write_text(IMAGE_ADAPTER)
    task_settings = {"sweep": {"test_images": MODES}} if task_settings is None else task_settings
    write_config(["mine"], {"demo-coarse": task_settings}, **run)


def test_each_seed_is_fitted_once_and_rows_are_paired(run_cli):
    write_grid(seeds=[1, 2], keep_weights=True)
    assert list_planned_actions(run_cli)[2:] == ["run", "rescore", "rescore"] * 2
    assert "for majority: it receives no images" in run_cli("run").err
    assert len(read_calls("fit")) == 2
    records = [record for record in read_records() if record["model_name"] == "mine"]
    assert sorted(record["test_images"] for record in records) == sorted(MODES * 2)
    assert len({str(record["label_counts"]) + str(record["metrics"]) for record in records if record["seed"] == 1}) == 3
    run_cli("compare", "mine (test_images=original)", "mine (test_images=shuffled)")


@pytest.mark.parametrize("keep_weights", [True, False])
def test_later_ablation_has_the_same_model(run_cli, keep_weights):
    write_grid({}, keep_weights=keep_weights)
    run_cli("run")
    clear_calls()
    write_grid()
    run_cli("run")
    assert len(read_calls("fit")) == (0 if keep_weights else 1)
    results = read_results()
    expected = run_reference_grid(run_cli)
    assert all(record in results.records for record in expected.records)
    assert set(results.predictions) == set(expected.predictions)


def test_unswept_ablation_does_not_replace_the_original_row(run_cli):
    for task_settings in ({}, {"test_images": "blank"}):
        write_grid(task_settings)
        run_cli("run")
    rows = run_cli("leaderboard", "--format", "json").json
    assert {row["model"] for row in rows} == {"majority", "mine", "mine (test_images=blank)"}
    run_cli("predict", "--text", "a")


def test_worker_fits_once_for_all_values(run_cli):
    write_grid(device="cpu,cpu")
    run_cli("run")
    assert len(read_calls("fit")) == 1
    assert [record["status"] for record in read_records()] == ["complete"] * 4


@pytest.mark.parametrize("preset", ["msap-plus", "pvlm"])
def test_feature_cache_does_not_serve_the_original_image(run_cli, tiny_settings, preset):
    tasks = {"demo-coarse": {"sweep": {"test_images": ["original", "shuffled"]}}}
    write_config({preset: tiny_settings(preset)}, tasks, seeds=[1, 2], limit=8)
    run_cli("run")
    assert len({file.read_text() for file in Path("runs").glob(f"*/{preset}*-seed2-*/predictions.jsonl")}) == 2
    assert all(record["parameter_count"] for record in read_records() if record["model_name"] == preset)


def test_ablation_of_earlier_code_is_not_the_same_model(run_cli):
    command = ["compare", "mine", "mine:shuffled", "--format", "json"]
    write_grid()
    run_cli("run")
    assert run_cli(*command).json[0]["ablation"]
    write_grid({"sweep": {"test_images": ["original"]}})
    Path("mine.py").write_text(IMAGE_ADAPTER.replace("str(random.random())", '"edited"'))
    run_cli("run")
    assert not run_cli(*command).json[0]["ablation"]


def test_predict_takes_short_row_names(run_cli):
    write_grid({"sweep": {"test_images": MODES, "shots": [1, 2]}}, keep_weights=True)
    run_cli("run")
    clear_calls()
    expected = run_cli("predict", "--text", "a", "-m", "mine (test_images=original, shots=2)").out
    assert run_cli("predict", "--text", "a", "-m", "mine:2").out == expected
    assert read_calls("fit") == []
    for name in ("mine", "mine:3"):
        assert "Name one of" in run_cli("predict", "--text", "a", "-m", name, code=2).err


def test_degenerate_ablation_gets_no_remedy(run_cli):
    write_grid()
    result = run_cli("run")
    assert "mine (test_images=blank) on demo-coarse**: Degenerate" in result.out
    assert "nor tested" not in result.out
    assert "Warning" not in result.err


def test_interrupted_row_is_resumed_under_its_new_value_name(run_cli):
    write_grid({"sweep": {"shots": {"few": 2}}})
    failing_source = IMAGE_ADAPTER.replace("in samples:", 'in samples:\n            open("ready").close()')
    Path("mine.py").write_text(failing_source)
    run_cli("run", code=1)
    Path("ready").touch()
    write_config(["mine"], {"demo-coarse": {"sweep": {"shots": {"small": 2}}}})
    run_cli("run")
    assert {record["model"] for record in read_records()} == {"majority (shots=small)", "mine (shots=small)"}
    assert list(Path("runs").glob("*/*few*")) == []
    assert len(read_calls("fit")) == 1
