"""DTCA's optimal transport loss."""

import pytest
import torch

from bench.models.supervised.dtca import compute_transport_cost


def test_transport_cost_matches_optimal_assignment_of_unmasked_tokens():
    from scipy.optimize import linear_sum_assignment

    torch.manual_seed(0)
    tokens = torch.randn(1, 7, 8)
    patches = torch.randn(1, 5, 8)
    cost = 1 - torch.cosine_similarity(tokens[0, :5, None], patches[0], dim=-1)
    actual = compute_transport_cost(tokens, torch.arange(7)[None] < 5, patches)
    assert actual.item() == pytest.approx(cost[linear_sum_assignment(cost)].mean().item(), abs=0.02)
