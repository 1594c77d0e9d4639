import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import load_datasets, write_config
from task_files import load_adapter_dataset


class ExpectedStatistics(NamedTuple):
    test_size: int
    few_shot_size: int
    full_size: int
    majority_accuracy: float
    majority_weighted_f1: float


CLASSIFICATION_TASKS = {
    "mvsa-s": ExpectedStatistics(408, 36, 3224, 59.07, 43.87),
    "mvsa-m": ExpectedStatistics(1616, 129, 12904, 67.39, 54.26),
    "tumemo": ExpectedStatistics(15559, 497, 124432, 27.39, 11.78),
    "twitter15": ExpectedStatistics(1037, 36, 3179, 58.53, 43.22),
    "twitter17": ExpectedStatistics(1234, 36, 3562, 46.43, 29.45),
    "masad": ExpectedStatistics(4935, 148, 14868, 64.19, 50.20),
}
# The example count and aspect count of the test split.
EXTRACTION_TASKS = {"twitter15-mabsa": (674, 1037), "twitter17-mabsa": (587, 1234)}
DEMO_TASKS = ["demo-coarse", "demo-aspect", "demo-mabsa"]


def list_available_splits(data_directory, task):
    return ["few1", "few2", *(["full"] if (data_directory / task / "train.tsv").exists() else [])]


@pytest.mark.parametrize("task", CLASSIFICATION_TASKS)
def test_classification_splits_have_the_published_sizes(real_data, task):
    expected = CLASSIFICATION_TASKS[task]
    for split in list_available_splits(real_data, task):
        dataset = load_adapter_dataset(task, {"split": split}, data=real_data)
        assert len(dataset.training.train) == (expected.full_size if split == "full" else expected.few_shot_size)
        assert len({example.id for example in dataset.test}) == expected.test_size


@pytest.mark.parametrize("task", CLASSIFICATION_TASKS)
def test_majority_baseline_has_the_expected_scores(run_cli, real_data, task):
    expected = CLASSIFICATION_TASKS[task]
    write_config(tasks={task: {"split": list_available_splits(real_data, task)[-1]}}, data=real_data)
    (row,) = run_cli("run", "--format", "json").json
    assert round(row["metrics"]["accuracy"], 2) == expected.majority_accuracy
    assert round(row["metrics"]["weighted_f1"], 2) == expected.majority_weighted_f1


@pytest.mark.parametrize("task", EXTRACTION_TASKS)
def test_extraction_test_split_merges_aspect_rows(real_data, task):
    test = load_adapter_dataset(task, {"images": "captions"}, data=real_data).test
    pairs = [(example, aspect) for example in test for aspect in example.aspects]
    assert (len(test), len(pairs)) == EXTRACTION_TASKS[task]
    assert all(example.text.split()[a.start : a.end] == a.term.split() and example.caption for example, a in pairs)


@pytest.mark.parametrize("task", EXTRACTION_TASKS)
def test_extraction_few_shot_data_is_drawn_from_the_full_split(real_data, task):
    full = load_adapter_dataset(task, {"images": "captions"}, data=real_data)
    few_shot = load_adapter_dataset(task, {"images": "captions", "split": "few1"}, data=real_data)
    assert (full.aspect_training.name, len(full.aspect_training.train)) == ("few1", 36)
    assert set(few_shot.training.train) < set(full.training.train)


@pytest.mark.parametrize("task", [*CLASSIFICATION_TASKS, *EXTRACTION_TASKS, *DEMO_TASKS])
def test_exported_gold_scores_100(run_cli, request, task):
    options = [] if task in DEMO_TASKS else ["--data", request.getfixturevalue("real_data")]
    Path("gold.jsonl").write_text(run_cli("data", "export", task, *options).out)
    scores = run_cli("score", "--task", task, "gold.jsonl", "--format", "json", *options).json["metrics"]
    assert scores == pytest.approx(dict.fromkeys(scores, 100))
    assert len(scores) >= 3


def test_shots_are_drawn_from_the_full_training_split(real_data):
    dataset = load_datasets({"twitter17": {"shots": 50}}, data=real_data)[1]
    assert (len(dataset.training.train), len(dataset.test)) == (150, 1234)


def test_held_out_dev_excludes_the_few_shot_dev_split(real_data):
    dataset = load_adapter_dataset("mvsa-s", {}, data=real_data)
    assert not {e.text for e in dataset.load_held_out_dev()} & {e.text for e in dataset.training.dev}


def test_run_on_dev_scores_held_out_dev_outside_the_leaderboard(run_cli, real_data):
    write_config(tasks=["mvsa-s"], data=real_data)
    (row,) = run_cli("run", "--on", "dev", "--format", "json").json
    assert 360 <= row["samples"] <= 403 - 36
    assert "has no runs" in run_cli("leaderboard", code=2).err


def test_modified_file_is_rejected(run_cli, real_data):
    shutil.copytree(real_data / "twitter15", "data/twitter15", copy_function=shutil.copyfile)
    path = Path("data/twitter15/test.tsv")
    path.write_bytes(path.read_bytes().replace(b"\t0\t", b"\t2\t", 1))
    assert "differs from the published file" in run_cli("data", "export", "twitter15", "--data", "data", code=2).err


def test_missing_images_error_names_the_fetch_command(run_cli, real_data, tiny_settings):
    write_config({"pvlm": tiny_settings("pvlm")}, {"twitter15": {"images": "nowhere"}}, data=real_data)
    assert "bench data fetch twitter15" in run_cli("run", code=2).err


def test_missing_data_error_names_the_fetch_command(run_cli):
    assert "bench data fetch mvsa-s" in run_cli("run", "-m", "majority", "-t", "mvsa-s", "--data", ".", code=2).err
