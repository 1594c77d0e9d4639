"""`bench init` and `bench new`."""

from pathlib import Path

import pytest
from helpers import write_config, write_samples


def test_starter_files_produce_a_leaderboard_with_msap(run_cli, tiny_checkpoint):
    write_samples("my reviews.csv")
    run_cli("init", "my reviews.csv")
    run_cli("new", "word-counts")
    tiny_values = (
        f"'{tiny_checkpoint('test_resnet')}'\ncheckpoint = '{tiny_checkpoint('bert')}'\n"
        "pretraining.epochs = 1\nimage_tokens = 2"
    )
    config = Path("bench.toml").read_text()
    config = config.replace('"resnet50.a1_in1k"', tiny_values).replace('"pretrain-small"', '"demo"')
    Path("bench.toml").write_text(config.replace("epochs = 10", "epochs = 1"))
    rows = {row["model"]: row for row in run_cli("run", "--format", "json").json}
    assert rows.keys() == {"majority", "msap", "word-counts"}
    assert rows["word-counts"]["metrics"]["accuracy"] > rows["majority"]["metrics"]["accuracy"]
    assert "BREACH" not in run_cli("check", "word-counts").out


def test_init_does_not_overwrite_a_config(run_cli):
    run_cli("init")
    assert "was not modified" in run_cli("init", code=2).err


def test_init_rejects_files_in_the_wrong_order(run_cli):
    write_samples("test.csv")
    write_samples("train.csv")
    assert "test.csv would be the train split" in run_cli("init", "test.csv", "train.csv", code=2).err


def test_new_preserves_comments_in_the_config(run_cli):
    run_cli("init")
    run_cli("new", "word-counts")
    assert '["msap", "word-counts"]   # `bench list' in Path("bench.toml").read_text()


def test_new_writes_a_short_adapter(run_cli):
    run_cli("new", "word-counts")
    assert len(Path("word-counts.py").read_text().splitlines()) < 30


@pytest.mark.parametrize("name", ["model", "counter", "none"])
def test_new_avoids_class_name_collisions(run_cli, name):
    run_cli("init")
    run_cli("new", name)
    run_cli("check", name, "--task", "demo-coarse")


def test_new_does_not_overwrite_an_adapter(run_cli):
    Path("model.py").write_text("mine")
    assert "was not modified" in run_cli("new", "model", code=2).err
    assert Path("model.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "message"), [("msap", "taken"), ("random", "taken"), ("../up", "not a valid file name")]
)
def test_new_rejects_an_invalid_name(run_cli, name, message):
    assert message in run_cli("new", name, code=2).err


def test_new_task_adapter_runs(run_cli):
    write_config(["words"], ["demo-coarse"])
    run_cli("new", "words")
    run_cli("new", "shop", "--task")
    assert {row["task"] for row in run_cli("run", "--format", "json").json} == {"demo-coarse", "shop"}
