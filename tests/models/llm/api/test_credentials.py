"""The API key is sent only to its server, and appears in no output. The server is a mock on loopback."""

from pathlib import Path

import openai
import pytest
from mock_api import API_KEY, build_error
from servers import completion

from bench.errors import BenchError
from bench.models.llm.api.settings import ApiSettings


def test_api_key_is_redacted_from_all_output(run_cli, server):
    error_body = {"error": {"message": f"bad header Bearer {API_KEY}"}}
    responses = {1: completion(f"your key is {API_KEY}"), 3: (401, error_body)}
    server.get_response = lambda request_count: responses.get(request_count, (400, error_body))
    server.write_config(api_key_env="MY_KEY", max_requests=99, concurrency=1)
    results = [run_cli("run", code=1), run_cli("run", code=1)]
    assert server.requests[0].headers["Authorization"] == f"Bearer {API_KEY}"
    assert "Bearer [key]" in results[1].err
    assert API_KEY not in str([results, [path.read_bytes() for path in Path().rglob("*") if path.is_file()]])


@pytest.mark.parametrize("setting_name", ["api_key_env", "api_key", "base_url"])
def test_config_error_omits_misplaced_api_key(run_cli, server, setting_name):
    value = f"{server.base_url}?key={API_KEY}" if setting_name == "base_url" else API_KEY
    server.write_config(**{setting_name: value})
    assert API_KEY not in run_cli("run", code=2).err


def test_openai_variables_are_not_sent_to_other_servers(run_cli, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", API_KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {API_KEY}")
    server.write_config(run={"limit": 1})
    run_cli("run")
    assert API_KEY not in str(server.requests[0].headers)


def test_sdk_reads_custom_headers_from_private_attribute(server, monkeypatch):
    """`Transport` clears `_custom_headers`. If the SDK renamed it, that assignment would have no effect."""
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: value")
    with openai.OpenAI(base_url=server.base_url, api_key="none", max_retries=0) as sdk_client:
        assert sdk_client._custom_headers == {"X-Secret": "value"}
        sdk_client.post("/chat/completions", body={}, cast_to=object)
        sdk_client._custom_headers = {}
        sdk_client.post("/chat/completions", body={}, cast_to=object)
    assert [request.headers["X-Secret"] for request in server.requests] == ["value", None]


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": "abc"},
        {"gateway": {"headers": [{"X-Auth-Token": "abc"}]}},
        {"metadata": {"clientSecret": "abc"}},
        {"user": "sk-0123456789abcdefghij"},
        {"route": "Bearer 0123456789"},
        {"api_base": "http://name:password@127.0.0.1/v1"},
        {"note": f"uses {API_KEY}"},
    ],
)
def test_options_reject_credential(server, options):
    with pytest.raises(BenchError, match="options_env"):
        ApiSettings.parse_values({"model": "m", "api_key_env": "MY_KEY", "options": options}, "models.m")


def test_options_accept_names_that_resemble_credentials():
    options = {"prompt_cache_key": "a", "stop_token_ids": [1], "chat_template_kwargs": {"eos_token": "</s>"}}
    assert ApiSettings(model="m", options=options).options == options


@pytest.mark.parametrize("table_name", [None, "sweep", "search"])
def test_credential_in_options_reaches_no_output(run_cli, server, table_name):
    options = {"api_key": API_KEY}
    server.write_config(**{table_name: {"options": [options, {}]}} if table_name else {"options": options})
    result = run_cli("run", code=2)
    assert "options.api_key" in result.err
    assert API_KEY not in str(result)
    assert not Path("runs").exists()


def test_options_env_value_reaches_only_the_server(run_cli, server):
    server.override_responses({1: completion("positive", reasoning=API_KEY), 2: build_error(500, API_KEY)})
    settings = {"options": {"gateway": {"region": "eu"}}, "options_env": {"gateway.key": "MY_KEY"}}
    server.write_config(run={"limit": 2}, max_requests=9, retries=0, **settings)
    result = run_cli("run", code=1)
    assert server.bodies[0]["gateway"] == {"region": "eu", "key": API_KEY}
    assert API_KEY not in str([result, [path.read_bytes() for path in Path().rglob("*") if path.is_file()]])
