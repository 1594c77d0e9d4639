"""Whole runs of the API adapter, against a mock server on loopback."""

import base64
import io
import json

import pytest
from helpers import read_json_lines, read_leaderboard, read_records, write_config
from mock_api import PRICES
from PIL import Image
from servers import completion


@pytest.fixture
def first_request(run_cli, server):
    server.write_config(run={"limit": 1}, provider="openai")
    run_cli("run")
    return server.requests[0]


def test_api_model_completes_every_task_kind(run_cli, server):
    server.write_config(["demo-coarse", "demo-aspect", "demo-mabsa"], {"limit": 5}, prices=PRICES)
    run_cli("run")
    records = read_records("openai")
    assert [record["counts"].get("unparseable") for record in records] == [None] * 3
    assert [record["facts"]["served_models"] for record in records] == [["served-1"]] * 3
    assert len(server.requests) == 15  # there are no warm-up requests
    assert "Tokens: 500 in, 50 out. Cost: 0.6." in read_leaderboard()


def test_request_uses_structured_output(first_request):
    body = first_request.body
    assert first_request.path == "/v1/chat/completions"
    assert body.keys() == {
        "model",
        "messages",
        "max_completion_tokens",
        "temperature",
        "response_format",
        "reasoning_effort",
    }
    label_schema = body["response_format"]["json_schema"]["schema"]["properties"]["label"]
    assert label_schema["enum"] == ["negative", "neutral", "positive"]
    assert json.loads(body["messages"][1]["content"]).keys() == {"label"}


def test_request_encodes_image_as_jpeg_data_url(first_request):
    header, data = first_request.body["messages"][-1]["content"][1]["image_url"]["url"].split(",")
    image = Image.open(io.BytesIO(base64.b64decode(data)))
    assert (header, image.format, image.size) == ("data:image/jpeg;base64", "JPEG", (32, 32))


def test_llm4sa_preset_sends_one_unstructured_message(run_cli, server):
    settings = {"model": "m", "base_url": server.base_url, "temperature": "default"}
    write_config({"gpt-3.5": settings}, ["demo-mabsa"], limit=1)
    run_cli("run")
    body = server.requests[0].body
    (message,) = body["messages"]
    assert not body.keys() & {"temperature", "response_format"}
    assert message["content"].startswith("Here is examples")
    assert message["content"].count("[Answer]") == 6


def test_truncated_response_is_reported(run_cli, server):
    server.override_responses({1: completion(None, "length")})
    server.write_config(run={"limit": 4})
    run_cli("run")
    assert "unparseable 25.0%, empty 25.0%, cut off 25.0%" in read_leaderboard()
    assert [row["finish_reason"] for row in read_json_lines("runs/*/openai-*/details.jsonl")].count("length") == 1


def test_cached_token_count_is_reported(run_cli, server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 64}}
    server.override_responses({1: (200, completion("Positive.")[1] | {"usage": usage})})
    server.write_config(run={"limit": 2})
    run_cli("run")
    assert "The server read 64 input tokens from its cache." in read_leaderboard()
