"""Attention layers that several baselines share."""

import torch
from torch import Tensor, nn


class ReorderedAttention(nn.Module):
    """Multi-head attention whose `head_dim` is independent of `width`.

    The key and value projections are applied on the query side. The result is the same, and the cost is much lower
    when a few tokens attend to many image patches.
    """

    def __init__(self, width: int, head_count: int, head_dim: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_dim = head_dim
        self.query, self.key, self.value = (nn.Linear(width, head_count * head_dim, bias=False) for _ in range(3))
        self.output = nn.Linear(head_count * head_dim, width, bias=False)

    def forward(
        self, queries: Tensor, memory: Tensor, mask: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """Return [rows, queries, width]: the result of `queries` attending to `memory`.

        `mask` is [rows, memory], and true where attention is allowed. `bias` is [heads, queries, memory].
        """
        head_shape = self.head_count, self.head_dim
        key_weight, value_weight = (layer.weight.unflatten(0, head_shape) for layer in (self.key, self.value))
        projected_queries = torch.einsum("bqhd,hdw->bhqw", self.query(queries).unflatten(-1, head_shape), key_weight)
        scores = torch.einsum("bhqw,bmw->bhqm", projected_queries, memory).float() / self.head_dim**0.5
        if bias is not None:
            scores = scores + bias
        if mask is not None:
            scores = scores.masked_fill(~mask[:, None, None], -torch.inf)
        pooled_memory = torch.einsum("bhqm,bmw->bhqw", scores.softmax(-1), memory)
        attended: Tensor = self.output(torch.einsum("bhqw,hdw->bqhd", pooled_memory, value_weight).flatten(2))
        return attended


class TransformerBlock(nn.Module):
    """A BERT layer: attention and a feed-forward network, each with a residual connection and layer normalisation."""

    def __init__(self, width: int, head_count: int, hidden_width: int, head_dim: int | None = None) -> None:
        super().__init__()
        self.attention = ReorderedAttention(width, head_count, head_dim or width // head_count)
        self.feed = nn.Sequential(nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width))
        self.first_norm = nn.LayerNorm(width)
        self.second_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(0.1)

    def forward(
        self, queries: Tensor, memory: Tensor, mask: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """Return the new states of `queries`. `memory`, `mask` and `bias` are as in `ReorderedAttention`."""
        states = self.first_norm(queries + self.dropout(self.attention(queries, memory, mask, bias)))
        output: Tensor = self.second_norm(states + self.dropout(self.feed(states)))
        return output
