"""Character spans, from a task file to hashes, exports and scores."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from task_files import load_from_content

from bench import BenchError
from bench.commands.export import _serialize_example
from bench.commands.predict import _read_samples
from bench.contracts import Aspect, FileSchema, Prediction
from bench.data.sample_keys import get_duplicate_key, hash_samples
from bench.scoring.outcomes import build_outcomes
from bench.spans import get_character_span, locate
from bench.storage.run_directory import RunDirectory

TRAIN_CSV = "text,aspect,label\na b,a,good\nc d,c,bad\ne f,e,good\ng h,g,bad\n"
SHARED_ID_ROWS = [{"id": "7", "text": text, "aspect": "tea", "label": "good"} for text in ("$T$ or tea", "tea or $T$")]


def load_dataset(rows, kind):
    return load_from_content("\n".join(map(json.dumps, rows)), "t.jsonl", TRAIN_CSV, kind=kind)


def load_aspect_example(text, *, nested=False, **positions):
    gold = {"label": "good", **positions}
    row = {"text": text} | ({"aspects": [{"term": "tea", **gold}]} if nested else {"aspect": "tea", **gold})
    (example,) = load_dataset([row], "aspect").test
    return example


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("text", "positions", "expected"),
    [
        ("tea or tea", {"char_start": 7, "char_end": 10}, (7, 10)),
        ("tea or tea", {"char_start": 6, "char_end": 10}, (7, 10)),
        ("tea or tea!", {"start": 2, "end": 3}, (7, 10)),
        ("my tea's hot", {}, (3, 6)),
        ("tea or tea", {}, None),
        ("steaming", {}, None),
        ("no such term", {}, None),
    ],
)
def test_aspect_kind_reads_the_span(text, positions, expected, nested):
    assert load_aspect_example(text, nested=nested, **positions).strip_gold().aspect_span == expected


@pytest.mark.parametrize(("text", "is_hashed"), [("hot $T$!", False), ("tea or $T$", True), ("$T$'s hot", True)])
def test_hash_samples_covers_only_a_significant_span(text, is_hashed):
    example = load_aspect_example(text)
    assert (hash_samples([example]) != hash_samples([replace(example, aspect_span=None)])) == is_hashed


def test_get_duplicate_key_distinguishes_occurrences():
    assert len(set(map(get_duplicate_key, load_dataset(SHARED_ID_ROWS, "aspect").test))) == 2


def test_aspect_kind_suffixes_the_shared_id_of_a_post():
    examples = load_dataset(SHARED_ID_ROWS, "aspect").test
    assert [(e.id, e.aspect_span) for e in examples] == [("7-1", (0, 3)), ("7-2", (7, 10))]


def test_aspect_kind_rejects_an_id_shared_by_two_posts():
    with pytest.raises(BenchError, match="line 2: the id '7' is also on line 1"):
        load_dataset([SHARED_ID_ROWS[0], SHARED_ID_ROWS[1] | {"text": "more $T$"}], "aspect")


def test_predict_reads_the_same_samples_as_the_task():
    dataset = load_dataset(SHARED_ID_ROWS, "aspect")
    assert _read_samples(Path("t.jsonl"), FileSchema(), None, dataset.brief) == [e.strip_gold() for e in dataset.test]


@pytest.mark.parametrize("kind", ["aspect", "mabsa"])
def test_export_preserves_spans(kind):
    examples = load_dataset([{"text": "汤很香$T$很贵", "aspect": "汤", "label": "bad"}], kind).test
    assert load_dataset([_serialize_example(example, kind) for example in examples], kind).test == examples


def test_extraction_merges_subword_aspects_of_rows_that_differ_in_whitespace():
    rows = [
        {"text": "a 茶很香而且$T$很好", "aspect": "环境", "label": "good"},
        {"text": "a   $T$很香而且环境很好", "aspect": "茶", "label": "bad"},
    ]
    (example,) = load_dataset(rows, "mabsa").test
    assert [example.text[slice(*get_character_span(example.text, a))] for a in example.aspects] == ["茶", "环境"]


@pytest.mark.parametrize(
    ("terms", "is_correct"), [(["环境", "茶"], True), (["茶"], False), (["茶", "环"], False), (["茶香环境好"], False)]
)
def test_build_outcomes_compares_subword_aspects_by_character(terms, is_correct):
    row = {"text": "茶香环境好", "aspects": [{"term": term, "label": "good"} for term in ("茶", "环境")]}
    (example,) = load_dataset([row], "mabsa").test
    prediction = Prediction(example.id, aspects=locate(example.text, [Aspect(term, "good") for term in terms]))
    (outcome,) = build_outcomes("mabsa", gold=[example], predicted={example.id: prediction})
    assert outcome.is_correct == is_correct


def test_details_preserve_subword_aspects(tmp_path):
    prediction = Prediction("1", aspects=locate("baker's tea", [Aspect(term, "good") for term in ("baker", "tea")]))
    with RunDirectory(tmp_path).open_details() as append_prediction:
        append_prediction(prediction)
    assert RunDirectory(tmp_path).read_details() == {"1": prediction}
