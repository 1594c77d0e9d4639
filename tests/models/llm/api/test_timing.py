"""The times of API models."""

from pathlib import Path

import pytest
from helpers import read_records
from mock_api import build_error


@pytest.fixture(autouse=True)
def skip_subprocesses(monkeypatch):
    """Time the majority baseline in this process, which is faster."""
    monkeypatch.setattr("bench.planning.run_spec.RunSpec.calls_server", True)


def test_run_records_no_time_after_a_rate_limit(run_cli, server):
    server.write_config(run={"limit": 3})
    server.override_responses({2: build_error(429)})
    run_cli("run")
    (record,) = read_records("openai")
    assert record["seconds_per_500"] is None
    assert "rate limit" in record["no_time_reason"]


def test_run_hardware_names_the_server_and_concurrency(run_cli, server):
    server.write_config(run={"limit": 3}, concurrency=3)
    run_cli("run")
    expected = f"a server at {server.base_url.removeprefix('http://')}, concurrency 3"
    assert read_records("openai")[0]["hardware"] == expected


def test_time_does_not_store_a_timing_with_a_rate_limit(run_cli, server, monkeypatch):
    monkeypatch.setattr("bench.commands.time.MIN_STORED_SAMPLE_COUNT", 1)
    server.write_config(run={"limit": 8})
    server.override_responses({2: build_error(429)})
    assert "not stored: a request was retried" in run_cli("time", "-m", "openai").err
    assert not list(Path().rglob("openai-*.timing.json"))


def test_time_does_not_store_shortened_repeats(run_cli, server):
    server.write_config(run={"limit": 8})
    assert "fewer than 500 samples" in run_cli("time", "-m", "openai").err
    assert not list(Path().rglob("openai-*.timing.json"))
