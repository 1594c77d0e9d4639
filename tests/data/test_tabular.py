import json
from pathlib import Path

import pytest
from helpers import write_samples
from task_files import (
    CLEAN_CSV,
    CLEAN_ROWS,
    assert_run_rejects_test_file,
    load_file_task,
    load_from_content,
    load_test_split,
)

from bench import BenchError

JSON_ROWS = [{"text": text, "label": label} for text, label in CLEAN_ROWS]


def replace_delimiter(delimiter):
    content = CLEAN_CSV
    for cell in ("label", "good", "bad"):
        content = content.replace(f",{cell}", delimiter + cell)
    return content


TABLE_VARIANTS = {
    "plain.csv": CLEAN_CSV,
    "excel.csv": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "mac.csv": CLEAN_CSV.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + replace_delimiter(";"),
    "titled.csv": "My reviews,\n\n" + CLEAN_CSV.replace("text,label", " Text , LABEL") + ",\n\n",
    "uppercase.csv": CLEAN_CSV.replace("good", " GOOD "),
    "unquoted.tsv": "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in CLEAN_ROWS),
    "quoted.tsv": replace_delimiter("\t"),
    "array.json": json.dumps(JSON_ROWS, indent=2),
    "lines.jsonl": "\n\n".join(json.dumps(row, ensure_ascii=False) for row in JSON_ROWS),
}


@pytest.mark.parametrize("file_name", TABLE_VARIANTS)
def test_table_variant_gives_the_clean_rows(file_name):
    dataset = load_from_content(TABLE_VARIANTS[file_name], file_name)
    assert [(example.text, example.label) for example in dataset.test] == CLEAN_ROWS


def test_unquoted_tsv_reads_unbalanced_quotes_as_text():
    dataset = load_from_content('text\tlabel\n"opens\tgood\nmiddle\tbad\ncloses"\tgood\n', "test.tsv")
    assert [example.text for example in dataset.test] == ['"opens', "middle", 'closes"']


def test_table_is_decoded_with_the_encoding_setting():
    assert load_from_content(CLEAN_CSV.encode("utf-16"), encoding="utf-16").test[3].text == "señor 猫"


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        (
            "t.csv",
            'text,label\n"two\nlines",good\nx,godo\n',
            "t.csv, line 4: unknown label 'godo'. Did you mean 'good'?",
        ),
        ("t.csv", "text,label\na,good\nb,\n", "t.csv, line 3: 'label' is empty"),
        ("t.csv", "text,label\n,good\n", "line 2: 'text' is empty"),
        ("t.csv", "text,label\na, b,good\n", "line 2: 3 cells under 2 columns"),
        ("t.csv", "text,label\na\n", "line 2: 1 cells under 2 columns"),
        ("t.csv", 'text,label\n"open,good\nb,bad\n', "line 2: unexpected end of data"),
        ("t.csv", "review,label\na,good\n", "no 'text' column. Found: 'review', 'label'"),
        ("t.csv", "text,label,Label\na,good,bad\n", "'label' appears twice"),
        ("t.csv", "id,text,label\n1,a,good\n1.0,b,bad\n", "line 3: the id '1' is also on line 2"),
        ("t.csv", "text,label\n", "has no rows"),
        ("t.csv", "text,label\nseñor,good\n".encode("cp1252"), "set `encoding`"),
        (
            "t.json",
            '[\n{"text": "a", "label": "good"},\n{"text": "b", "label": "ugly"}]',
            "t.json, line 3: unknown label",
        ),
        ("t.jsonl", '{"text": "a", "label": "good"}\n{"text": "b", label}\n', "t.jsonl, line 2: not valid JSON"),
        ("t.jsonl", '{"text": ["a"], "label": "good"}', "line 1: 'text' should be text"),
        ("t.csv", "label,text,,\ngood,fine, but not,\n", "line 2: 4 cells under 2 columns"),
        ("t.tsv", 'text\tlabel\timage\n"a\tgood\t\nb"\tbad\t\nc\tbad\n', "line 2: a double quote opens a cell"),
    ],
)
def test_invalid_table_is_rejected_before_any_run(run_cli, file_name, content, message):
    assert_run_rejects_test_file(run_cli, file_name, content, message)


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("\n5,", "\n1.23457E+17,", "line 7: a spreadsheet has rounded"),
        ("we love number 5,", "#NAME?,", "evaluated it as a formula"),
    ],
)
def test_cell_corrupted_by_a_spreadsheet_is_rejected(original, replacement, message):
    settings = write_samples("samples.csv")
    Path("samples.csv").write_text(Path("samples.csv").read_text().replace(original, replacement))
    with pytest.raises(BenchError, match=message):
        load_file_task(settings)


def test_row_below_the_length_limit_is_read():
    Path("long.csv").write_text(f"text,label\n{'a' * 900_000},positive\n")
    assert len(load_test_split("long.csv", "coarse")[0].text) == 900_000


@pytest.mark.parametrize(
    ("file_name", "template"),
    [("t.csv", "text,label\n%s,positive\n"), ("t.jsonl", '\n{"text": "%s", "label": "positive"}')],
)
def test_row_above_the_length_limit_is_rejected(file_name, template):
    Path(file_name).write_text(template % ("a" * 1_000_001))
    with pytest.raises(BenchError, match="line 2: the row is longer than the limit of 1,000,000"):
        load_test_split(file_name, "coarse")
