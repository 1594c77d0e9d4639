"""AoM's linguistic features and pointer decoder."""

import itertools
from dataclasses import replace
from pathlib import Path

import torch
from supervised_networks import build_batch, build_network


def test_tokenize_samples_reads_custom_lexicon(tiny_settings):
    Path("senticnet.txt").write_text("pizza\t0.75\r\n\nthe -0.5\n")
    network, examples = build_network("aom", tiny_settings, lexicon="senticnet.txt")
    (text,) = network.tokenize_samples([replace(examples[0], text="Pizza is the best")])
    assert [text.sentiment[start] for start in text.word_starts] == [0.75, 0, -0.5, 0]


def test_loss_depends_on_dependency_edges(tiny_settings):
    network, examples = build_network("aom", tiny_settings)
    texts = network.tokenize_samples(examples)
    edgeless_texts = [replace(text, edges=torch.zeros_like(text.edges)) for text in texts]
    assert network(network.build_batch(examples, texts)) != network(network.build_batch(examples, edgeless_texts))


def test_search_beams_matches_exhaustive_search(tiny_settings):
    network, examples = build_network("aom", tiny_settings)
    decoder = network.decoder
    examples = [replace(examples[0], text="pizza snail")]
    span_sequences = [[], [(0, 0)], [(0, 1)], [(1, 1)], [(0, 0), (1, 1)]]
    candidates = [
        [(*span, label) for span, label in zip(spans, labels, strict=True)]
        for spans in span_sequences
        for labels in itertools.product(range(3), repeat=len(spans))
    ]
    with torch.no_grad():
        decoder.tokens[0] = -decoder.tokens[1:].sum(0)
        for target in candidates[::4]:  # after a few steps on one target, other candidates have similar scores
            with torch.enable_grad():
                optimizer = torch.optim.Adam(decoder.parameters(), 0.01)
                for _ in range(12):
                    optimizer.zero_grad()
                    decoder.compute_loss(network.encode_batch(build_batch(network, examples)), [target]).backward()
                    optimizer.step()
            source = network.encode_batch(build_batch(network, examples))
            expected = min(candidates, key=lambda row: decoder.compute_loss(source, [row]) * (3 * len(row) + 1))
            assert decoder.search_beams(source, 32) == [expected]


def test_predict_respects_allow_empty(tiny_settings):
    network, examples = build_network("aom", tiny_settings)
    network.decoder.tokens.data[0] *= 50
    network.decoder.decoder.layers[-1].final_layer_norm.bias.data += network.decoder.tokens[0]
    examples.append(replace(examples[0], id="empty", text=""))
    for allow_empty, expected_empty_count in ((False, 1), (True, 7)):
        network.allow_empty = allow_empty
        assert sum(not prediction.aspects for prediction in network.predict(examples)) == expected_empty_count
