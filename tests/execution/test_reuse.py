"""A run is reused unless its predictions could change."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from adapter_sources import CONSTANT_ADAPTER
from grids import build_constant_table, clear_calls, read_calls, write_constant_grid, write_small_task
from helpers import read_records, write_config
from huggingface_hub import HfApi
from PIL import Image


def convert_to_crlf(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


NEUTRAL_CHANGES = {
    "nothing": lambda: None,
    "transport setting": lambda: write_constant_grid(write_small_task(), settings={"workers": 8}),
    "model name": lambda: write_config({"renamed": build_constant_table()}, write_small_task()),
    "line endings": lambda: convert_to_crlf(Path("test.csv")),
}
INVALIDATING_CHANGES = {
    "model setting": lambda: write_constant_grid(write_small_task(), settings={"label": "negative"}),
    "extra seed": lambda: write_constant_grid(write_small_task(), seeds=[1, 2]),
    "limit": lambda: write_constant_grid(write_small_task(), limit=2),
    "training text": lambda: Path("train.csv").write_text("text,label\nt1,positive\nt3,negative\n"),
    "image": lambda: Image.new("RGB", (5, 5)).save("1.png"),
    "adapter source": lambda: Path("mine.py").write_text(CONSTANT_ADAPTER + "# edited"),
}


def count_refits(run_cli, apply_change):
    """Run a grid before and after `apply_change`, and return the number of fits in the second run."""
    write_constant_grid(write_small_task())
    run_cli("run")
    clear_calls()
    apply_change()
    assert len(run_cli("run", "--format", "json").json) == 2
    return len(read_calls("fit"))


@pytest.mark.parametrize("change", NEUTRAL_CHANGES)
def test_run_is_reused_after_a_neutral_change(run_cli, change):
    assert count_refits(run_cli, NEUTRAL_CHANGES[change]) == 0


@pytest.mark.parametrize("change", INVALIDATING_CHANGES)
def test_run_is_repeated_after_an_invalidating_change(run_cli, change):
    assert count_refits(run_cli, INVALIDATING_CHANGES[change]) == 1


@pytest.mark.parametrize("adapter_class", ["bench.models.majority.Majority", "bench.tasks.demo.task.DemoTask"])
def test_new_adapter_version_invalidates_runs(run_cli, monkeypatch, adapter_class):
    write_config()
    run_cli("run")
    monkeypatch.setattr(f"{adapter_class}.version", 2)
    assert run_cli("run", "--dry-run", "--format", "json").json[0]["action"] == "run"


def test_checkpoint_stays_pinned_until_refresh(run_cli, monkeypatch):
    write_constant_grid()
    Path("mine.py").write_text(CONSTANT_ADAPTER.replace("device=False", "device=False, checkpoints=('lab/pinned',)"))
    for commit, options, expected_fit_count in (("a" * 40, [], 1), ("b" * 40, [], 0), ("b" * 40, ["--refresh"], 1)):
        monkeypatch.setattr(HfApi, "resolve_revision", lambda *_, commit=commit: SimpleNamespace(resolved=commit))
        clear_calls()
        run_cli("run", *options)
        assert len(read_calls("fit")) == expected_fit_count
    assert {record["revisions"]["lab/pinned"][0] for record in read_records("mine")} == {"a", "b"}
