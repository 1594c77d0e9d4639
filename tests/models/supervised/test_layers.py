"""The attention layers that the baselines share."""

import torch

from bench.models.supervised.layers import ReorderedAttention


def test_reordered_attention_matches_torch():
    torch.manual_seed(0)
    attention = ReorderedAttention(12, 3, 4)
    reference = torch.nn.MultiheadAttention(12, 3, bias=False, batch_first=True)
    reference.in_proj_weight.data = torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
    reference.out_proj.weight.data = attention.output.weight
    queries = torch.randn(2, 3, 12)
    memory = torch.randn(2, 5, 12)
    mask = torch.arange(5) < torch.tensor([[5], [2]])
    assert torch.allclose(attention(queries, memory, mask), reference(queries, memory, memory, ~mask)[0], atol=1e-6)
