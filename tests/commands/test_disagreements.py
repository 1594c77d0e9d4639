"""`bench compare --disagreements`."""

import json
from pathlib import Path

import pytest
from helpers import write_config
from report_helpers import parse_tables
from study_records import write_predictions

COMMAND = ["compare", "one", "two", "-t", "mvsa-s", "--disagreements"]


def read_result(run_cli, *options):
    return run_cli(*COMMAND, "--format", "json", *options).json


def test_disagreements_use_the_majority_of_seeds(run_cli):
    write_predictions("one", "aaaaaa", ["aaabba", "baabba", "aaacba"])
    write_predictions("two", "aaaaaa", ["bcaaba", "bcaabb"])
    result = read_result(run_cli)
    assert result["counts"] == {"first": 2, "second": 1, "both": 1, "neither": 1, "undecided": 1}
    assert [(sample["id"], sample["correct"]) for sample in result["samples"]] == [
        ("s1", "first"),
        ("s0", "first"),
        ("s3", "second"),
    ]
    assert parse_tables(run_cli(*COMMAND).out)["Only two is right"] == [
        {"Id": "s3", "Gold": "a", "First": "b (right in 0 of 3)", "Second": "a (right in 2 of 2)"}
    ]


def test_extraction_is_right_only_with_exactly_the_gold_aspects(run_cli):
    first_span, second_span = (0, 1, "a"), (2, 3, "b")
    gold = [(first_span, second_span), (first_span,), ()]
    write_predictions("one", gold, [[(second_span, first_span), (first_span, second_span), ()]], kind="mabsa")
    write_predictions("two", gold, [[(first_span,), (first_span,), ()]], kind="mabsa")
    samples = read_result(run_cli)["samples"]
    assert [(sample["id"], sample["correct"]) for sample in samples] == [("s0", "first"), ("s1", "second")]


def test_runs_on_different_samples_with_equal_ids_are_compared_separately(run_cli):
    for name, predictions in (("one", ["ab", "aa"]), ("two", ["bb", "ba"])):
        write_predictions(name, "ab", predictions, folds=2)
    for file in Path("runs").glob("*/*-seed1-*/predictions.jsonl"):
        rows = map(json.loads, file.read_text().splitlines())
        file.write_text("".join(json.dumps(row | {"gold": gold}) + "\n" for row, gold in zip(rows, "ba", strict=True)))
    samples = read_result(run_cli)["samples"]
    assert [(s["id"], s["seed"], s["correct"]) for s in samples] == [("s0", 0, "first"), ("s0", 1, "second")]


def test_only_the_printed_list_is_bounded_by_default(run_cli):
    write_predictions("one", "ab" * 25, ["ab" * 25])
    write_predictions("two", "ab" * 25, ["ba" * 25])
    report = run_cli(*COMMAND).out
    assert len(parse_tables(report)["Only one is right"]) == 20
    assert "20 of 50 samples" in report
    assert len(read_result(run_cli)["samples"]) == 50
    result = read_result(run_cli, "--max-samples", 3)
    assert (len(result["samples"]), result["counts"]["first"]) == (3, 50)


@pytest.mark.parametrize("suffix", ["md", "json", "html"])
def test_file_has_sample_text_only_with_examples(run_cli, suffix):
    write_config()
    gold = [json.loads(line) for line in run_cli("data", "export", "demo-coarse").out.splitlines()]
    for name, rows in (("one", gold), ("two", [gold[0] | {"label": ""}, *gold[1:]])):
        Path("predictions.json").write_text(json.dumps(rows))
        run_cli("score", "predictions.json", "--name", name)
    file = Path(f"report.{suffix}")
    for options in ([], ["--examples"]):
        run_cli("compare", "one", "two", "--disagreements", "--file", file, *options)
        content = file.read_text(encoding="utf-8")
        assert gold[0]["id"] in content
        assert (gold[0]["text"] in content) == bool(options)
        assert ("data:image/jpeg" in content) == (bool(options) and suffix == "html")


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--examples"], "require --disagreements"), (["--file", "a.tex"], "writes .md, .json or .html")],
)
def test_compare_rejects_invalid_options(run_cli, options, expected):
    assert expected in run_cli("compare", "one", "two", *options, code=2).err
