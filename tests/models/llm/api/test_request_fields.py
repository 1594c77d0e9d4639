"""The request fields for each provider, and those that a mock server on loopback rejects."""

import pytest
from mock_api import DEFAULT_RESPONSE, build_error, build_samples

from bench.errors import BenchError
from bench.models.llm.api.providers import infer_provider_name
from bench.models.llm.api.settings import ApiSettings

THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}


def get_fields(server, **settings):
    server.predict_texts("a", decoding="free", **settings)
    return {name: value for name, value in server.bodies[-1].items() if name not in ("model", "messages")}


def reject_fields(server, *names, message="Unrecognized request argument supplied: {}", status=400):
    def get_response(body):
        rejected_name = next((name for name in names if name in body), None)
        return build_error(status, message.format(rejected_name)) if rejected_name else DEFAULT_RESPONSE

    server.respond_by_body(get_response)


@pytest.mark.parametrize(
    ("base_url", "expected"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://name.openai.azure.com/openai/v1", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.anthropic.com/v1/", "anthropic"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://notmistral.ai/v1", "generic"),
    ],
)
def test_provider_is_inferred_from_base_url(base_url, expected):
    assert infer_provider_name(base_url) == expected


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("openai", {"max_completion_tokens": 256, "reasoning_effort": "none"}),
        ("mistral", {"max_tokens": 256, "reasoning_effort": "none"}),
        ("ollama", {"max_tokens": 256, "reasoning_effort": "none", "frequency_penalty": 0, "presence_penalty": 0}),
        ("vllm", {"max_completion_tokens": 256, "repetition_penalty": 1, **THINKING_OFF}),
        (
            "generic",
            {"max_completion_tokens": 256, "max_tokens": 256, "repetition_penalty": 1, "reasoning_effort": "none"}
            | THINKING_OFF,
        ),
    ],
)
def test_default_request_disables_reasoning_and_penalties(server, provider, expected):
    assert get_fields(server, provider=provider) == expected | {"temperature": 0}


def test_native_reasoning_adds_its_token_limit_and_omits_temperature(server):
    fields = get_fields(server, provider="anthropic", reasoning="native", max_reasoning_tokens=2000)
    assert fields == {"max_completion_tokens": 2256, "thinking": {"type": "enabled", "budget_tokens": 2000}}


def test_reasoning_option_replaces_provider_fields(server):
    fields = get_fields(server, options={"reasoning_effort": "low"})
    assert (fields["reasoning_effort"], "chat_template_kwargs" in fields) == ("low", False)


def test_nested_option_keeps_reasoning_disabled(server):
    fields = get_fields(server, options={"chat_template_kwargs": {"language": "en"}})
    assert fields["chat_template_kwargs"] == THINKING_OFF["chat_template_kwargs"] | {"language": "en"}


def test_chain_of_thought_schema_starts_with_reasoning(server):
    server.predict_texts("a", reasoning="chain-of-thought")
    assert list(server.bodies[0]["response_format"]["json_schema"]["schema"]["properties"]) == ["reasoning", "label"]


def test_votes_are_sampled_with_distinct_reproducible_seeds(server):
    for model_name in ("m", "other"):
        server.predict_texts("a", vote_count=3, model=model_name, concurrency=1)
    seeds = [body["seed"] for body in server.bodies]
    assert {body["temperature"] for body in server.bodies} == {0.7}
    assert (len(set(seeds)), seeds[:3]) == (3, seeds[3:])


@pytest.mark.parametrize(("provider", "expected"), [("openai", True), ("anthropic", False), ("generic", False)])
def test_notes_claim_structured_output_only_where_enforced(server, provider, expected):
    model = server.fit_model(provider=provider)
    assert ("Structured output." in model.notes(model.context)) == expected


@pytest.mark.parametrize(
    ("names", "status"), [(["chat_template_kwargs", "reasoning_effort"], 400), (["max_completion_tokens"], 422)]
)
def test_rejected_optional_field_is_dropped_once(server, names, status):
    reject_fields(server, *names, status=status)
    model = server.fit_model()
    assert [prediction.label for prediction in model.predict(build_samples(*"abc"))] == ["positive"] * 3
    assert (len(server.requests), model.facts()["dropped_request_fields"]) == (3 + len(names), names)


def test_unexplained_rejection_drops_all_optional_fields(server):
    reject_fields(server, "repetition_penalty", message="Bad request")
    assert get_fields(server) == {"max_completion_tokens": 256, "temperature": 0}


def test_rejected_sample_does_not_drop_fields_for_others(server):
    server.respond_by_body(lambda body: build_error(400) if "Post: bad" in str(body) else DEFAULT_RESPONSE)
    server.predict_texts("bad", "good")
    assert server.bodies[-1]["reasoning_effort"] == "none"


@pytest.mark.parametrize(
    ("names", "settings", "expected_remedy"),
    [
        (["temperature"], {}, 'temperature = "default"'),
        (["response_format"], {}, 'decoding = "free"'),
        (["top_k"], {"options": {"top_k": 1}}, "`options`"),
        (["max_tokens", "max_completion_tokens"], {}, "`max_new_tokens`"),
        (["reasoning_effort", "chat_template_kwargs"], {"reasoning": "native"}, 'reasoning = "chain-of-thought"'),
    ],
)
def test_rejected_required_field_names_its_setting(server, names, settings, expected_remedy):
    reject_fields(server, *names)
    with pytest.raises(BenchError, match=expected_remedy):
        server.predict_texts(*"abc", **settings)
    assert len(server.requests) == len(names)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"vote_count": 3, "temperature": 0}, "above 0"),
        ({"logprobs": True, "vote_count": 3}, "vote_count = 1"),
        ({"logprobs": True, "provider": "anthropic"}, "no log-probabilities"),
        ({"logprobs": False, "calibrate": True}, "cannot be combined"),
    ],
)
def test_settings_reject_contradiction(values, expected_message):
    with pytest.raises(BenchError, match=expected_message):
        ApiSettings.parse_values({"model": "m"} | values, "models.m")
