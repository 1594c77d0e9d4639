"""The model contract for every registered preset, and the papers' experiments, on tiny checkpoints."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT, fit_model, index_by_id, read_records, write_config

from bench import registry
from bench.tasks.published import ROWS

PRESETS = registry.get_presets("models")
# Each key differs from its value only in the checkpoint, which the tests replace.
SMALLER_PRESETS = {"smollm2-1.7b": "smollm2", "smolvlm-500m": "smolvlm"}
LOCAL_PRESETS = [
    name for name, preset in PRESETS.items() if not preset.adapter.endswith("ApiModel") and name not in SMALLER_PRESETS
]
DEMO_TASKS = ["demo-coarse", "demo-aspect", "demo-mabsa"]
EDGE_CASE_TEXTS = {
    "markup": "[SEP] [MASK] <image> </s> <mask> <|image_pad|> {text} {0} %s \\",
    "empty": "",
    "unicode": "\ud83d 猫 \u2028 x",
    "long": "word " * 3000,
}
CONTRACT_RULES = [
    "fit succeeds",
    "Each sample gets one valid prediction",
    "Probabilities cover the labels, sum to 1 and agree with the label",
    "Edge-case texts and samples without an image are predicted",
    "Facts are JSON values, and notes are strings",
    "Predictions do not depend on sample order or batching",
    "The same seed gives the same predictions",
]
SAVE_AND_LOAD_RULE = "A saved and loaded model gives the same predictions"


def get_kinds(name):
    return registry.import_object(PRESETS[name].adapter).kinds


def read_experiment(name):
    return tomllib.loads((PROJECT_ROOT / "experiments" / f"{name}.toml").read_text())


def run_experiment(run_cli, tiny_settings, experiment):
    """Run `experiment` on a demo task with a reduced search, and return its row names, except for "majority"."""
    models = {}
    for name, table in experiment["models"].items():
        (first_key, first_values), *other_items = table["search"].items()
        search = {first_key: [first_values[0], first_values[-1]]} | {key: values[:1] for key, values in other_items}
        models[name] = table | tiny_settings(name) | {"search": search}
    assert experiment["run"]["models"] == list(models)
    write_config(models, ["demo-coarse" if "mvsa-s" in experiment["run"]["tasks"] else "demo-aspect"], limit=3)
    return {row["model"] for row in run_cli("run", "--format", "json").json} - {"majority"}


@pytest.mark.parametrize("name", LOCAL_PRESETS)
def test_preset_completes_every_declared_kind(run_cli, tiny_settings, name):
    write_config({name: tiny_settings(name)}, DEMO_TASKS, limit=6)
    run_cli("run")
    assert {record["kind"] for record in read_records(name) if record["status"] == "complete"} == get_kinds(name)


@pytest.mark.parametrize("name", LOCAL_PRESETS)
def test_preset_satisfies_contract(run_cli, tiny_settings, name):
    write_config({name: tiny_settings(name)})
    results = run_cli("check", name, "--task", f"demo-{max(get_kinds(name))}", "--format", "json").json
    supports_saving = PRESETS[name].family not in ("baseline", "llm")
    expected_rules = [*CONTRACT_RULES, SAVE_AND_LOAD_RULE] if supports_saving else CONTRACT_RULES
    assert [(result["rule"], result["breach"]) for result in results] == [(rule, None) for rule in expected_rules]


@pytest.mark.parametrize("name", LOCAL_PRESETS)
def test_predict_is_batch_invariant_with_edge_case_texts(tiny_settings, name):
    model, samples = fit_model(name, tiny_settings(name), f"demo-{min(get_kinds(name))}", limit=4)
    samples += [replace(samples[0], id=case, text=text, image=None) for case, text in EDGE_CASE_TEXTS.items()]
    batch_predictions = index_by_id(model.predict(samples[::-1]))
    assert batch_predictions.keys() == {sample.id for sample in samples}
    assert batch_predictions["long"].post_cut == (name not in ("majority", "zero-shot-image"))
    # The long sample fills a batch, so a model may serve its second prediction from a cache.
    ignored_fields = {"probabilities": None, "cached": False}
    for sample in samples:
        (actual,) = model.predict([sample])
        expected = batch_predictions[sample.id]
        assert (actual.probabilities or {}) == pytest.approx(expected.probabilities or {}, abs=1e-4)
        assert replace(actual, **ignored_fields) == replace(expected, **ignored_fields)


@pytest.mark.parametrize(("larger_name", "smaller_name"), SMALLER_PRESETS.items())
def test_larger_preset_differs_only_in_checkpoint(larger_name, smaller_name):
    larger, smaller = (replace(PRESETS[name], summary="") for name in (larger_name, smaller_name))
    assert replace(larger, settings={**larger.settings, "checkpoint": smaller.settings["checkpoint"]}) == smaller


def test_run_is_independent_of_earlier_seeds(run_cli, tiny_settings):
    for output_directory, seeds in (("both", [1, 2]), ("single", [2])):
        write_config({"pvlm": tiny_settings("pvlm")}, seeds=seeds, limit=6, out=output_directory)
        run_cli("run")
    seed_1, seed_2, seed_2_only = (file.read_text() for file in sorted(Path().glob("*/*/pvlm-*/predictions.jsonl")))
    assert seed_1 != seed_2 == seed_2_only


def test_bfloat16_run_is_not_reused_for_float32(run_cli, tiny_settings):
    write_config({"msap": tiny_settings("msap"), "smollm2": tiny_settings("smollm2")}, ["demo-mabsa"], limit=4)
    run_cli("run", "--precision", "bfloat16")
    assert {record["precision"] for record in read_records()} == {"bfloat16", None}
    assert [row["action"] for row in run_cli("run", "--dry-run", "--format", "json").json] == ["reuse", "run", "run"]


@pytest.mark.parametrize(("name", "row_count"), [("table3", 5), ("table4", 4), ("table5", 4), ("table6", 4)])
def test_table_experiment_produces_published_rows(run_cli, tiny_settings, name, row_count):
    experiment = read_experiment(name)
    row_names = run_experiment(run_cli, tiny_settings, experiment)
    assert len(row_names) == row_count
    for task in experiment["run"]["tasks"]:
        assert row_names <= {row.model for row in ROWS[task]}


def test_objectives_experiment_produces_one_row_per_combination(run_cli, tiny_settings):
    assert run_experiment(run_cli, tiny_settings, read_experiment("objectives")) == {
        "msap (objectives=none)",
        "msap (objectives=class)",
        "msap (objectives=style)",
        "msap (objectives=caption)",
        "msap (objectives=rotation)",
        "msap (objectives=style+caption)",
        "msap (objectives=class+caption)",
        "msap (objectives=class+style)",
        "msap (objectives=class+style+caption)",
    }


@pytest.mark.parametrize("paper", ["msap", "llm4sa"])
def test_full_size_experiment_plans_every_published_model(run_cli, tiny_settings, paper):
    experiment = read_experiment(f"full-size-{paper}")
    tables = experiment.get("models", {})
    models = {name: tables.get(name, {}) | tiny_settings(name) for name in experiment["run"]["models"]}
    write_config(models, DEMO_TASKS[:2] if tables else DEMO_TASKS[2:])
    published_names = {row.model for task in experiment["run"]["tasks"] for row in ROWS[task] if not row.ablation}
    planned_names = {row["model"] for row in run_cli("run", "--dry-run", "--format", "json").json}
    assert published_names - planned_names <= {"gpt-3.5"}
