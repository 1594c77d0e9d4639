"""The output directory can be committed, and read without write permission."""

import errno
import subprocess
from pathlib import Path

from grids import write_constant_grid, write_small_task

from bench.storage.store import Store


def test_gitignore_excludes_files_with_post_text(run_cli):
    write_constant_grid(write_small_task())
    run_cli("run")
    Path("runs/answers-0.jsonl").write_text("{}\n")
    subprocess.run(["git", "init", "-q"], check=True)
    listing = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard", "runs"], text=True)
    names = {Path(line).name for line in listing.splitlines()}
    assert {name for name in names if name.endswith(".jsonl")} == {"predictions.jsonl"}


def test_gitignore_is_extended_once():
    Path(".gitignore").write_text("*.pdf")
    for _ in range(2):
        Store(Path()).create_root()
    lines = Path(".gitignore").read_text().splitlines()
    assert (lines[0], lines.count("/answers-*.jsonl")) == ("*.pdf", 1)


def test_leaderboard_prints_from_a_read_only_directory(run_cli, monkeypatch):
    def reject_write(*_):  # permission bits do not stop the root user
        raise OSError(errno.EROFS, "Read-only file system")

    write_constant_grid(write_small_task())
    run_cli("run")
    monkeypatch.setattr("bench.commands.leaderboard_files.FileLock", reject_write)
    assert len(run_cli("leaderboard", "--format", "json").json) == 2
