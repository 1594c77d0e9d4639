"""A report never overwrites an input file."""

from pathlib import Path

import pytest
from grids import write_small_task
from helpers import write_config


@pytest.mark.parametrize("file", ["test.csv", "link.md", "bench.toml", "unlisted.csv", "seed7.tsv", "photos/1.png"])
def test_leaderboard_refuses_to_overwrite_an_input(run_cli, file):
    other_task = {"kind": "coarse", "file": "seed{seed}.tsv", "images": "photos"}
    write_config(tasks=write_small_task() | {"other": other_task})
    Path("link.md").symlink_to("test.csv")
    Path("photos").mkdir()
    for name in ("unlisted.csv", "seed7.tsv", "photos/1.png"):
        Path(name).write_text("text,label\na,positive\n")
    assert "refusing to overwrite" in run_cli("leaderboard", "--file", file, "--format", "csv", code=2).err


def test_leaderboard_overwrites_an_earlier_report(run_cli):
    write_config(tasks=write_small_task())
    run_cli("run")
    for file in ("report.csv", "report.json"):
        for options in ([], ["--wide"], []):
            assert f"Wrote {file}" in run_cli("leaderboard", "--file", file, *options).err


def test_run_refuses_to_overwrite_a_dataset_in_the_output_directory(run_cli):
    task = write_small_task()["small"] | {"test": "leaderboard.json"}
    content = '[{"text": "a", "label": "positive"}, {"text": "b", "label": "negative"}]'
    Path("leaderboard.json").write_text(content)
    write_config(tasks={"small": task}, out=".")
    assert "refusing to overwrite" in run_cli("run", code=2).err
    assert Path("leaderboard.json").read_text() == content
