import json
from pathlib import Path

import pytest
from figure_helpers import load_data
from grids import clear_calls, read_calls, write_constant_grid
from helpers import plan_candidate, read_records, write_config

from bench import BenchError
from bench.config.loader import load_config
from bench.config.sweeps import get_field_types, parse_sweep
from bench.planning.planner import plan_runs
from bench.settings import Settings
from bench.storage.store import Store


class NestedSettings(Settings):
    text: str = ""
    size: int = 1


class SweptSettings(Settings):
    text: str = ""
    sizes: list[int] | None = None
    nested: NestedSettings | None = None
    words: dict[str, str] | None = None


def expand_sweep(table):
    variants = parse_sweep(table, get_field_types(SweptSettings)).iterate_variants()
    return [(variant.labels, variant.apply_overrides({})) for variant in variants]


@pytest.mark.parametrize(
    ("table", "labels", "values"),
    [
        ({"text": {"z": "1", "a": "2"}}, {"text": "z"}, {"text": "1"}),
        ({"sizes": {"z": [1, 2], "a": [3]}}, {"sizes": "z"}, {"sizes": [1, 2]}),
        ({"nested": {"size": [4, 2]}}, {"nested.size": 4}, {"nested": {"size": 4}}),
        ({"nested": {"text": {"z": "1", "a": "2"}}}, {"nested.text": "z"}, {"nested": {"text": "1"}}),
        ({"nested.text": {"z": "1", "a": "2"}}, {"nested.text": "z"}, {"nested": {"text": "1"}}),
        ({"nested": {"z": {"size": 1}, "a": {"size": 2}}}, {"nested": "z"}, {"nested": {"size": 1}}),
        ({"words": {"x": ["1", "2"]}}, {"words.x": "1"}, {"words": {"x": "1"}}),
        ({"words": {"x": {"z": "1", "a": "2"}}}, {"words.x": "z"}, {"words": {"x": "1"}}),
        ({"words": {"z": {"x": "1"}, "a": {"x": "2"}}}, {"words": "z"}, {"words": {"x": "1"}}),
        ({"size": {"z": {"text": "1", "sizes": [1]}, "a": {}}}, {"size": "z"}, {"text": "1", "sizes": [1]}),
        ({"text": ["a\nb", "c"]}, {"text": "a\\nb"}, {"text": "a\nb"}),
    ],
)
def test_sweep_forms(table, labels, values):
    first, _ = expand_sweep(table)
    assert first == (labels, values)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"text": []}, "at least 1 item"),
        ({"nested": {"text": "a"}}, "sweep.nested.text must be"),
        ({"text": {"a\nb": "1"}}, "one line"),
        ({"text": ["1"], "group": {"a": {"text": "2"}}}, "both set `text`"),
    ],
)
def test_invalid_sweep_is_rejected(table, message):
    with pytest.raises(BenchError, match=message):
        expand_sweep(table)


def test_long_values_get_short_distinct_labels():
    labels = [label["text"] for label, _ in expand_sweep({"text": ["line\n" * 50 + end for end in "ab"]})]
    assert len(set(labels)) == 2
    assert all(len(label) < 40 and label.isprintable() for label in labels)


def test_renaming_a_value_moves_its_row_and_runs_nothing(run_cli):
    write_constant_grid(settings={"sweep": {"label": ["positive", "neutral"]}})
    run_cli("run")
    for name in ("good", "best"):
        clear_calls()
        write_constant_grid(settings={"sweep": {"label": {name: "positive", "flat": "neutral"}}})
        run_cli("run")
        assert read_calls("") == []
        assert {record["model"]: record["variant"] for record in read_records()} == {
            "majority": {},
            f"mine (label={name})": {"label": name},
            "mine (label=flat)": {"label": "flat"},
        }


def test_reused_older_record_gains_its_model_name_and_variant(run_cli):
    write_config(tasks={"demo-coarse": {"sweep": {"shots": [2]}}})
    run_cli("run")
    (file,) = Path("runs").glob("*/*/run.json")
    content = json.loads(file.read_text())
    file.write_text(json.dumps({key: content[key] for key in content.keys() - {"model_name", "variant"}}))
    run_cli("run")
    assert [(record["model_name"], record["variant"]) for record in read_records()] == [("majority", {"shots": 2})]


def test_local_llm_follows_a_shots_sweep(tiny_settings):
    candidate = plan_candidate(
        "smollm2", {"checkpoint": tiny_settings("smollm2")["checkpoint"]}, task_settings={"sweep": {"shots": [5]}}
    )
    assert candidate.settings.shots == 15


def test_llm_follows_a_shots_sweep_unless_its_table_sets_shots():
    api = {"use": "gpt-3.5", "model": "mock", "base_url": "http://127.0.0.1:1/v1"}
    task = {"sweep": {"shots": [1, 5]}}
    assert plan_candidate("llm", api, task_settings=task).settings.shots == 15
    assert plan_candidate("llm", api, task_settings={"shots": 5}).settings.shots != 15
    write_config({"llm": api | {"sweep": {"shots": [2]}}}, {"demo-coarse": task})
    run = plan_runs(load_config())[-1]
    assert (run.candidates[0].settings.shots, run.variant) == (2, {"model.shots": 2, "shots": 5})


def test_repeated_value_is_one_variant():
    assert [labels["text"] for labels, _ in expand_sweep({"text": ["b", "a", "b"]})] == ["b", "a"]


def test_named_values_are_listed_in_declared_order(run_cli):
    for labels in ({"z": "positive", "a": "neutral"}, {"a": "neutral", "z": "positive"}):
        write_constant_grid(settings={"sweep": {"label": labels}})
        run_cli("run")
        scores = run_cli("leaderboard", "-m", "mine", "--metric", "accuracy", "--format", "json").json
        assert [score["variant"]["label"] for score in scores] == list(labels)
        assert list(run_cli("leaderboard", "--sensitivity", "label", "--format", "json").json[0]["by_value"]) == [
            *labels
        ]
        assert load_data("sweep", "demo-coarse").categories == tuple(labels)


def test_renaming_a_task_value_updates_seeds_outside_the_grid(run_cli):
    for name, seeds in (("few", [1, 2]), ("small", [1])):
        write_config(tasks={"demo-coarse": {"sweep": {"shots": {name: 2}}}}, seeds=seeds)
        run_cli("run")
    assert [record["task_variant"] for record in read_records()] == ["shots=small"] * 2


@pytest.mark.parametrize(("old_name", "is_renamed"), [("mine (label=positive)", True), ("mine (size=8)", False)])
def test_older_row_is_renamed_only_if_it_swept_the_same_key(run_cli, old_name, is_renamed):
    write_constant_grid(settings={"sweep": {"label": ["positive"]}})
    run_cli("run")
    store = Store(Path("runs"))
    store.rename_row(next(store.iterate_records("mine*")), {"model": old_name, "model_name": None, "variant": {}})
    write_constant_grid(settings={"sweep": {"label": {"good": "positive"}}})
    run_cli("run")
    assert (old_name not in {record["model"] for record in read_records()}) == is_renamed
