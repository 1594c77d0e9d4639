"""How each provider's chat completions endpoint differs from OpenAI's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

ProviderName = Literal["openai", "azure", "gemini", "anthropic", "mistral", "vllm", "ollama", "llama.cpp", "generic"]
type RequestFields = Mapping[str, Any]

OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Provider:
    """The request fields and capabilities of one server implementation. The defaults are OpenAI's."""

    domains: tuple[str, ...] = ()
    token_limit_fields: tuple[str, ...] = ("max_completion_tokens",)
    reasoning_off_fields: RequestFields = field(default_factory=lambda: {"reasoning_effort": "none"})
    build_reasoning_fields: Callable[[int], RequestFields] = lambda _: {"reasoning_effort": "medium"}
    """Returns the fields that enable native reasoning, given its token limit."""
    penalty_fields: RequestFields = field(default_factory=dict)
    """Neutral values for the penalties that the server would otherwise take from the checkpoint."""
    seed_field: str | None = "seed"
    schema_support: Literal["enforced", "ignored", "unknown"] = "enforced"
    max_schema_string_length: int = 0
    """The highest `maxLength` that the server is known to enforce in a JSON schema."""
    logprobs_support: Literal["always", "model-dependent", "never"] = "model-dependent"
    reasoning_accepts_temperature: bool = True
    counts_reasoning_as_completion: bool = True
    parses_control_tokens: bool = False
    """Whether the server tokenises text such as <|im_end|> in a message as a control token."""
    truncates_prompts: bool = False
    """Whether the server may shorten a prompt that exceeds its context window, without an error."""


def _build_template_fields(*, is_enabled: bool) -> dict[str, Any]:
    # The chat templates of Qwen and Gemma read `enable_thinking`. Those of DeepSeek and Granite read `thinking`.
    return {"chat_template_kwargs": {"enable_thinking": is_enabled, "thinking": is_enabled}}


PROVIDERS: Mapping[ProviderName, Provider] = {
    "openai": Provider(domains=("api.openai.com",), reasoning_accepts_temperature=False),
    "azure": Provider(
        domains=("openai.azure.com", "services.ai.azure.com", "cognitiveservices.azure.com"),
        reasoning_accepts_temperature=False,
    ),
    "gemini": Provider(
        domains=("generativelanguage.googleapis.com",), seed_field=None, counts_reasoning_as_completion=False
    ),
    "anthropic": Provider(
        domains=("api.anthropic.com",),
        reasoning_off_fields={"thinking": {"type": "disabled"}},
        build_reasoning_fields=lambda token_limit: {"thinking": {"type": "enabled", "budget_tokens": token_limit}},
        seed_field=None,
        schema_support="ignored",
        logprobs_support="never",
        reasoning_accepts_temperature=False,
    ),
    "mistral": Provider(
        domains=("mistral.ai",),
        token_limit_fields=("max_tokens",),
        build_reasoning_fields=lambda _: {"reasoning_effort": "high"},
        seed_field="random_seed",
        logprobs_support="never",
    ),
    "vllm": Provider(
        reasoning_off_fields=_build_template_fields(is_enabled=False),
        build_reasoning_fields=lambda _: _build_template_fields(is_enabled=True),
        penalty_fields={"repetition_penalty": 1.0},
        logprobs_support="always",
        parses_control_tokens=True,
    ),
    "ollama": Provider(
        token_limit_fields=("max_tokens",),
        penalty_fields={"frequency_penalty": 0.0, "presence_penalty": 0.0},
        parses_control_tokens=True,
        truncates_prompts=True,
    ),
    "llama.cpp": Provider(
        token_limit_fields=("max_tokens",),
        reasoning_off_fields=_build_template_fields(is_enabled=False),
        build_reasoning_fields=lambda _: _build_template_fields(is_enabled=True),
        penalty_fields={"repeat_penalty": 1.0},
        max_schema_string_length=1900,  # its grammar parser rejects about 2,000 repetitions
        logprobs_support="always",
        parses_control_tokens=True,
    ),
    # An unidentified server may be any of the above. It ignores the others' fields, or they are dropped once rejected.
    "generic": Provider(
        token_limit_fields=("max_completion_tokens", "max_tokens"),
        reasoning_off_fields={"reasoning_effort": "none"} | _build_template_fields(is_enabled=False),
        build_reasoning_fields=lambda _: {"reasoning_effort": "medium"} | _build_template_fields(is_enabled=True),
        penalty_fields={"repetition_penalty": 1.0},
        schema_support="unknown",
        parses_control_tokens=True,
        truncates_prompts=True,
    ),
}


def infer_provider_name(base_url: str) -> ProviderName:
    """Return the provider that the host or port of `base_url` identifies, or "generic"."""
    parts = urlsplit(base_url)
    for name, provider in PROVIDERS.items():
        if any(f".{parts.hostname}".endswith(f".{domain}") for domain in provider.domains):
            return name
    return "ollama" if parts.netloc.endswith(f":{OLLAMA_PORT}") else "generic"
