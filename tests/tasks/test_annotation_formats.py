"""Tests of the SemEval and PyABSA parsers."""

import json
import random
import re
from pathlib import Path

import pytest
from task_files import load_test_split, write_file

from bench import BenchError
from bench.tasks.data_file import DataFile
from bench.tasks.formats import parse_data_file

FILE_CONTENTS = {
    "2014.xml": """<?xml version="1.0" encoding="UTF-8"?>
<sentences>
<sentence id="a"><text>Green tea beats cake</text><aspectTerms>
<aspectTerm term="Green tea" polarity="positive" from="0" to="9"/>
<aspectTerm term="cake" polarity="negative" from="16" to="20"/>
</aspectTerms></sentence>
<sentence id="b"><text> rain , café rain</text><aspectTerms>
<aspectTerm term="rain" polarity="neutral" from="13" to="17"/>
</aspectTerms></sentence>
</sentences>
""",
    "2016.xml": """<Reviews><Review rid="1"><sentences>
<sentence id="1:0"><text>Green tea beats cake</text><Opinions>
<Opinion target="Green tea" category="DRINKS#QUALITY" polarity="positive" from="0" to="9"/>
<Opinion target="Green tea" category="DRINKS#PRICES" polarity="positive" from="0" to="9"/>
<Opinion target="cake" category="FOOD#QUALITY" polarity="negative" from="16" to="20"/>
<Opinion target="NULL" category="FOOD#PRICES" polarity="negative" from="0" to="0"/>
</Opinions></sentence>
<sentence id="1:1"><text>rain , café rain</text><Opinions>
<Opinion target="rain" category="AMBIENCE#GENERAL" polarity="neutral" from="12" to="16"/>
</Opinions></sentence>
</sentences></Review></Reviews>
""",
    "words.apc": "$T$ beats cake\nGreen tea\nPositive\nGreen tea beats $T$\ncake\nNegative\n"
    "rain , café $T$\nrain\nNeutral\n",
    "codes.apc": "$T$ beats cake\nGreen tea\n1\nGreen tea beats $T$\ncake\n-1\nrain , café $T$\nrain\n0\n",
    "tags.atepc": "Green B-ASP Positive\ntea I-ASP Positive\nbeats O -100\ncake B-ASP -100\n\n"
    "Green B-ASP -100\ntea I-ASP -100\nbeats O -100\ncake B-ASP Negative\n\n"
    "rain O -999\n, O -999\ncafé O -999\nrain B-ASP Neutral\n",
    "aste.txt": "Green tea beats cake####[([0, 1], [2], 'POS'), ([0, 1], [3], 'POS'), ([3], [2], 'NEG')]\n"
    "rain , café rain####[((3, 3), (2, 2), 'NEU'), ((-1, -1), (2, 2), 'POS')]\n",
    "acos.txt": "Green tea beats cake####0,2 DRINKS#QUALITY 2 2,3####3,4 FOOD#QUALITY 0 2,3\n"
    "rain , café rain\t3,4 AMBIENCE#GENERAL 1 -1,-1\t-1,-1 FOOD#PRICES 2 2,3\n",
    "acos.jsonl": "".join(
        json.dumps({"text": text, "labels": [{"aspect": term, "polarity": label} for term, label in pairs]}) + "\n"
        for text, pairs in {
            "Green tea beats cake": [("Green tea", "positive"), ("Green tea", "positive"), ("cake", "negative")],
            "rain , café rain": [("rain", "neutral"), ("NULL", "positive")],
        }.items()
    ),
}
EXPECTED_ASPECTS = [("Green tea", "positive"), ("cake", "negative"), ("rain", "neutral")]
MUTATION_TOKENS = [*"\n\t \"',<>&[](){}-09²猫", "$T$", "####", "null", "-100", "I-ASP", "9" * 5000, "[" * 300]


def parse_content(content, label_map=None):
    return parse_data_file(DataFile(Path("data.txt"), content, None, "mabsa", label_map or {}), ["text"])


def list_spans(rows):
    return [(a["char_start"], a["char_end"], a["label"]) for row in rows for a in row.get_value("aspects")]


def mutate_content(content, generator):
    """Return `content` with a random slice deleted, duplicated or replaced by a token."""
    start = generator.randrange(len(content))
    end = start + generator.choice([0, 1, 1, 3, 12, 40])
    return (
        content[:start]
        + generator.choice(["", content[start:end] * 2, generator.choice(MUTATION_TOKENS)])
        + content[end:]
    )


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_parser_gives_extraction_examples(file_name):
    write_file(file_name, "\ufeff\r\n" + FILE_CONTENTS[file_name].replace("\n", "\r\n"))
    examples = load_test_split(file_name, "mabsa")
    assert [example.text for example in examples] == ["Green tea beats cake", "rain , café rain"]
    assert [(aspect.term, aspect.label) for example in examples for aspect in example.aspects] == EXPECTED_ASPECTS


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_parser_gives_aspect_examples(file_name):
    write_file(file_name, FILE_CONTENTS[file_name])
    assert [(example.aspect, example.label) for example in load_test_split(file_name, "aspect")] == EXPECTED_ASPECTS


