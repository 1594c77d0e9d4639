"""Swept settings: their columns, their order and the short names of their rows."""

import csv
import io

import pytest
from report_helpers import parse_tables, read_measured_rows
from study_records import write_variant

from bench.report.variants import get_variant_sort_key


@pytest.fixture
def shots_sweep():
    for shots, score in ((16, 60), (2, 70), (8, 50)):
        write_variant("llm", [score], {"shots": shots})


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("shots", [2, 8, 16, "all"]),
        ("learning_rate", [1e-5, 3e-5, 0.001]),
        ("template", ["P2", "P10", "Q1", ["x"]]),
        ("test_images", ["original", "shuffled", "blank"]),
    ],
)
def test_variants_sort_by_value(key, expected):
    rotated = [*expected[1:], expected[0]]
    assert sorted(rotated, key=lambda value: get_variant_sort_key({key: value}, {})) == expected


@pytest.mark.parametrize("options", [[], ["--wide"]])
def test_swept_keys_are_typed_columns_without_collisions(run_cli, options):
    variant = {"model": "big", "shots": 8, "calibrate": False, "prompts": ["a", "b"], "a": {"b": 1}, "a_b": 0.5}
    write_variant("llm", [50], variant)
    assert run_cli("leaderboard", "--format", "json", *options).json[0]["variant"] == variant
    text = run_cli("leaderboard", "--format", "csv", *options).out
    row = next(csv.DictReader(io.StringIO(text)))
    assert [row[f"variant_{key}"] for key in variant] == ["big", "8", "False", "a+b", '{"b": 1}', "0.5"]
    assert row["model_name"] == "llm"
    assert '"big",8,' in text  # only text is quoted


@pytest.mark.parametrize("options", [["--wide"], ["-m", "llm"]])
def test_wide_table_lists_a_sweep_by_value(run_cli, shots_sweep, options):
    rows = parse_tables(run_cli("leaderboard", *options).out)["Models by datasets"]
    assert [row["Model"] for row in rows] == ["llm (shots=2)", "llm (shots=8)", "llm (shots=16)"]


def test_equal_scores_are_ranked_by_swept_value(run_cli):
    for shots in (16, 2, 8):
        write_variant("llm", [50], {"shots": shots})
    assert [row["variant"]["shots"] for row in read_measured_rows(run_cli)] == [2, 8, 16]


def test_tables_of_swept_test_sets_sort_by_value(run_cli):
    for day, size in enumerate((8, 2, 16), 1):
        write_variant("llm", [50], None, {"size": size}, test_set=f"t{size}", day=day)
    assert list(parse_tables(run_cli("leaderboard").out))[1:4] == [f"mvsa-s, size={size}" for size in (2, 8, 16)]


@pytest.mark.parametrize("name", ["llm:8", "llm:shots=8", "llm:8,original", "llm (shots=8)"])
def test_short_name_selects_one_row(run_cli, shots_sweep, name):
    assert {score["model"] for score in run_cli("leaderboard", "-m", name, "--format", "json").json} == {
        "llm (shots=8)"
    }


def test_ambiguous_name_lists_its_rows(run_cli, shots_sweep):
    assert (
        "llm (shots=2); llm (shots=8); llm (shots=16)" in run_cli("compare", "llm", "llm:8", "-t", "mvsa-s", code=2).err
    )


def test_unknown_swept_value_is_rejected(run_cli, shots_sweep):
    assert "unknown model 'llm:4'" in run_cli("leaderboard", "-m", "llm:4", code=2).err


def test_preset_note_uses_model_name(run_cli):
    write_variant("pf (tuned)", [50], preset="pf")
    assert "Based on pf." in read_measured_rows(run_cli)[0]["notes"]
