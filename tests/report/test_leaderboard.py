import re
import shutil
from pathlib import Path

import pytest
from helpers import read_leaderboard, write_config


def test_leaderboard_is_reproducible_from_records(run_cli):
    write_config(tasks=["demo-mabsa", "demo-coarse"], seeds=[2, 1])
    run_cli("run")
    shutil.copytree("runs", "copy", ignore=shutil.ignore_patterns("details.jsonl", "*.md", "leaderboard.json"))
    run_cli("leaderboard", "--out", "copy", "--check", code=1)
    assert run_cli("leaderboard", "--out", "copy").out == read_leaderboard()
    run_cli("leaderboard", "--out", "copy", "--check")
    for file_name in ("LEADERBOARD.md", "leaderboard.json"):
        assert Path("copy", file_name).read_bytes() == Path("runs", file_name).read_bytes()


def test_leaderboard_starts_with_summary(run_cli, run_models):
    run_models("msap")
    assert read_leaderboard().startswith("# Leaderboard\n\n## Summary\n")
    assert re.search("<h2.*>(.*)</h2>", run_cli("leaderboard", "--format", "html").out)[1] == "Summary"


def test_leaderboard_marks_row_sources(run_cli, mixed_leaderboard):
    rows = [row for row in run_cli("leaderboard", "--format", "json").json if row["task"] == "posts"]
    assert [row["source"] for row in rows] == ["external", "measured", "measured", "published"]
    assert "(external)" in read_leaderboard()


@pytest.mark.parametrize("file_name", ["table.tex", "table.csv", "table.html", "table.md"])
def test_check_detects_stale_file(run_cli, file_name):
    write_config()
    run_cli("run")
    command = ["leaderboard", "--wide", "--file", file_name]
    run_cli(*command, "--check", code=1)
    run_cli(*command)
    Path(file_name).write_bytes(Path(file_name).read_bytes().replace(b"\n", b"\r\n"))
    run_cli(*command, "--check")
    run_cli("run", "--task", "demo-aspect")
    assert f"{file_name} does not match" in run_cli(*command, "--check", code=1).err
