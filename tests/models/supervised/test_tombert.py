"""TomBERT's sentence encoder."""

import torch
from supervised_networks import build_network


def test_encode_pairs_matches_bert_with_segment_ids(tiny_settings):
    network, examples = build_network("tombert", tiny_settings)
    texts = network.tokenize_samples(examples)
    token_ids = torch.tensor([texts[0].token_ids])
    segment_ids = torch.tensor([network.tokenizer.get_segment_ids(texts[0])])
    expected = network.sentence.model(token_ids, token_type_ids=segment_ids)[0]
    assert "$ t $" in network.tokenizer.hf_tokenizer.decode(texts[0].token_ids)
    assert torch.allclose(network._encode_pairs(texts).values[0, : token_ids.shape[1]], expected[0], atol=1e-5)
