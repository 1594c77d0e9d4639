"""Retries, outages and the reply cache, against a mock server on loopback."""

import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
from helpers import read_json_lines, read_records
from mock_api import DEFAULT_RESPONSE, build_samples
from servers import completion

from bench.errors import BenchError

TRANSIENT_FAULTS = [
    (429, {"error": {"message": "slow down"}}, {"Retry-After": "0"}),
    (500, b"<html>"),
    (200, {"choices": []}),
    (200, b"not json"),
    None,  # the connection is closed without a response
]


def get_faulty_response(request_count):
    """Return a refusal, an empty answer, a timeout and transient faults, and then HTTP 503 after 45 requests."""
    if request_count == 3:
        return completion(None, refusal="No. That is too positive.")
    if request_count == 4:
        return completion("")
    if request_count == 5:
        time.sleep(2.5)
        return None
    if request_count > 45:
        return 503, {"error": {"message": "down"}}
    return random.Random(request_count).choice(TRANSIENT_FAULTS) if request_count % 3 == 0 else DEFAULT_RESPONSE


def test_run_resumes_after_outage_with_each_sample_billed_once(run_cli, server):
    server.get_response = get_faulty_response
    server.write_config(concurrency=4, retries=3, timeout_s=2)
    assert "consecutive samples got no answer (HTTP 503: down)" in run_cli("run", code=1).err
    saved_count = len(read_json_lines("runs/*/openai-*/details.jsonl"))
    assert 0 < saved_count == server.billed_bodies.total() < 66
    assert read_records("openai")[0]["status"] == "incomplete"

    server.override_responses({})
    run_cli("run")
    (record,) = read_records("openai")
    assert (len(server.billed_bodies), server.billed_bodies.total()) == (66, 66)
    assert (record["counts"]["unparseable"], record["counts"]["empty"], record["seconds_per_500"]) == (2, 1, None)
    predicted_labels = Counter(row["predicted"] for row in read_json_lines("runs/*/openai-*/predictions.jsonl"))
    assert predicted_labels == {"positive": 64, None: 2}


def test_full_run_reuses_replies_of_limited_run(run_cli, server):
    server.write_config()
    run_cli("run", "--limit", 20)
    run_cli("run")
    assert len(server.requests) == 66
    is_timed_by_limit = {record["limit"]: record["seconds_per_500"] is not None for record in read_records("openai")}
    assert is_timed_by_limit == {20: True, None: False}


def test_fatal_error_cancels_pending_retry(server):
    server.override_responses({2: (429, {}, {"Retry-After": "30"}), 3: (401, {})})
    start_s = time.monotonic()
    with pytest.raises(BenchError, match="rejected the API key"):
        server.predict_texts(*"abc", concurrency=2)
    assert len(server.requests) == 3
    assert time.monotonic() - start_s < 30


def test_closed_generator_sends_no_more_requests(server):
    results = server.fit_model(concurrency=2).predict(build_samples(*"abcdefghijkl"))
    next(results)
    next(results)
    results.close()
    assert len(server.requests) <= 3


def test_identical_requests_in_flight_are_sent_once(server):
    server.get_response = lambda _: time.sleep(0.05) or DEFAULT_RESPONSE
    predictions = server.predict_texts("a", "b", "b", "b")
    assert len(server.requests) == 2
    assert [(prediction.label, prediction.cached) for prediction in predictions] == [("positive", False)] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a child process")
def test_interrupt_exits_promptly_without_losing_replies(server):
    is_blocked = threading.Event()
    is_released = threading.Event()

    def get_response(request_count):
        if request_count == 7:  # 3 replies have arrived, and all 4 workers wait
            is_blocked.set()
        return DEFAULT_RESPONSE if request_count <= 3 or is_released.wait(60) else None

    server.get_response = get_response
    server.write_config(picture="none", concurrency=4)
    # A test runner in the background passes on an ignored SIGINT.
    code = "import signal, bench.cli; signal.signal(signal.SIGINT, signal.default_int_handler); bench.cli.main()"
    with subprocess.Popen([sys.executable, "-c", code, "run"], stderr=subprocess.DEVNULL) as process:
        try:
            assert is_blocked.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=2) == 130
        finally:
            process.kill()
            is_released.set()
    assert len(read_json_lines("runs/answers-*.jsonl")) == 3
