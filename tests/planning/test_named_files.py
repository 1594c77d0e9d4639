"""The identity of a plug-in covers the files that its settings name, and its pre-training code."""

import os
from pathlib import Path

import pytest
from adapter_sources import CONSTANT_ADAPTER
from grids import write_constant_grid, write_small_task

from bench.config.loader import load_config
from bench.contracts import Runtime
from bench.planning.planner import plan_runs

IMPORTS = "from pydantic import BaseModel\nfrom bench.settings import Checkpoint, InputPath\n"
NESTED_MODEL = "class Nested(BaseModel):\n    path: InputPath\n"
PRETRAINING_SOURCE = """
from bench.contracts import Pretraining

class Step(Pretraining):
    def list_checkpoints(self):
        return ()
    def train_weights(self, weights_file, runtime):
        (weights_file.parent / "state").mkdir()
        weights_file.write_text("1")
        return {"loss": 1.0}

Constant.get_pretraining = lambda self: Step()
"""


def write_source_setting(annotation, value):
    """Write a grid whose adapter has the setting `source`, of type `annotation`, set to `value`."""
    Path("best").mkdir()
    Path("best/words.txt").write_text("love")
    write_constant_grid(write_small_task(), settings={"source": value})
    adapter = CONSTANT_ADAPTER.replace("    workers: int", f"    source: {annotation}\n    workers: int")
    Path("mine.py").write_text(IMPORTS + NESTED_MODEL + adapter)


def plan_identity():
    return plan_runs(load_config())[-1].identity


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("str", "best/words.txt"),
        ("Checkpoint", "best"),
        ("list[InputPath]", ["best"]),
        ("dict[str, tuple[Path, ...]]", {"words": ["best/words.txt"]}),
        ("list[Nested]", [{"path": "best"}]),
    ],
)
def test_identity_covers_a_named_file(annotation, value):
    write_source_setting(annotation, value)
    identity = plan_identity()
    Path("best/words.txt").write_text("hate")
    assert plan_identity() != identity


def test_identity_ignores_a_string_that_names_the_config_directory():
    write_source_setting("str", ".")
    identity = plan_identity()
    Path("notes.txt").write_text("unrelated")
    assert plan_identity() == identity


def test_identity_covers_an_image_with_the_same_size_and_modification_time():
    write_constant_grid(write_small_task())
    identities = set()
    for pixel in (b"aaa", b"zzz"):
        Path("1.png").write_bytes(b"P6 1 1 255 " + pixel)
        os.utime("1.png", (0, 0))
        identities.add(plan_identity())
    assert len(identities) == 2


def test_run_warns_about_an_adapter_that_writes_into_its_input(run_cli):
    write_source_setting("InputPath", "best")
    Path("mine.py").write_text(Path("mine.py").read_text().replace('"calls"', '"best/calls"'))
    assert "calls changed during the run" in run_cli("run").err
    assert "the content of best" in run_cli("run", "--dry-run", "--format", "json").json[1]["reason"]


def test_pretraining_is_repeated_after_its_code_changes(run_cli, monkeypatch):
    monkeypatch.setattr("bench.commands.pretrain.select_runtime", lambda *_, **__: Runtime())  # it imports torch
    write_constant_grid(write_small_task())
    for loss in (1.0, 2.0):
        Path("mine.py").write_text(CONSTANT_ADAPTER + PRETRAINING_SOURCE.replace("1.0", str(loss)))
        assert run_cli("pretrain", "mine", "--format", "json").json[0]["scores"] == {"loss": loss}
