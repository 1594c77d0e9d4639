"""The word vectors of MVAN and MGNNS."""

from pathlib import Path

from supervised_networks import build_network


def test_load_vectors_reads_glove_file(tiny_settings):
    Path("glove.txt").write_text("the " + "0.5 " * 300 + "\nunused " + "1 " * 300 + "\n")
    network, _ = build_network("mvan", tiny_settings, glove="glove.txt")
    assert network.embedding.weight[network.vocabulary.word_ids["the"]].tolist() == [0.5] * 300
