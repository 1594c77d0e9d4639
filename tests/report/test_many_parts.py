"""A test split with more parts than are resampled."""

import pytest
from report_helpers import parse_tables, read_measured_rows, write_records

from bench.scoring.bootstrap import MAX_RESAMPLED_PARTS
from bench.scoring.outcomes import Outcome
from bench.storage import bootstrap_cache

PART_COUNT = 300


@pytest.fixture(autouse=True)
def write_run(isolate_environment):
    """Write a perfect run with two samples in each part."""
    outcomes = [Outcome(str(i), "ab"[i % 2], "ab"[i % 2], part=f"p{i // 2}") for i in range(2 * PART_COUNT)]
    scores = dict.fromkeys(["accuracy", "weighted_f1", "macro_f1"], 100)
    parts = {outcome.part: scores for outcome in outcomes}
    (directory,) = write_records("pf", [100], task_preset="own", samples=len(outcomes), parts=parts)
    directory.predictions_file.write_text("".join(map(Outcome.format_line, outcomes)))


def test_leaderboard_gives_every_part_an_interval(run_cli):
    intervals = [scores["accuracy"] for scores in read_measured_rows(run_cli)[0]["part_intervals"].values()]
    assert intervals == [pytest.approx([100 * 0.025**0.5, 100], abs=1e-3)] * PART_COUNT


def test_leaderboard_table_omits_part_columns(run_cli):
    assert len(parse_tables(run_cli("leaderboard").out)["mvsa-s"][0]) < MAX_RESAMPLED_PARTS


def test_bootstrap_cache_is_reused(run_cli, monkeypatch):
    expected = read_measured_rows(run_cli)
    monkeypatch.delattr(bootstrap_cache, "resample_scores")
    assert read_measured_rows(run_cli) == expected
