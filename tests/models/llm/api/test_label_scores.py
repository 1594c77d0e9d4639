"""Label ranking by log-probability, against a mock server on loopback."""

import math

import pytest
from helpers import read_records
from mock_api import TRAIN, build_samples
from servers import completion

from bench.errors import BenchError
from bench.models.llm.api.label_scores import compute_label_scores


def build_tokens(*distributions):
    """Return greedy tokens for `distributions`, each of which maps tokens to probabilities, most likely first."""
    return [(next(iter(item)), {token: math.log(p) for token, p in item.items()}) for item in distributions]


def build_response(*distributions):
    tokens = build_tokens(*distributions)
    status, body = completion("".join(token for token, _ in tokens))
    body["choices"][0]["logprobs"] = {
        "content": [
            {"token": token, "top_logprobs": [{"token": text, "logprob": logprob} for text, logprob in top.items()]}
            for token, top in tokens
        ]
    }
    return status, body


@pytest.mark.parametrize(
    ("words", "distributions", "expected_probabilities"),
    [
        (["no", "yes"], [{"The": 0.5, " Yes": 0.3, "no": 0.1, "not": 0.05}], [0.1, 0.3]),
        (["negative", "neutral"], [{"neg": 0.5, "ne": 0.3, "neutral": 0.1}], [0.5, 0.1]),
        (["no", "yes"], [{"**": 0.5, "no": 0.4}, {"yes": 0.8, "no": 0.2}], [0.1, 0.4]),
        (
            ["very bad", "very good", "fine"],
            [{"very": 0.8, "fine": 0.2}, {" good": 0.75, " bad": 0.25}],
            [0.2, 0.6, 0.2],
        ),
        (["good", "good enough"], [{"good": 1}, {".": 0.7, " enough": 0.3}], [0.7, 0.3]),
    ],
)
def test_compute_label_scores_follows_distinguishing_tokens(words, distributions, expected_probabilities):
    scores = compute_label_scores(build_tokens(*distributions), words)
    assert list(map(math.exp, scores)) == pytest.approx(expected_probabilities)


def test_compute_label_scores_ranks_missing_label_last():
    present_score, missing_score = compute_label_scores(build_tokens({"The": 0.9, "no": 0.1}), ["no", "yes"])
    assert -math.inf < missing_score < present_score


def test_ranking_is_default_for_self_hosted_provider(server):
    server.get_response = lambda _: build_response({"It": 0.6, "positive": 0.3, "negative": 0.1})
    (prediction,) = server.predict_texts("a", provider="vllm", calibrate=False)
    assert prediction.probabilities == pytest.approx({"negative": 0.25, "positive": 0.75})
    assert (prediction.unparseable, "response_format" in server.bodies[0]) == (False, False)


def test_ranking_follows_chain_of_thought(server):
    final_distribution = {" positive": 0.6, " negative": 0.4}
    server.get_response = lambda _: build_response({"positive": 1}, {". Final answer:": 1}, final_distribution)
    (prediction,) = server.predict_texts("a", logprobs=True, calibrate=False, reasoning="chain-of-thought")
    assert prediction.probabilities == pytest.approx({"negative": 0.4, "positive": 0.6})


def test_calibration_removes_label_bias(server):
    server.get_response = lambda _: build_response({"positive": 0.9, "negative": 0.1})
    (prediction,) = server.predict_texts("a", logprobs=True)
    assert prediction.probabilities == pytest.approx({"negative": 0.5, "positive": 0.5})


def test_estimate_counts_calibration_requests(server):
    server.get_response = lambda _: build_response({"positive": 0.9, "negative": 0.1})
    model = server.fit_model(logprobs=True)
    list(model.predict(build_samples("a")))
    assert model.estimate_usage(TRAIN, build_samples("a"), model.context)["requests"] == len(server.requests) == 5


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [(completion("positive"), "no log-probabilities"), (build_response({"The": 1}), "has a label word")],
)
def test_unusable_logprobs_stop_run(server, response, expected_message):
    server.get_response = lambda _: response
    with pytest.raises(BenchError, match=expected_message):
        server.fit_model(logprobs=True)


def test_ranked_run_estimates_class_prior(run_cli, server):
    server.get_response = lambda _: build_response({"positive": 0.5, "neutral": 0.3, "negative": 0.2})
    server.write_config(run={"limit": 2}, picture="none", logprobs=True, calibrate=False, class_prior="estimated")
    run_cli("run")
    assert "prior_correction" in read_records("openai")[0]["facts"]
