"""Consistency of results/, the published results, and the scores that the documentation quotes."""

import json
import runpy
import shlex
from collections import Counter

import pytest
from helpers import PROJECT_ROOT

from bench.tasks.published import ROWS

RESULTS = PROJECT_ROOT / "results"


@pytest.fixture(scope="module")
def table_writer():
    return runpy.run_path(str(RESULTS / "write_tables.py"))


@pytest.mark.parametrize("config", ["results/bench.toml", "experiments/msap-plus-draws.toml"])
def test_leaderboard_matches_records(run_cli, config):
    run_cli("leaderboard", "--config", PROJECT_ROOT / config, "--check")


@pytest.mark.parametrize("page", ["README.md", "docs/reproduction.md"])
def test_documented_tables_match_records(table_writer, page):
    text = (PROJECT_ROOT / page).read_text(encoding="utf-8")
    emptied = table_writer["TABLE_PATTERN"].sub(r"\1\3", text)
    assert emptied != text
    assert table_writer["update_tables"](emptied) == text


def test_readme_figure_matches_records(run_cli):
    script = (RESULTS / "run.sh").read_text(encoding="utf-8").replace("\\\n", "")
    (command,) = (line for line in script.splitlines() if line.startswith("bench plot"))
    run_cli(*shlex.split(command.replace("$directory", RESULTS.as_posix()))[1:], "--check")


def test_reference_rows_have_real_inputs_and_no_copies():
    rows = json.loads((RESULTS / "leaderboard.json").read_text(encoding="utf-8"))
    measured = [row for row in rows if row["source"] == "measured"]
    assert [row["model"] for row in measured if row["degenerate"] or row["images"] == "none"] == []
    contents = Counter((file.parent.parent, file.read_bytes()) for file in RESULTS.glob("*/*/predictions.jsonl"))
    assert max(contents.values()) == 1


def test_published_results_are_complete():
    assert sum(not row.ablation for rows in ROWS.values() for row in rows) == 3 * 8 + 3 * 7 + 2 * 7


def test_published_f1_is_harmonic_mean():
    for row in ROWS["twitter15-mabsa"] + ROWS["twitter17-mabsa"]:
        precision, recall = row.metrics["precision"], row.metrics["recall"]
        assert row.metrics["micro_f1"] == pytest.approx(2 * precision * recall / (precision + recall), abs=0.1)
