"""Spending limits, against a mock server on loopback."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import read_records
from mock_api import DEFAULT_RESPONSE, PRICES, build_completion

from bench.errors import BudgetExceededError
from bench.models.llm.api.budget import BudgetTracker
from bench.models.llm.api.settings import ApiSettings


def test_max_requests_counts_every_attempt_of_grid(run_cli, server):
    server.override_responses({2: (500, {})})
    server.write_config(run={"seeds": [1, 2, 3], "limit": 10}, api_key_env="MY_KEY", max_requests=16)
    assert "max_requests = 16 is reached" in run_cli("run", code=1).err
    assert len(server.requests) == 16
    assert [record["status"] for record in read_records("openai")] == ["complete", "incomplete"]

    server.write_config(run={"seeds": [1, 2, 3], "limit": 10}, api_key_env="MY_KEY", max_requests=31)
    run_cli("run")
    assert (len(server.requests), server.billed_bodies.total()) == (31, 30)


def test_max_cost_counts_requests_in_flight(run_cli, server):
    def get_delayed_response(_):
        time.sleep(0.02)
        return DEFAULT_RESPONSE

    server.get_response = get_delayed_response
    server.write_config(prices=PRICES, max_cost=4, picture="none", shots=0, max_new_tokens=10, concurrency=64)
    assert "max_cost = 4" in run_cli("run", code=1).err
    assert 3.5 < 0.12 * len(server.requests) <= 4


def test_api_key_requires_spending_limit(run_cli, server):
    server.write_config(api_key_env="MY_KEY", prices=PRICES)
    assert "needs a spending limit" in run_cli("run", code=2).err
    assert server.requests == []


def test_max_cost_covers_earlier_commands(server):
    settings = {"prices": PRICES, "max_cost": 0.4, "max_new_tokens": 10}
    server.predict_texts("a", "b", **settings)
    with pytest.raises(BudgetExceededError, match=r"sent 2 requests to this model, which cost 0\.24\."):
        server.predict_texts("c", **settings)


def test_max_cost_prices_earlier_commands_without_prices(server):
    server.predict_texts("a", "b")
    with pytest.raises(BudgetExceededError, match=r"cost 0\.24\."):
        server.predict_texts("c", prices=PRICES, max_cost=0.25)


def test_max_cost_reserves_cost_of_unlisted_reasoning_tokens(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 2100}
    server.get_response = lambda _: build_completion(usage=usage)
    for _ in range(2):
        with pytest.raises(BudgetExceededError, match=r"cost 8\.2\."):
            server.predict_texts(*"abcdef", prices=PRICES, max_cost=10)


def test_max_cost_counts_attempt_of_killed_process():
    settings = ApiSettings(model="m", base_url="http://127.0.0.1/v1", prices=PRICES, max_cost=1)
    BudgetTracker(settings, Path()).reserve_attempt("key", 600, 0)
    with pytest.raises(BudgetExceededError, match=r"cost 0\.6\."):
        BudgetTracker(settings, Path()).reserve_attempt("key", 600, 0)


def test_max_requests_is_shared_by_concurrent_trackers():
    settings = ApiSettings(model="m", base_url="http://127.0.0.1/v1", max_requests=20)
    trackers = [BudgetTracker(settings, Path()) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(tracker.reserve_attempt, "key", 1, 1) for tracker in trackers * 10]
    assert sum(future.exception() is None for future in futures) == 20


def test_max_requests_ignores_refused_connections(server):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        base_url = f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1"
        (failure,) = server.predict_texts("a", base_url=base_url, max_requests=1, retries=2)
    assert "Connection error" in failure.reason


def test_prediction_cost_includes_timed_out_attempt(server):
    server.get_response = lambda request_count: time.sleep(0.6) if request_count == 1 else DEFAULT_RESPONSE
    (prediction,) = server.predict_texts("a", prices=PRICES, timeout_s=0.3)
    assert prediction.cost == pytest.approx(0.24)


def test_prediction_cost_uses_cached_input_price(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}
    server.get_response = lambda _: build_completion(usage=usage)
    (prediction,) = server.predict_texts("a", prices=PRICES | {"cached_input": 100})
    assert prediction.cost == pytest.approx(0.04 + 0.006 + 0.02)
