import io
import random
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from task_files import load_file_task

from bench import BenchError
from bench.tasks.hugging_face import convert_parquet_file


@pytest.fixture(params=["arrow", "parquet"])
def task_settings(request, monkeypatch):
    """Save a local dataset with three splits, and return the settings of a task that reads it."""
    monkeypatch.setenv("HF_DATASETS_CACHE", str(Path("hf").absolute()))
    import datasets

    features = datasets.Features(
        review=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"]), image=datasets.Image()
    )
    rows = [{"review": f"r{i}", "label": i % 2, "image": Image.new("RGB", (i + 1, 2))} for i in range(12)]
    split_rows = {"train": rows[:6], "validation": rows[6:9], "test": rows[9:]}
    splits = {name: datasets.Dataset.from_list(split_rows[name], features) for name in split_rows}
    if request.param == "arrow":
        datasets.DatasetDict(splits).save_to_disk("reviews")
    else:
        for name, split in splits.items():
            split.to_parquet(f"reviews/{name}.parquet")
    return {"kind": "coarse", "huggingface": "reviews", "columns": {"text": "review"}}


def test_export_converts_features_to_examples(task_settings):
    examples = load_file_task(task_settings).test
    expected = [("r9", "yes", 10), ("r10", "no", 11), ("r11", "yes", 12)]
    assert [(example.text, example.label, Image.open(example.image).width) for example in examples] == expected


def test_validation_split_is_used_as_dev(task_settings):
    assert len(load_file_task(task_settings).training.dev) == 3


def test_single_selected_split_is_divided_by_test_share(task_settings):
    assert len(load_file_task(task_settings | {"splits": {"train": "train"}, "test_share": 0.34}).test) == 2


def test_unknown_split_name_is_rejected(task_settings):
    with pytest.raises(BenchError, match="Did you mean 'validation'"):
        load_file_task(task_settings | {"splits": {"train": "train", "test": "valdation"}})


@pytest.mark.parametrize("source", [{"huggingface": "posts"}, {"file": "posts/train.parquet"}], ids=str)
@pytest.mark.parametrize("is_struct", [False, True])
def test_parquet_images_without_metadata_are_exported(monkeypatch, source, is_struct):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(Path("hf").absolute()))
    rows = []
    for width in range(1, 21):
        Image.new("RGB", (width, 2)).save(stream := io.BytesIO(), "PNG")
        image = {"bytes": stream.getvalue(), "path": "x.png"} if is_struct else stream.getvalue()
        rows.append({"text": str(width), "label": ["no", "yes"][width % 2], "image": image})
    Path("posts").mkdir()
    pd.DataFrame(rows).to_parquet("posts/train.parquet")
    examples = load_file_task({"kind": "coarse"} | source).test
    assert [str(Image.open(example.image).width) for example in examples] == [example.text for example in examples]


def test_corrupt_parquet_file_is_rejected():
    Path("posts.parquet").write_text("text,label\n")
    with pytest.raises(BenchError, match=r"posts\.parquet: cannot be read as Parquet"):
        load_file_task({"kind": "coarse", "file": "posts.parquet"})


def test_mutated_parquet_file_loads_or_is_named_in_the_error():
    content = pd.DataFrame({"text": ["tea", "cake"], "image": [b"a", b"b"]}).to_parquet()
    generator = random.Random(16)
    messages = []
    for _ in range(60):
        mutated = bytearray(content)
        mutated[generator.randrange(len(content))] = generator.randrange(256)
        Path("posts.parquet").write_bytes(mutated)
        try:
            convert_parquet_file(Path("posts.parquet"))
        except BenchError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 60
    assert all(message.startswith("posts.parquet: ") for message in messages)
