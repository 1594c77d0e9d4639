import json

import pytest
from task_files import load_from_content

from bench import BenchError

FLAT_CSV = 'text,aspect,label\n"Tea, or tea ?",tea,bad\n"Tea, or tea ?",Tea,good\nNothing,,\nA $T$ b,c d,good\n'
NESTED_ROWS = [
    {
        "text": "Tea, or tea ?",
        "aspects": [{"term": "tea", "label": "bad", "start": 2, "end": 3}, {"term": "Tea", "label": "good"}],
    },
    {"text": "Nothing", "aspects": []},
    {"text": "A c d b", "aspects": [{"start": 1, "end": 3, "label": "good"}]},
]


@pytest.mark.parametrize(
    ("file_name", "content"), [("test.csv", FLAT_CSV), ("test.json", json.dumps(NESTED_ROWS))], ids=["flat", "nested"]
)
def test_extraction_reads_aspects_with_positions(file_name, content):
    examples = load_from_content(content, file_name, FLAT_CSV, kind="mabsa").test
    actual = [[(a.term, a.label, a.start, a.end) for a in example.aspects] for example in examples]
    assert actual == [[("Tea", "good", 0, 1), ("tea", "bad", 2, 3)], [], [("c d", "good", 1, 3)]]


@pytest.mark.parametrize(
    ("aspect", "message"),
    [
        ({"term": "pie"}, "not a span of the text"),
        ({"term": "tea", "char_start": 0, "char_end": 3}, "select 'hot', not 'tea'"),
        ({"term": "tea", "char_start": 4, "char_end": 8}, "not offsets among the text's 7 characters"),
        ({"term": "tea", "char_start": 4}, "not offsets among"),
        ({"term": "tea", "start": 0, "end": 1}, "are 'hot', not 'tea'"),
        ({"term": "tea", "start": 4, "end": 7}, "not positions among the text's 2 words"),
    ],
)
def test_aspect_outside_its_text_is_rejected(aspect, message):
    content = json.dumps({"text": "hot tea", "aspects": [aspect | {"label": "good"}]})
    with pytest.raises(BenchError, match=message):
        load_from_content(content, "t.json", "text,aspect,label\na b,a,good\nc d,c,good\n", kind="mabsa")


def test_conflicting_labels_for_one_span_are_rejected():
    content = "text,aspect,label\nhot $T$,tea,good\nhot $T$,tea,bad\n"
    with pytest.raises(BenchError, match="line 3: the aspect 'tea' has the label 'bad', but 'good' on line 2"):
        load_from_content(content, train_content=FLAT_CSV, kind="mabsa")
