import json
from collections import Counter
from pathlib import Path

import pytest
from helpers import load_datasets, write_config
from task_files import load_adapter_dataset, load_file_task, load_test_split, write_file

from bench import BenchError

FILE_CONTENTS = {
    "four.txt": "$T$ beats cake\nGreen tea\n1\n1.jpg\nGreen tea beats $T$\ncake\n-1\n1.jpg\njust $T$\nrain\n0\n2.jpg\n",
    "conll.txt": "IMGID:1\nGreen\tB-POS\tO\ntea\tI-POS\tO\nbeats\tO\tO\ncake\tB-NEG\tO\n\n"
    "IMGID:2\njust\tO\tO\nrain\tB-NEU\tO\n",
    "spans.json": json.dumps(
        [
            {
                "words": ["Green", "tea", "beats", "cake"],
                "image_id": "1.jpg",
                "aspects": [{"from": 0, "to": 2, "polarity": "POS"}, {"from": 3, "to": 4, "polarity": "NEG"}],
            },
            {"words": ["just", "rain"], "image_id": "2.jpg", "aspects": [{"from": 1, "to": 2, "polarity": "NEU"}]},
        ]
    ),
}
EXPECTED_ASPECTS = [("Green tea", "positive"), ("cake", "negative"), ("rain", "neutral")]


@pytest.fixture(params=["lf", "bom-crlf"])
def write_format_file(request):
    def write_variant(file_name):
        content = FILE_CONTENTS[file_name]
        write_file(file_name, content if request.param == "lf" else "\ufeff" + content.replace("\n", "\r\n") + "\r\n")

    return write_variant


def get_mvsa_settings(data_directory, variant):
    return {"kind": "coarse", "file": data_directory / f"layouts/mvsa-{variant}-raw/labelResultAll.txt"}


def load_mvsa_examples(data_directory, variant):
    dataset = load_file_task(get_mvsa_settings(data_directory, variant))
    return [*dataset.training.train, *dataset.training.dev, *dataset.test]


def summarize_examples(examples):
    return sorted((e.text.split(), e.image.name, [(a.start, a.end, a.label) for a in e.aspects]) for e in examples)


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_format_gives_extraction_examples(write_format_file, file_name):
    write_format_file(file_name)
    examples = load_test_split(file_name, "mabsa")
    assert [(e.text, e.image.name) for e in examples] == [("Green tea beats cake", "1.jpg"), ("just rain", "2.jpg")]
    assert [(aspect.term, aspect.label) for example in examples for aspect in example.aspects] == EXPECTED_ASPECTS


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_format_gives_aspect_examples(write_format_file, file_name):
    write_format_file(file_name)
    assert [(example.aspect, example.label) for example in load_test_split(file_name, "aspect")] == EXPECTED_ASPECTS


@pytest.mark.parametrize(
    ("file_name", "original", "replacement", "message"),
    [
        ("four.txt", "\n-1\n", "\n2\n", "line 5: the label '2' is not -1, 0 or 1"),
        ("four.txt", "cake\n-1\n", "-1\n", "line 5: the label '1.jpg'"),
        ("conll.txt", "Green\tB-POS", "Green\tO", "line 3: the tag 'I-POS'"),
        ("spans.json", '"to": 4', '"to": 5', "not positions among the text's 4 words"),
    ],
)
def test_malformed_file_is_rejected(file_name, original, replacement, message):
    Path(file_name).write_text(FILE_CONTENTS[file_name].replace(original, replacement))
    with pytest.raises(BenchError, match=message):
        load_test_split(file_name, "mabsa")


def test_published_twitter15_files_match_the_catalogue(real_data):
    expected = summarize_examples(load_datasets({"twitter15-mabsa": {}}, data=real_data)[1].test)
    assert (len(expected), sum(len(aspects) for _, _, aspects in expected)) == (674, 1037)
    paths = real_data.glob("layouts/twitter15-test.*")
    assert [summarize_examples(load_test_split(path, "mabsa")) == expected for path in paths] == [True] * 3


def test_mvsa_single_files_give_the_published_examples(real_data):
    examples = load_mvsa_examples(real_data, "single")
    assert Counter(example.label for example in examples) == {"positive": 2683, "neutral": 470, "negative": 1358}
    assert any(example.text.endswith("…") for example in examples)  # requires decoding as GB18030


def test_mvsa_multiple_votes_give_the_expected_sample_count(real_data):
    assert len(load_mvsa_examples(real_data, "multiple")) == 17027


@pytest.mark.parametrize("variant", ["single", "multiple"])
def test_mvsa_with_missing_text_files_cannot_run(run_cli, real_data, variant):
    write_config(tasks={"custom": get_mvsa_settings(real_data, variant)})
    assert "samples have no text file" in run_cli("run", code=2).err


def test_span_file_caption_reaches_the_sample():
    rows = [row | {"caption": f"photo {row['image_id']}"} for row in json.loads(FILE_CONTENTS["spans.json"])]
    for split in ("train", "test"):
        write_file(f"{split}.json", json.dumps(rows))
    write_file("dev.json", json.dumps(rows).replace("rain", "snow").replace("cake", "pie"))
    settings = {split: f"{split}.json" for split in ("train", "dev", "test")} | {"kind": "mabsa", "images": "captions"}
    assert [e.caption for e in load_adapter_dataset("custom", settings).test] == ["photo 1.jpg", "photo 2.jpg"]


def test_span_file_without_captions_is_rejected_in_caption_mode():
    write_file("spans.json", FILE_CONTENTS["spans.json"])
    with pytest.raises(BenchError, match="line 1: no 'caption' column"):
        load_file_task({"kind": "mabsa", "file": "spans.json", "images": "captions"})


@pytest.mark.parametrize("template", ['{"text": "a"}\n{"text": %s}', '[{"text": "a"},\n{"text": %s}]'])
def test_excess_json_nesting_is_reported_with_its_line(template):
    write_file("nested.json", template % ("[" * 400_000 + "]" * 400_000))
    with pytest.raises(BenchError, match=r"nested\.json, line 2: the JSON is nested too deeply"):
        load_test_split("nested.json", "mabsa")
