from helpers import read_leaderboard, read_records, write_config

from bench.contracts import Aspect
from bench.models.supervised import tags

WORDS = list("abcdef")
LABELS = ["bad", "good"]
ASPECTS = (Aspect("a b", "good", 0, 2), Aspect("c", "bad", 2, 3), Aspect("f", "bad", 5, 6))


def test_tags_round_trip():
    assert tags.decode_tags(tags.encode_tags(ASPECTS, len(WORDS), LABELS), WORDS, LABELS) == ASPECTS


def test_tag_decoding_ignores_inside_tag_without_begin_tag():
    encoded = tags.encode_tags(ASPECTS, len(WORDS), LABELS)
    encoded[4] = tags.INSIDE
    assert tags.decode_tags(encoded, WORDS, LABELS) == ASPECTS


def test_two_step_relabels_spans_of_trained_tagger(run_cli, tiny_settings):
    tagger = tiny_settings("roberta") | {"epochs": 25, "learning_rate": 5e-3, "patience": 25}
    write_config({"roberta": tagger, "msap": tiny_settings("msap") | {"tagger": tagger}}, ["demo-mabsa"])
    run_cli("run")
    assert "Two steps: a roberta tagger" in read_leaderboard()
    (tagger_record,) = read_records("roberta")
    (two_step_record,) = read_records("msap")
    assert tagger_record["metrics"]["span_f1"] == two_step_record["metrics"]["span_f1"] > 20
    assert tagger_record["metrics"]["micro_f1"] != two_step_record["metrics"]["micro_f1"]
