from pathlib import Path

import pytest
from helpers import read_records, write_config, write_samples
from PIL import Image
from task_files import CLEAN_CSV, load_file_task, load_from_content, write_file

from bench import BenchError

FOLD_SETTINGS = {"folds": 4, "group": "Author"}


def write_image_task(model_settings, unreadable_count):
    """Configure a task with 20 test images, of which one is broken and `unreadable_count` - 1 are missing."""
    Path("0.png").write_bytes(b"not an image")
    for index in range(unreadable_count, 20):
        Image.new("RGB", (8, 8), (index, 0, 0)).save(f"{index}.png")
    rows = [f"text {index},{'good' if index % 2 else 'bad'},{index}.png\n" for index in range(20)]
    Path("test.csv").write_text("text,label,image\nno image,good,\n" + "".join(rows))
    Path("train.csv").write_text("text,label,image\n" + "".join(rows[4:]))
    write_config({"pvlm": model_settings}, {"custom": {"kind": "coarse", "train": "train.csv", "test": "test.csv"}})


def test_label_map_applies_to_a_renamed_column():
    content = "review,stars\na,1\nb,5.0\nc,4\nd,1\n"
    label_map = {"1": "negative", "4": "positive", "5": "positive"}
    columns = {"text": "review", "label": "stars"}
    dataset = load_from_content(content, train_content=content, columns=columns, labels=label_map)
    assert [example.label for example in dataset.test] == ["negative", "positive", "positive", "negative"]
    assert dataset.brief.labels == ("negative", "positive")


def test_majority_label_is_the_most_frequent_training_label():
    content = "text,aspect,label\n" + "".join(f"text {i},x,{'good' if i % 5 else 'bad'}\n" for i in range(20))
    assert load_from_content(content, train_content=content, kind="aspect").brief.majority_label == "good"


def test_same_file_for_train_as_for_test_is_rejected():
    with pytest.raises(BenchError, match="both `train` and `test`"):
        load_from_content(CLEAN_CSV, test_name="train.txt")


def test_per_seed_files_give_one_leaderboard_row(run_cli):
    write_file("train1.csv", CLEAN_CSV)
    write_file("train2.csv", CLEAN_CSV + "extra 2,bad\n" * 3)
    write_file("test.csv", CLEAN_CSV)
    write_config(tasks={"custom": {"kind": "coarse", "train": "train{seed}.csv", "test": "test.csv"}}, seeds=[1, 2])
    (row,) = run_cli("run", "--format", "json").json
    assert row["by_seed"]["accuracy"] == [60, 40]


def test_folds_give_one_leaderboard_row_with_an_interval(run_cli):
    write_config(tasks={"custom": write_samples("samples.csv", 100) | FOLD_SETTINGS}, seeds=[13])
    (row,) = run_cli("run", "--format", "json").json
    assert row["seeds"] == [1, 2, 3, 4]
    assert row["intervals"]["accuracy"][0] < row["metrics"]["accuracy"]


def test_folds_of_a_modified_file_are_a_new_test_set(run_cli):
    write_config(tasks={"custom": write_samples("samples.csv", 100) | FOLD_SETTINGS}, seeds=[13])
    run_cli("new", "words")
    run_cli("run", "--model", "words")
    write_samples("samples.csv", 105)
    run_cli("run", "--model", "majority")
    assert "an earlier test set" in run_cli("leaderboard").out


def test_image_pattern_is_filled_from_columns():
    dataset = load_file_task(write_samples("samples.csv") | {"images": "photos/{author}/{id}.jpg"})
    example = dataset.test[0]
    assert example.image == Path.cwd() / f"photos/a{int(example.id) // 5}/{example.id}.jpg"
    assert dataset.brief.images == "pictures"


def test_ten_percent_unreadable_images_are_tolerated(run_cli, tiny_settings):
    write_image_task(tiny_settings("pvlm"), unreadable_count=2)
    run_cli("run")
    assert [(record["samples"], record["missing_images"]) for record in read_records("pvlm")] == [(21, {"test": 3})]


def test_more_than_ten_percent_unreadable_images_are_rejected(run_cli, tiny_settings):
    write_image_task(tiny_settings("pvlm"), unreadable_count=3)
    assert "3 of the 20 images in the test split are missing or broken" in run_cli("run", code=2).err


def test_empty_image_cell_is_reported_with_its_line(capsys):
    content = "text,label,image\na,good,a.png\nb,bad,\n"
    load_from_content(content, train_content="text,label,image\n" + "c,good,c.png\nd,bad,d.png\ne,bad,e.png\n")
    assert "test.csv, line 3: names no image. Such rows get a blank image (1 in all)" in capsys.readouterr().err
