import random

import pytest

from bench.models.llm.local import shared_prefix_engine
from bench.models.llm.local.decoders import FreeDecoder
from bench.models.llm.local.drafts import NgramDrafter, find_repeated_tokens


@pytest.mark.parametrize(
    ("generated", "expected"), [([1], [2, 3]), ([1, 2, 3], []), ([3, 99, 4], [5]), ([99], []), ([], [])]
)
def test_drafter_proposes_only_dominant_successors(generated, expected):
    drafter = NgramDrafter([token for term in range(10, 14) for token in (1, 2, 3, term, 4, 5, term % 2 + 6)])
    assert drafter.propose_tokens(generated) == expected


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [([1, 2, 3, 4, 1], [2, 3]), ([1, 2, 3, 9, 2, 4, 1, 2], [3, 9]), ([2, 3, 2, 4, 2], [4, 2]), ([1, 2], []), ([], [])],
)
def test_find_repeated_tokens_continues_the_longest_and_latest_match(tokens, expected):
    assert find_repeated_tokens(tokens, 2) == expected


def test_drafts_produce_same_answers_in_fewer_steps(fit_llm, step_row_counts, monkeypatch):
    model, samples = fit_llm("qwen2", "demo-mabsa", decoding="free", batch_size=3, max_new_tokens=20)
    requests = model.build_requests(samples)
    rng = random.Random(0)

    def generate_with_drafts(propose_tokens):
        step_row_counts.clear()
        monkeypatch.setattr(NgramDrafter, "propose_tokens", lambda _, generated: propose_tokens(generated))
        answers = model.language_model.generate_answers(
            requests, lambda _: FreeDecoder(model.language_model.vocabulary, 20, ())
        )
        return {answer.request.sample.id: answer.decoder.tokens for answer in answers}, len(step_row_counts)

    own_drafts = []
    monkeypatch.setattr(
        shared_prefix_engine,
        "find_repeated_tokens",
        lambda *arguments: own_drafts.append(find_repeated_tokens(*arguments)) or own_drafts[-1],
    )
    own_token_answers, _ = generate_with_drafts(lambda _: [])
    model.language_model.engine.small_step_tokens = 0
    expected, baseline_step_count = generate_with_drafts(lambda _: [])
    assert own_token_answers == expected
    assert any(own_drafts)

    def propose_partly_correct_tokens(generated):
        answer = next(tokens for tokens in expected.values() if tokens[: len(generated)] == generated)
        return [token if rng.random() < 0.8 else 7 for token in answer[len(generated) :][:4]]

    actual, step_count = generate_with_drafts(propose_partly_correct_tokens)
    assert actual == expected
    assert step_count < 0.7 * baseline_step_count
