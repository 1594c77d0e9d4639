"""Functions that write data files and load them as a file task."""

import shutil
from pathlib import Path

from helpers import load_datasets, write_config
from PIL import Image

from bench.config.loader import load_config
from bench.config.resolver import resolve_tasks

CLEAN_ROWS = [("NA", "good"), ('say "hi", then go', "bad"), ("None", "good"), ("señor 猫", "bad"), ("fine", "good")]
CLEAN_CSV = 'text,label\nNA,good\n"say ""hi"", then go",bad\nNone,good\nseñor 猫,bad\nfine,good\n'
POLARITY_CSV = "text,aspect,label\n" + "".join(
    f"t{index} x,x,{label}\n" for index, label in enumerate(["negative", "neutral", "positive"] * 2)
)


def write_file(file_name, content):
    """Write `content`, which is text or bytes, without newline translation."""
    Path(file_name).write_bytes(content if isinstance(content, bytes) else content.encode())


def load_adapter_dataset(task, settings, seed=1, **run):
    """Return the dataset that the adapter of `task` returns, without the planner's validation."""
    write_config(tasks={task: settings}, **run)
    return resolve_tasks(load_config(), task)[0].create_adapter().load(seed)


def load_from_content(test_content, test_name="test.csv", train_content=CLEAN_CSV, seed=1, **settings):
    """Write a train file and a test file, and return their dataset."""
    write_file(test_name, test_content)
    Path("train.txt").write_text(train_content, encoding=settings.get("encoding", "utf-8"))
    return load_adapter_dataset("custom", {"kind": "coarse", "train": "train.txt", "test": test_name} | settings, seed)


def load_file_task(settings):
    """Return the dataset of a file task with `settings`, as the planner loads it for seed 1."""
    return load_datasets({"custom": settings})[1]


def load_test_split(path, kind):
    """Return the examples of the file `path`, read as the test split of a polarity task of `kind`."""
    Path("train.csv").write_text(POLARITY_CSV)
    return load_file_task({"kind": kind, "train": "train.csv", "test": str(path)}).test


def assert_run_rejects_test_file(run_cli, file_name, content, message):
    """Assert that `bench run` reports `message` before it starts any run, including those of a valid task."""
    write_file(file_name, content)
    write_file("train.csv", CLEAN_CSV)
    write_config(tasks={"demo-coarse": {}, "custom": {"kind": "coarse", "train": "train.csv", "test": file_name}})
    assert message in run_cli("run", code=2).err
    assert not Path("runs").exists()


def get_ids(examples):
    return {example.id for example in examples}


def write_overlapping_task():
    """Configure the task "custom", whose splits have duplicate rows, duplicate images and unreadable images."""
    for index, color in enumerate(["red", "blue", "green"]):
        Image.new("RGB", (4, 4), color).save(f"{index}.png")
    shutil.copy("0.png", "copy.png")
    Image.open("1.png").save("1.bmp")
    Path("broken.png").write_text("not an image")
    Path("train.csv").write_text("text,label,image\na,yes,0.png\nb,yes,1.png\nc,yes,\nd,no,\nd,no,\nD,yes,\n")
    Path("dev.csv").write_text("text,label,image\ne,yes,broken.png\nf,no,absent.png\n")
    Path("test.csv").write_text("text,label,image\nA,yes,copy.png\nb,no,2.png\ng,no,1.bmp\nc,yes,\nh,yes,\nf,no,\n")
    write_config(tasks={"custom": {"kind": "coarse", "train": "train.csv", "dev": "dev.csv", "test": "test.csv"}})
