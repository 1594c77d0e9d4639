"""Detection of silent prompt truncation, against a mock server on loopback."""

from pathlib import Path

import pytest
from mock_api import LABELS, build_completion

from bench.contracts import Example
from bench.errors import BenchError

# Each demonstration has about 100 tokens.
TRAIN = [Example(str(index), f"{index:03} " + "tea " * 90, label=LABELS[index % 2]) for index in range(60)]


def limit_context(server, context_length, characters_per_token=4):
    """Make `server` drop the oldest messages, and then tokens, that exceed `context_length`."""

    def get_response(body):
        counts = [len(message["content"]) // characters_per_token + 3 for message in body["messages"]]
        while sum(counts) > context_length and len(counts) > 1:
            del counts[0]
        return build_completion(usage={"prompt_tokens": min(sum(counts), context_length), "completion_tokens": 1})

    server.respond_by_body(get_response)


@pytest.mark.parametrize(
    ("context_length", "shots", "layout"), [(2048, 21, "turns"), (2048, 22, "message"), (700, 20, "turns")]
)
def test_truncated_prompt_stops_run_without_saving_reply(server, context_length, shots, layout):
    limit_context(server, context_length)
    with pytest.raises(BenchError, match=r"truncated a prompt.*`shots`"):
        server.predict_texts("a", train=TRAIN, shots=shots, layout=layout)
    assert not list(Path().glob("answers-*"))


def test_efficient_tokenizer_costs_one_additional_request(server):
    limit_context(server, 10**6, characters_per_token=8)
    predictions = server.predict_texts(*"abc", train=TRAIN, shots=20)
    assert ([prediction.label for prediction in predictions], len(server.requests)) == (["positive"] * 3, 4)


def test_plausible_token_count_needs_no_additional_request(server):
    limit_context(server, 4096)
    server.predict_texts("a", train=TRAIN, shots=12)
    assert len(server.requests) == 1
