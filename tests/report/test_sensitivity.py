import csv
import io

import pytest
from helpers import write_config
from report_helpers import parse_tables
from study_records import write_variant

SCORES = {"plain": [60, 62], "terse": [50, 52], "verbose": [70, 66]}


@pytest.fixture
def prompt_sweep():
    for shots in (16, 2):
        for prompt, scores in SCORES.items():
            write_variant("llm", [score + shots for score in scores], {"prompt": prompt, "shots": shots})


def read_sensitivities(run_cli, key, *options):
    return run_cli("leaderboard", "--sensitivity", key, "--format", "json", *options).json


def test_sensitivity_has_a_row_for_each_combination_of_other_keys(run_cli, prompt_sweep):
    rows = read_sensitivities(run_cli, "prompt")
    assert [(row["variant"], row["mean"], row["range"], row["worst"], row["worst_value"]) for row in rows] == [
        ({"shots": 2}, 62, 17, 53, "terse"),
        ({"shots": 16}, 76, 17, 67, "terse"),
    ]


def test_leaderboard_has_a_table_only_for_a_categorical_key(run_cli, prompt_sweep):
    tables = parse_tables(run_cli("leaderboard").out)
    assert [title for title in tables if title.startswith("Sensitivity")] == ["Sensitivity to prompt"]
    row = tables["Sensitivity to prompt"][0]
    assert (row["Model"], row["Mean"], row["Worst"]) == ("llm (shots=2)", "62.00", "53.00 (terse)")


@pytest.mark.parametrize("report_format", ["markdown", "latex", "html"])
def test_sensitivity_table_prints_alone(run_cli, prompt_sweep, report_format):
    text = run_cli("leaderboard", "--sensitivity", "prompt", "--format", report_format, "-m", "llm:16").out
    assert "67.00 (terse)" in text
    assert "The values are plain, terse, verbose." in text
    assert "53.00" not in text
    assert "Summary" not in text


def test_sensitivity_csv_has_a_column_for_each_value(run_cli, prompt_sweep):
    text = run_cli("leaderboard", "--sensitivity", "prompt", "--format", "csv", "--metric", "macro_f1").out
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["metric"], row["variant_shots"], float(row["by_value_verbose"])) == ("macro_f1", "2", 70)


def test_sensitivity_separates_training_data_and_test_images(run_cli):
    write_variant("llm", [10], {"prompt": "a"})
    write_variant("llm", [20], {"prompt": "b"})
    write_variant("llm", [90], {"prompt": "c"}, training="few2")
    write_variant("llm", [90], {"prompt": "d"}, test_images="blank")
    write_variant("llm", [90], {"prompt": "e"}, train_task="other")
    assert [row["by_value"] for row in read_sensitivities(run_cli, "prompt")] == [{"a": 10, "b": 20}]


def test_sensitivity_spans_the_training_splits_that_its_key_selects(run_cli):
    for split, score in (("few1", 40), ("few2", 50)):
        write_variant("llm", [score], None, {"split": split}, training=split)
    assert [(row["mean"], row["training"]) for row in read_sensitivities(run_cli, "split")] == [(45, "few1; few2")]


def test_worst_case_includes_a_degenerate_value(run_cli):
    write_variant("llm", [60], {"prompt": "a"})
    write_variant("llm", [30], {"prompt": "b"}, label_counts={"x": (200, 408), "y": (208, 0)})
    row = parse_tables(run_cli("leaderboard").out)["Sensitivity to prompt"][0]
    assert (row["Values"], row["Worst"]) == ("a, b (degenerate)", "30.00 (b)")


@pytest.mark.parametrize(("key", "values"), [("test_images", ["original", "blank"]), ("train_task", ["a", "b"])])
def test_experiment_keys_have_no_sensitivity_table(run_cli, key, values):
    for value in values:
        write_variant("llm", [50], None, {key: value})
    assert "Sensitivity" not in run_cli("leaderboard").out
    assert "bench compare" in run_cli("leaderboard", "--sensitivity", key, code=2).err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["promt"], "Did you mean 'prompt'?"),
        (["prompt", "--baseline", "llm"], "cannot be combined"),
        (["prompt", "--metric", "cost_per_500"], "unknown metric"),
        (["prompt", "-m", "llm:terse"], "two values of `prompt`"),
    ],
)
def test_sensitivity_rejects_invalid_options(run_cli, prompt_sweep, options, expected):
    assert expected in run_cli("leaderboard", "--sensitivity", *options, code=2).err


def test_sensitivity_reads_the_records_of_a_real_sweep(run_cli, run_models):
    run_models("msap")
    model = {"use": "rules.py:Rule", "sweep": {"constant": ["yes", "no"]}}
    write_config({"rule": model}, {"posts": {"kind": "coarse", "file": "posts.csv"}})
    run_cli("run")
    (row,) = read_sensitivities(run_cli, "constant", "-m", "rule")
    assert (row["worst_value"], row["mean"]) == ("no", pytest.approx(50, abs=1e-3))