@pytest.mark.parametrize("file_name", sorted(FILE_CONTENTS.keys() - {"acos.jsonl"}))
def test_parser_keeps_the_annotated_occurrence(file_name):
    assert list_spans(parse_content(FILE_CONTENTS[file_name]))[-1] == (12, 16, "neutral")


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_parser_loads_mutated_input_or_names_file_and_line(file_name):
    generator = random.Random(16)
    messages = []
    for _ in range(300):
        try:
            rows = parse_content(mutate_content(FILE_CONTENTS[file_name], generator))
        except BenchError as error:
            messages.append(str(error))
            continue
        for row in rows:
            for aspect in row.get_value("aspects") or []:
                assert row.get_text("text")[aspect["char_start"] : aspect["char_end"]] == aspect["term"] != ""
    assert 0 < len(messages) < 300
    assert [message for message in messages if not re.match(r"data\.txt, line \d+: ", message)] == []


@pytest.mark.parametrize(
    ("file_name", "original", "replacement", "message"),
    [
        ("2014.xml", 'term="cake"', 'term="pie"', "line 5: the term 'pie' does not occur"),
        ("2014.xml", "beats", "&", "line 3: not valid XML"),
        ("2014.xml", "beats", "<b>" * 30, "line 3: the XML is nested more than 20"),
        ("2016.xml", " target=", " note=", "line 1: no <sentence> has an <aspectTerm>"),
        ("words.apc", "cake\nNegative\n", "cake\n", "line 4: a sample should be three lines"),
        ("words.apc", "Negative", '"Negative",,', "line 6: expected a label"),
        ("words.apc", "beats $T$", "wins", "line 4: the text has neither"),
        ("codes.apc", "-1", "2", "line 6: the label '2' is not -1, 0 or 1"),
        ("tags.atepc", "Green B-ASP Positive", "Green O -100", "line 2: the tag I-ASP does not continue"),
        ("tags.atepc", "\n", "\n\n", "line 2: every word is followed by a blank line"),
        ("aste.txt", "(3, 3)", "(3, 4)", "line 2: the indices 3 to 4 are not among"),
        ("acos.txt", "GENERAL 1", "GENERAL 3", "line 2: a line should be a text, then quadruples"),
        ("acos.jsonl", '"aspect": "rain"', '"aspect": "snow"', "line 2: the aspect 'snow' does not occur"),
    ],
)
def test_parser_rejects_malformed_input(file_name, original, replacement, message):
    with pytest.raises(BenchError, match=message):
        parse_content(FILE_CONTENTS[file_name].replace(original, replacement))


def test_semeval_rejects_entity_declarations():
    doctype = '<!DOCTYPE sentences [<!ENTITY a "beats"><!ENTITY b "&a;&a;">]>\n<sentences>'
    with pytest.raises(BenchError, match="line 2: a DOCTYPE is not accepted"):
        parse_content(FILE_CONTENTS["2014.xml"].replace("beats", "&b;").replace("<sentences>", doctype))


@pytest.mark.parametrize(
    ("labels", "expected"), [([], ["positive", "conflict", "neutral"]), (["positive", "neutral"],) * 2]
)
def test_semeval_keeps_conflict_unless_labels_omit_it(labels, expected):
    rows = parse_content(FILE_CONTENTS["2014.xml"].replace("negative", "conflict"), {label: label for label in labels})
    assert [label for _, _, label in list_spans(rows)] == expected


def test_apc_locates_a_term_without_a_placeholder():
    assert list_spans(parse_content("$T$ wins\ntea\n1\nBad Cake\ncake\n-1\n"))[-1] == (4, 8, "negative")


def test_atepc_reads_an_aspect_that_starts_inside_another():
    assert list_spans(parse_content("green B-ASP -100\ntea I-ASP Positive\n")) == [(6, 9, "positive")]


@pytest.mark.parametrize("file_name", ["2014.xml", "acos.jsonl"])
def test_parser_matches_a_term_across_other_whitespace(file_name):
    content = FILE_CONTENTS[file_name].replace("Green tea beats", "Green\xa0 tea beats")
    assert list_spans(parse_content(content))[:2] == [(0, 10, "positive"), (17, 21, "negative")]


def test_parser_normalizes_the_unicode_form_of_labels():
    assert list_spans(parse_content("$T$ wins\ntea\nNe\u0301gatif\n")) == [(0, 3, "négatif")]


def test_apc_keeps_a_misspelled_term_on_the_aspect_kind():
    file = DataFile(Path("data.txt"), "$T$ wins\ntea\n1\nBad cake\ncaek\n-1\n", None, "aspect", {})
    assert parse_data_file(file, ["text"])[-1].get_value("aspects") == [{"term": "caek", "label": "negative"}]
