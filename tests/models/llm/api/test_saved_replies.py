"""Reuse of saved replies, and a change of the served model, against a mock server on loopback."""

import json
from pathlib import Path

import pytest
from helpers import read_json_lines
from mock_api import build_completion

from bench.contracts import Brief, Context, Sample
from bench.errors import BenchError
from bench.models.llm.api.client import ApiClient
from bench.models.llm.api.settings import ApiSettings
from bench.models.llm.prompting.conversation import Request, Turn
from bench.system.hashing import hash_values

RELEASED_KEY = "a96a75df01ecd81c5525ded48bcffce670087e56012a3d83c45497d8266660bc"
RELEASED_REPLY = {
    "text": "Positive.",
    "finish_reason": "stop",
    "input_tokens": 100,
    "output_tokens": 10,
    "model": "served-1",
    "cached_tokens": 0,
}


def test_reply_is_saved_in_released_format(server):
    server.predict_texts("a")
    assert [list(entry.values()) for entry in read_json_lines("answers-*.jsonl")] == [[RELEASED_REPLY]]


@pytest.mark.parametrize(
    ("changes", "is_reused"),
    [({}, True), ({"text": "", "output_tokens": 256}, False), ({"text": "<think>Well</think>yes"}, False)],
)
def test_released_reply_is_reused_unless_it_has_reasoning(server, changes, is_reused):
    path = Path(f"answers-{hash_values(server.base_url, 'm')[:12]}.jsonl")
    path.write_text(json.dumps({RELEASED_KEY: RELEASED_REPLY | changes}))
    brief = Brief("coarse", ("0", "1"), {"0": "no", "1": "yes"}, None, "0", "none")
    settings = ApiSettings(model="m", base_url=server.base_url)
    client = ApiClient(settings, Context(brief, seed=1, output_directory=Path()), 16, ranks_labels=False)
    (result,) = client.send_requests([Request(Sample("0", "tea"), [Turn("user", ("tea",))])])
    assert result.cached == is_reused


@pytest.mark.parametrize(("temperature", "expected_request_count"), [(0, 1), (0.5, 2), ("default", 2)])
def test_only_deterministic_request_is_shared_by_seeds(server, temperature, expected_request_count):
    for seed in (1, 2, 1):
        server.predict_texts("a", seed=seed, temperature=temperature)
    assert len(server.requests) == expected_request_count


def test_changed_served_model_stops_another_seed(server):
    server.override_responses({2: build_completion(model="served-2")})
    server.predict_texts("a")
    with pytest.raises(BenchError, match=r"now answers as 'served-2'.* from 'served-1'"):
        server.predict_texts("b", seed=2)


def test_row_resumes_after_served_model_is_restored(server):
    server.override_responses({2: build_completion("negative", model="served-2")})
    with pytest.raises(BenchError):
        server.predict_texts("a", "b")
    assert [prediction.label for prediction in server.predict_texts("a", "b")] == ["positive"] * 2


def test_allow_model_change_accepts_several_served_models(server):
    server.override_responses({2: build_completion("negative", model="served-2")})
    predictions = server.predict_texts("a", "b", allow_model_change=True)
    assert [prediction.label for prediction in predictions] == ["positive", "negative"]
