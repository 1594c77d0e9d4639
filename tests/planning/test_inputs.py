"""The samples that a run receives, with --on dev, --limit and captions."""

import json
from pathlib import Path

import pytest
from grids import write_constant_grid, write_small_task
from helpers import read_records, write_config


@pytest.fixture
def image_stems():
    """The image names, without their suffix, of a configured task that reads its captions from captions.json."""
    for split in ("train", "test"):
        rows = (f"{split} {n},{'positive' if n % 2 else 'negative'},{split}{n}.jpg\n" for n in range(20))
        Path(f"{split}.csv").write_text("text,label,image\n" + "".join(rows))
    task = {"kind": "coarse", "train": "train.csv", "test": "test.csv"}
    write_constant_grid({"reviews": task | {"images": "captions", "captions": "captions.json"}})
    return [f"{split}{n}" for split in ("train", "test") for n in range(20)]


def test_dev_is_scored_for_a_model_that_does_not_select_on_it(run_cli):
    rows = run_cli("run", "-m", "majority", "-t", "demo-coarse", "--on", "dev", "--format", "json").json
    assert rows[0]["samples"] == 21


def test_dev_is_not_scored_for_a_model_that_selects_on_it(run_cli):
    write_constant_grid()
    assert "this model uses all of them" in run_cli("run", "--on", "dev", code=2).err


def test_limit_creates_a_separate_table(run_cli):
    write_config(seeds=[1, 2])
    run_cli("run")
    run_cli("run", "--limit", 12)
    rows = run_cli("leaderboard", "--format", "json").json
    assert [(row["samples"], row["limit"]) for row in rows] == [(66, None), (12, 12)]


def test_limit_selects_the_same_samples_for_every_seed(run_cli):
    write_config(seeds=[1, 2])
    run_cli("run", "--limit", 12)
    first, second = read_records()
    assert first["test_set"] == second["test_set"]


def test_limit_keeps_every_label(run_cli):
    write_config()
    lines = run_cli("data", "export", "demo-coarse", "--limit", 12).out.splitlines()
    assert len({json.loads(line)["label"] for line in lines}) == 3


def test_captions_file_that_matches_no_image_is_rejected(run_cli, image_stems):
    Path("captions.json").write_text(json.dumps(dict.fromkeys(image_stems, "a dog")))
    assert "captions in the train split are missing" in run_cli("run", code=2).err


def test_missing_caption_is_counted(run_cli, image_stems):
    Path("captions.json").write_text(json.dumps({f"{stem}.jpg": "a dog" for stem in image_stems[:-1]}))
    run_cli("run")
    assert read_records("mine")[0]["missing_images"] == {"test": 1}


def test_empty_image_cells_are_counted(run_cli):
    write_constant_grid(write_small_task())
    Path("test.csv").write_text("text,label,image\na,positive,1.png\nb,positive,\nc,negative,\n")
    run_cli("run")
    assert read_records("mine")[0]["missing_images"] == {"train": 2, "dev": 3, "test": 2}
