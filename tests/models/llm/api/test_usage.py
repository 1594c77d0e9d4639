"""Token and cost estimates, which send no request to the mock server on loopback."""

import pytest
from helpers import read_records
from mock_api import PRICES, TRAIN, build_samples


def test_record_counts_the_tokens_of_the_server(run_cli, server):
    server.write_config(run={"limit": 2})
    run_cli("run")
    assert read_records("openai")[0]["counts"].keys() >= {"input_tokens", "output_tokens"}


def test_dry_run_estimates_usage_without_spending_limit(run_cli, server):
    server.write_config(api_key_env="MY_KEY", prices=PRICES)
    plan = run_cli("run", "--dry-run", "--format", "json", code=2).json[1]
    assert plan["requests"] == 66
    assert plan["cost"] == pytest.approx((plan["input_tokens"] + 2 * plan["output_tokens"]) / 1000)
    assert server.requests == []


def test_context_length_is_checked_before_sending(run_cli, server):
    server.write_config(picture="none", shots=30, context_length=600)
    assert "would fit" in run_cli("run", code=2).err
    assert server.requests == []


def test_estimate_counts_votes(server):
    model = server.fit_model(vote_count=3)
    assert model.estimate_usage(TRAIN, build_samples("a", "b"), model.context)["requests"] == 6


def test_estimate_counts_reasoning_token_limit(server):
    model = server.fit_model(reasoning="native", max_reasoning_tokens=744, prices={"input": 0, "output": 1000})
    assert model.estimate_usage(TRAIN, build_samples("a"), model.context)["cost_at_answer_limit"] == 1
