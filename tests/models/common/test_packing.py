from itertools import product

import pytest
import torch
import transformers

from bench.models.common import packing


@pytest.mark.parametrize(
    ("architecture", "is_packed"), [("bert", True), ("roberta", True), ("deberta", False), ("distilbert", False)]
)
def test_packed_logits_equal_unbatched_forward_pass(tiny_checkpoint, architecture, is_packed):
    model = transformers.AutoModelForMaskedLM.from_pretrained(tiny_checkpoint(architecture)).eval()
    assert packing.supports_packing(model) == is_packed
    torch.manual_seed(0)
    sequences = [torch.randint(6, 200, (length,)) for length in (5, 40, 17, 3, 120, 40, 9)]
    expected = torch.cat([model(token_ids[None]).logits[0] for token_ids in sequences])
    token_indices = torch.randperm(len(expected))[:20]
    embeddings = model.get_input_embeddings()(torch.cat(sequences))
    actual = packing.compute_token_outputs(
        model, embeddings, [len(token_ids) for token_ids in sequences], token_indices
    )
    torch.testing.assert_close(actual, expected[token_indices], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "loader_name"),
    [
        *product(["bert", "roberta"], ["AutoModel", "AutoModelForMaskedLM", "AutoModelForTokenClassification"]),
        ("deberta", "AutoModel"),
    ],
)
@torch.no_grad()
def test_inference_computes_no_padding_and_equals_unbatched_forward_pass(tiny_checkpoint, architecture, loader_name):
    model = getattr(transformers, loader_name).from_pretrained(tiny_checkpoint(architecture)).eval()
    torch.manual_seed(0)
    lengths = [5, 40, 40, 3, 120, 40, 9]
    sequences = [torch.randint(6, 200, (length,)) for length in lengths]
    expected = torch.cat([model(token_ids[None])[0][0] for token_ids in sequences])
    token_indices = torch.randperm(len(expected))[:20]
    row_counts = []
    for layer in model.base_model.encoder.layer:
        layer.output.register_forward_hook(lambda _, __, output: row_counts.append(output[..., 0].numel()))
    embeddings = model.get_input_embeddings()(torch.cat(sequences))
    actual = packing.compute_token_outputs(model, embeddings, lengths, token_indices)
    torch.testing.assert_close(actual, expected[token_indices], atol=1e-4, rtol=1e-4)
    assert row_counts == [sum(lengths)] * (model.config.num_hidden_layers - 1) + [len(token_indices)]


def test_restricted_feed_forward_keeps_gradients_under_dropout(tiny_checkpoint, monkeypatch):
    model = transformers.AutoModelForMaskedLM.from_pretrained(tiny_checkpoint("bert")).train()
    lengths = [5, 40, 17, 3, 70, 40, 9]

    def compute_gradients():
        torch.manual_seed(0)
        embeddings = model.get_input_embeddings()(torch.randint(6, 200, (sum(lengths),)))
        logits = packing.compute_token_outputs(model, embeddings, lengths, torch.tensor([50, 2, 50, 180]))
        return torch.autograd.grad(logits.square().sum(), list(model.parameters()))

    actual = compute_gradients()
    monkeypatch.setattr(packing, "_restrict_feed_forward", lambda *_: None)
    torch.testing.assert_close(actual, compute_gradients(), atol=1e-4, rtol=1e-4)
