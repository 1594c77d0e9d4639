"""Reasoning, usage and refusals in each provider's response format, from a mock server on loopback."""

import pytest
from mock_api import build_completion, build_error
from servers import completion

THOUGHT = "It could be negative."
THINKING_CHUNK = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}


def predict_response(server, response, **settings):
    server.get_response = lambda _: response
    return server.predict_texts("a", **settings)[0]


@pytest.mark.parametrize(
    "response",
    [
        completion("positive", reasoning_content=THOUGHT),
        completion("positive", reasoning=THOUGHT),
        completion([THINKING_CHUNK, {"type": "text", "text": "positive"}]),
    ],
)
def test_native_reasoning_is_separated_from_answer(server, response):
    prediction = predict_response(server, response, reasoning="native")
    assert (prediction.label, prediction.answer, prediction.reasoning) == ("positive", "positive", THOUGHT)
    assert prediction.reasoning_tokens == 7  # 21 of the 29 characters, of 10 output tokens


def test_json_chain_of_thought_is_separated_from_answer(server):
    response = completion(f'{{"reasoning": "{THOUGHT}", "label": "positive"}}')
    prediction = predict_response(server, response, reasoning="chain-of-thought")
    assert (prediction.label, prediction.answer, prediction.reasoning) == ("positive", '{"label": "positive"}', THOUGHT)


def test_free_chain_of_thought_is_separated_from_answer(server):
    response = completion(f"{THOUGHT}\nFinal answer: positive")
    prediction = predict_response(server, response, reasoning="chain-of-thought", decoding="free")
    assert (prediction.answer, prediction.reasoning) == ("positive", THOUGHT)


def test_cut_off_reasoning_gives_no_answer(server):
    prediction = predict_response(server, completion(None, "length", reasoning_content=THOUGHT))
    assert (prediction.unparseable, prediction.finish_reason) == (True, "length")


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"completion_tokens": 3, "total_tokens": 105}, (96, 93)),
        (
            {"completion_tokens": 96, "total_tokens": 105, "completion_tokens_details": {"reasoning_tokens": 93}},
            (96, 93),
        ),
        ({"completion_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 93}}, (96, 93)),
        ({"completion_tokens": 3, "total_tokens": 12}, (3, None)),
    ],
)
def test_output_tokens_include_reasoning_once(server, usage, expected):
    prediction = predict_response(server, build_completion(usage={"prompt_tokens": 9} | usage))
    assert (prediction.output_tokens, prediction.reasoning_tokens) == expected


@pytest.mark.parametrize(
    "response",
    [
        build_error(400, code="content_filter", param="prompt"),
        build_error(400, code="invalid_prompt"),
        build_error(400, "Output blocked by content filtering policy"),
        completion("positive", "SAFETY"),
        build_completion(choices=[{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]),
    ],
)
def test_filtered_post_is_a_saved_refusal(server, response):
    for _ in range(2):
        prediction = predict_response(server, response)
        assert (prediction.label, prediction.finish_reason) == (None, "content_filter")
    assert len(server.requests) == 1
