"""Selects the request fields, other than the messages, for a provider and the settings."""

from dataclasses import dataclass
from typing import Any

from bench.contracts import Brief

from .providers import RequestFields
from .settings import ApiSettings

TOP_LOGPROB_COUNT = 20  # the maximum of OpenAI, vLLM and Ollama
# A lower bound for English, so that a reasoning string of the maximum length fits its token limit.
MIN_CHARACTERS_PER_TOKEN = 3
_REASONING_OPTION_NAMES = {"reasoning_effort", "reasoning", "thinking", "enable_thinking", "thinking_config"}


@dataclass(frozen=True)
class RequestPlan:
    """The fields of every request of a run, and which of them may be dropped if the server rejects them."""

    fields: RequestFields
    optional_names: frozenset[str]
    """The fields that only disable a server's default behaviour, or seed its sampling."""
    alternative_names: tuple[tuple[str, ...], ...]
    """Groups of fields with the same meaning, preferred first. Each group must keep one."""
    released_fields: RequestFields | None
    """The fields that version 1 of the adapter sent for these settings, or None if its replies are not equivalent."""


def build_request_plan(settings: ApiSettings, brief: Brief, max_new_tokens: int, *, ranks_labels: bool) -> RequestPlan:
    """Return the plan for answers of `max_new_tokens` on the task in `brief`. `ranks_labels` requests logprobs."""
    provider = settings.get_provider()
    base_fields: dict[str, Any] = {"model": settings.model}
    if (temperature := settings.get_temperature()) is not None:
        base_fields["temperature"] = temperature
    if ranks_labels:
        base_fields |= {"logprobs": True, "top_logprobs": TOP_LOGPROB_COUNT}
    elif settings.decoding == "constrained" and provider.schema_support != "ignored":
        base_fields["response_format"] = _build_response_format(settings, brief)

    limit_names = (settings.token_limit_field,) if settings.token_limit_field else provider.token_limit_fields
    limit_fields = dict.fromkeys(limit_names, max_new_tokens + settings.get_reasoning_token_limit())
    optional_fields = dict(provider.penalty_fields)
    reasoning_fields: RequestFields = {}
    if not _sets_reasoning(settings.options):
        if settings.reasoning == "native":
            reasoning_fields = provider.build_reasoning_fields(settings.get_reasoning_token_limit())
        else:
            optional_fields |= provider.reasoning_off_fields

    is_released_config = settings.provider is None and settings.reasoning == "off" and settings.vote_count == 1
    released_limit = {settings.token_limit_field or "max_completion_tokens": max_new_tokens}
    released_fields = base_fields | released_limit | settings.options
    if settings.decoding == "constrained":
        released_fields.setdefault("response_format", _build_response_format(settings, brief))
    return RequestPlan(
        merge_fields({**base_fields, **limit_fields, **optional_fields, **reasoning_fields}, settings.options),
        frozenset({*optional_fields, *filter(None, [provider.seed_field])} - settings.options.keys()),
        (limit_names, tuple(name for name in reasoning_fields if name not in settings.options)),
        released_fields if is_released_config and provider.counts_reasoning_as_completion else None,
    )


def merge_fields(fields: RequestFields, overrides: RequestFields) -> dict[str, Any]:
    """Return `fields` with `overrides` applied. Nested tables are merged, unless they have a `type` discriminator."""
    merged = dict(fields)
    for name, value in overrides.items():
        is_mergeable = isinstance(value, dict) and isinstance(merged.get(name), dict) and "type" not in value
        merged[name] = merge_fields(merged[name], value) if is_mergeable else value
    return merged


def _sets_reasoning(options: RequestFields) -> bool:
    """Return whether `options` controls reasoning at any depth, so that the provider's fields could contradict it."""
    return any(
        name in _REASONING_OPTION_NAMES or (isinstance(value, dict) and _sets_reasoning(value))
        for name, value in options.items()
        if name != "response_format"
    )


def _build_response_format(settings: ApiSettings, brief: Brief) -> dict[str, Any]:
    """Return the structured-output option whose JSON schema matches the answers on the task in `brief`."""
    properties: dict[str, Any] = {}
    if settings.reasoning == "chain-of-thought":  # it is first, since servers generate properties in schema order
        properties["reasoning"] = {"type": "string"}
        max_length = MIN_CHARACTERS_PER_TOKEN * settings.get_reasoning_token_limit()
        if max_length <= settings.get_provider().max_schema_string_length:
            properties["reasoning"]["maxLength"] = max_length
    label_schema = {"type": "string", "enum": list(brief.label_words.values())}
    if brief.kind == "mabsa":
        aspect_schema = _build_object_schema({"term": {"type": "string"}, "label": label_schema})
        properties["aspects"] = {"type": "array", "items": aspect_schema}
    else:
        properties["label"] = label_schema
    schema = _build_object_schema(properties)
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def _build_object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
