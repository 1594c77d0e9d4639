"""Adapters from a user's files and from installed packages."""

import subprocess
import sys
from pathlib import Path

import pytest
from adapter_sources import MINIMAL_ADAPTER
from grids import list_planned_actions
from helpers import read_records, write_config

TWO_CLASS_ADAPTER = MINIMAL_ADAPTER + "class Other(Mine):\n    def fit(self, *_):\n        self.label = 'neutral'\n"


@pytest.fixture
def shop_task_file(run_cli):
    """The starter task adapter, in a grid with the demo task."""
    write_config(["words"], ["demo-coarse"])
    run_cli("new", "words")
    run_cli("new", "shop", "--task")
    return Path("shop.py")


def test_edited_task_adapter_invalidates_only_its_runs(run_cli, shop_task_file):
    run_cli("run")
    shop_task_file.write_text(shop_task_file.read_text() + "# edited\n")
    assert list_planned_actions(run_cli) == ["reuse", "run"]


def test_task_adapter_with_undeclared_label_is_rejected(run_cli, shop_task_file):
    shop_task_file.write_text(shop_task_file.read_text().replace('mess", "negative")],\n}', 'mess", "bad")],\n}'))
    assert "shop: the test split has the label 'bad'" in run_cli("run", code=2).err


def test_edited_import_reruns_with_the_new_code(run_cli):
    fit_body = "from kit.words import WORD; self.label = WORD"
    Path("mine.py").write_text(MINIMAL_ADAPTER.replace('self.label = "positive"', fit_body))
    Path("kit").mkdir()
    write_config(["mine"], limit=5)
    for label in ("neutral", "positive"):
        Path("kit/words.py").write_text(f"WORD = {label!r}")
        assert list_planned_actions(run_cli) == ["run"]
        run_cli("run")
        sample_id = run_cli("show", "--format", "json").json["wrong"][0]
        assert run_cli("show", "--id", sample_id, "--format", "json").json["predicted"] == label
    assert list_planned_actions(run_cli) == ["reuse"]


def test_classes_of_one_file_have_distinct_identities(run_cli):
    Path("mine.py").write_text(TWO_CLASS_ADAPTER)
    write_config({"a": {"use": "mine.py:Mine"}, "b": {"use": "mine.py:Other"}})
    run_cli("run")
    assert len({record["identity"] for record in read_records()}) == 3


def test_file_with_two_classes_requires_a_class_name(run_cli):
    Path("mine.py").write_text(TWO_CLASS_ADAPTER)
    write_config()
    assert "has 2 subclasses of Model" in run_cli("run", "--model", "mine", code=2).err


def test_package_may_import_its_adapter_lazily(run_cli, monkeypatch):
    Path("lazy_kit").mkdir()
    Path("lazy_kit/__init__.py").write_text("lazy from .mine import Mine")
    Path("lazy_kit/mine.py").write_text(MINIMAL_ADAPTER)
    monkeypatch.syspath_prepend(Path.cwd())
    write_config({"mine": {"use": "lazy_kit:Mine"}})
    run_cli("run")
    assert [record["status"] for record in read_records("mine")] == ["complete"]


def test_entry_points_register_adapters(run_cli, monkeypatch):
    run_cli("new", "shop", "--task")
    for directory in ("site/kit", "site/kit-1.dist-info"):
        Path(directory).mkdir(parents=True)
    Path("shop.py").rename("site/kit/shop.py")
    Path("site/kit/models.py").write_text(
        MINIMAL_ADAPTER + "from bench.registry import Preset\nALL = {'b': Preset('kit.models:Mine')}"
    )
    Path("site/kit-1.dist-info/METADATA").write_text("Name: kit\nVersion: 1\n")
    entry_points = "[bench.models]\na = kit.models:Mine\nall = kit.models:ALL\nbad = absent:X\n"
    entry_points += "[bench.tasks]\nshop = kit.shop:Shop\n"
    Path("site/kit-1.dist-info/entry_points.txt").write_text(entry_points)
    monkeypatch.setenv("PYTHONPATH", "site")
    write_config(["a", "b"], ["shop"])

    def run_grid():
        command = [sys.executable, "-m", "bench", "run"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "Skipping the plug-in absent:X" in run_grid()
    Path("site/kit/models.py").write_text(Path("site/kit/models.py").read_text() + "\n# edited")
    run_grid()
    assert sorted(record["model"] for record in read_records()) == ["a", "a", "b", "b", "majority"]
