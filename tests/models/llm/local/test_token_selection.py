from types import SimpleNamespace

import numpy as np
import pytest
import torch

from bench.contracts import Runtime
from bench.models.llm.local.decoders import TokenSampler
from bench.models.llm.local.token_selection import OutputHead, select_next_tokens

VOCABULARY_SIZE = 203
CPU = torch.device("cpu")


def create_decoder(allowed, bias, sampler):
    # A grammar's mask may be longer than the logits, and allow tokens beyond them.
    mask = None if allowed is None else np.packbits([*allowed, *[True] * 21], bitorder="little").tobytes()
    return SimpleNamespace(
        vocabulary=SimpleNamespace(size=VOCABULARY_SIZE),
        compute_token_mask=lambda: mask,
        get_token_bias=lambda: bias,
        sampler=sampler,
    )


@pytest.mark.parametrize("is_constrained", [True, False])
@pytest.mark.parametrize("is_sampled", [True, False])
def test_selection_equals_the_argmax_over_the_whole_vocabulary(is_constrained, is_sampled):
    torch.manual_seed(0)
    layer = torch.nn.Linear(16, VOCABULARY_SIZE).requires_grad_(False)
    states = torch.randn(30, 16)
    allowed = torch.rand(30, VOCABULARY_SIZE) < (0.03 if is_constrained else 1)
    allowed[:, 5] = True
    biases = [{5: 1.0, row + 6: 2.0} if row % 2 else {} for row in range(30)]
    expected = layer(states).where(allowed, -torch.inf)
    decoders = []
    for row, bias in enumerate(biases):
        expected[row, [*bias]] += torch.tensor([*bias.values()])
        if is_sampled:
            expected[row] += TokenSampler(1.0, str(row)).draw_noise(VOCABULARY_SIZE, CPU)
        sampler = TokenSampler(1.0, str(row)) if is_sampled else None
        decoders.append(create_decoder(allowed[row].tolist() if is_constrained else None, bias, sampler))
    requested_ids = []

    def compute_logits(token_ids):
        requested_ids.append(None if token_ids is None else token_ids.tolist())
        return OutputHead(layer, Runtime()).compute_logits(states, token_ids)

    assert select_next_tokens(decoders, compute_logits, CPU) == expected.argmax(1).tolist()
    assert requested_ids == [allowed.any(0).nonzero().flatten().tolist() if is_constrained else None]
