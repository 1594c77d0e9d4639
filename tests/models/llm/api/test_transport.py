"""Retries and fatal HTTP errors, against a mock server on loopback."""

import random

import pytest
from mock_api import build_error

from bench.errors import BenchError
from bench.models.llm.api import transport


@pytest.mark.parametrize(
    ("status", "headers", "expected_attempt_count"),
    [
        (405, {}, 1),
        (429, {}, 3),
        (500, {}, 3),
        (500, {"x-should-retry": "false"}, 1),
        (400, {"x-should-retry": "true"}, 3),
    ],
)
def test_retries_follow_status_and_header(server, status, headers, expected_attempt_count):
    server.get_response = lambda _: (*build_error(status), headers)
    (failure,) = server.predict_texts("a", retries=2)
    assert (failure.reason, len(server.requests)) == (f"HTTP {status}: no", expected_attempt_count)


@pytest.mark.parametrize(
    ("headers", "expected_delays_s"),
    [
        ({}, [25, 50, 100, 120]),
        ({"Retry-After": "0"}, [0] * 4),
        ({"Retry-After": "300"}, [300] * 4),
        ({"retry-after-ms": "250"}, [0.25] * 4),
    ],
)
def test_retry_delay_is_retry_after_or_capped_backoff(server, monkeypatch, headers, expected_delays_s):
    delays_s = []
    monkeypatch.setattr(transport, "INITIAL_RETRY_DELAY_S", 50)
    monkeypatch.setattr(random, "uniform", min)
    monkeypatch.setattr(transport, "_sleep_unless_cancelled", lambda delay_s, _: delays_s.append(delay_s))
    server.get_response = lambda _: (429, {}, headers)
    server.predict_texts("a", retries=4)
    assert delays_s == expected_delays_s


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (build_error(404, code="model_not_found"), "may be retired"),
        (build_error(401, code="invalid_api_key"), "rejected the API key"),
        ((400, [build_error(400, "Please pass a valid API key")[1]]), "rejected the API key"),
        (build_error(429, code="insufficient_quota"), "no credit"),
        (build_error(429, type="insufficient_quota", code="credit_balance_exhausted"), "no credit"),
        (build_error(400, code="context_length_exceeded"), "Lower `shots`"),
        (build_error(400, type="exceed_context_size_error"), "Lower `shots`"),
        ((429, {}, {"Retry-After": "86400"}), "no request for 86,400 s"),
    ],
)
def test_fatal_http_error_stops_run_after_one_request(server, response, expected_message):
    server.get_response = lambda _: response
    with pytest.raises(BenchError, match=expected_message):
        server.predict_texts(*"abc")
    assert len(server.requests) == 1
