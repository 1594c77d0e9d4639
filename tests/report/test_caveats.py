"""The caveats and the reason for a missing time, in each report."""

import pytest
from report_helpers import parse_tables, read_measured_rows, write_records

CAVEAT_FIELDS = {
    "seen": 20,
    "missing_images": {"test": 3},
    "counts": {"unparseable": 102},
    "trains_on_dev": True,
}
EXPECTED_CAVEATS = [
    "20 of the 408 test rows are also in its training or dev data",
    "Missing or broken images: 3 in test",
    "unparseable 25.0",
    "Trained on dev",
    "One seed only",
]


@pytest.mark.parametrize("layout_options", [[], ["--wide"]])
@pytest.mark.parametrize("report_format", ["markdown", "json", "csv", "latex", "html"])
def test_leaderboard_shows_caveats_in_every_format(run_cli, report_format, layout_options):
    write_records("pf", [50], seconds_per_500=None, **CAVEAT_FIELDS)
    report = run_cli("leaderboard", "--format", report_format, *layout_options).out
    assert [caveat for caveat in EXPECTED_CAVEATS if caveat not in report] == []


def test_leaderboard_repeats_caveats_under_each_table(run_cli):
    write_records("pf", [50], **CAVEAT_FIELDS)
    write_records("pf", [50, 51], task="other", task_preset="other")
    sections = run_cli("leaderboard").out.split("\n## ")
    titles = [section.partition("\n")[0] for section in sections if all(text in section for text in EXPECTED_CAVEATS)]
    assert titles == ["Summary", "Post classification", "mvsa-s"]


def test_wide_table_has_no_caveats_for_an_unaffected_row(run_cli):
    write_records("pf", [50, 51], counts={"generated": 408}, trains_on_dev=False)
    assert {len(score["caveats"]) for score in run_cli("leaderboard", "--wide", "--format", "json").json} == {0}


def test_wide_table_shows_flags_of_published_rows(run_cli):
    write_records("msap", [50, 51])
    assert "understate variance" in run_cli("leaderboard", "-m", "msap", "-m", "MSAP").out


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"trains_on_dev": True}, "few1 + dev"),
        ({"notes": ["Frozen x, under a linear head that is fitted on the train and dev rows."]}, "few1 + dev"),
        ({}, "few1"),
    ],
)
def test_training_column_shows_training_on_dev(run_cli, fields, expected):
    write_records("pf", [50], task_preset="own", **fields)
    assert parse_tables(run_cli("leaderboard").out)["mvsa-s"][0]["Training"] == expected


def test_leaderboard_gives_reason_for_missing_time(run_cli):
    write_records("pf", [50, 51], seconds_per_500=None, no_time_reason="the run was resumed")
    assert run_cli("leaderboard").out.count("No time: the run was resumed.") == 2  # the summary and the task's table


def test_row_with_a_timed_run_has_no_reason_for_missing_time(run_cli):
    write_records("pf", [50, 51], seconds_per_500=None, no_time_reason="the run was resumed")
    write_records("pf", [50], planned_seed_count=2)
    assert read_measured_rows(run_cli)[0]["no_time_reason"] is None
