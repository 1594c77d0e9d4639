"""The contents of a run's stored files."""

import json
import shutil
from pathlib import Path

import pytest
from adapter_sources import CONSTANT_ADAPTER
from grids import build_constant_table, write_constant_grid, write_small_task
from helpers import PROJECT_ROOT, read_json_lines, read_records, write_config, write_samples

from bench.storage.records import Record


@pytest.fixture
def record(run_cli):
    write_constant_grid()
    run_cli("run")
    (record,) = read_records("mine")
    return record


def test_record_has_every_prediction(record):
    predictions = read_json_lines("runs/*/mine-*/predictions.jsonl")
    assert (record["format"], record["status"], record["samples"], len(predictions)) == (1, "complete", 66, 66)
    assert predictions[0] == {"id": "test-1", "gold": "positive", "predicted": "positive"}
    assert record["seconds_per_500"] > 0


def test_sample_text_is_stored_only_in_details(record):
    assert "mushroom" in str(read_json_lines("runs/*/mine-*/details.jsonl"))
    assert "mushroom" not in str([record, read_json_lines("runs/*/mine-*/predictions.jsonl")])


def test_record_has_no_absolute_path(record, tmp_path):
    assert str(tmp_path) not in str(record)


def test_record_has_no_absolute_path_from_a_name_or_sweep(run_cli, tmp_path):
    run_cli("new", "words")
    task = write_samples("a.csv") | {"sweep": {"file": [str(tmp_path / name) for name in ("a.csv", "b.csv")]}}
    write_samples("b.csv", 50)
    write_config([str(tmp_path / "words.py")], {"reviews": task})
    assert "words.py (file=b.csv)" in run_cli("run").out
    assert str(tmp_path) not in json.dumps([file.read_text() for file in Path("runs").rglob("*.json")])


def test_record_round_trips_arbitrary_strings(run_cli):
    Path("mine.py").write_text(CONSTANT_ADAPTER)
    text = "line\u2028break \ud83d alone"
    task = write_small_task()
    Path("test.json").write_text(json.dumps([{"id": text, "text": text, "label": "positive"}]))
    name = "a/very/" + "long " * 80 + "| <b>name</b>"
    write_config({name: build_constant_table()}, {"small": task["small"] | {"test": "test.json"}})
    assert "\\| \\<b\\>name\\</b\\>" in run_cli("run").out
    assert read_json_lines("runs/*/a-very*/details.jsonl")[0]["answer"] == text
    assert read_records(name)[0]["metrics"]["accuracy"] == 100


@pytest.mark.parametrize(("unlabelled", "expected"), [(2000, "estimated"), (0, "uniform"), (None, "uniform")])
def test_released_record_gets_its_class_prior(unlabelled, expected):
    shutil.copytree(PROJECT_ROOT / "tests" / "released" / "format-1", "runs")
    content = read_records()[0]
    assert "class_prior" not in content
    if unlabelled is not None:  # as msap-plus wrote it
        content |= {"settings": {"unlabelled": unlabelled}, "facts": {"prior": {"neutral": 1.0}}}
    assert Record.model_validate(content).class_prior == expected
