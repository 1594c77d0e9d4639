"""The settings of a model behind an OpenAI-compatible API."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from bench.settings import Settings

from ..settings import DEFAULT_VOTE_TEMPERATURE, InContextSettings, create_optional_field
from .credential_detection import find_credential
from .providers import PROVIDERS, Provider, ProviderName, infer_provider_name

OPENAI_URL = "https://api.openai.com/v1"
_RESERVED_REQUEST_FIELDS = {"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens"}


def _create_redacting_validator(is_valid: Callable[[str], object], message: str) -> AfterValidator:
    """Return a validator that raises `message` without the value, which may be an API key in the wrong field."""

    def validate_value(value: str) -> str:
        if not is_valid(value):
            raise ValueError(message)
        return value

    return AfterValidator(validate_value)


def _is_valid_base_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not (parts.query or "@" in parts.netloc)


_BaseUrl = Annotated[
    str,
    _create_redacting_validator(
        _is_valid_base_url, "must be a URL such as http://127.0.0.1:8080/v1, without a key, password or query string"
    ),
]
_VariableName = Annotated[
    str,
    _create_redacting_validator(
        re.compile(r"[A-Z_][A-Z0-9_]*").fullmatch, "must be the name of an environment variable, such as MY_KEY"
    ),
]


class Prices(Settings):
    """The prices per million tokens, all in the same currency."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    """The price of input tokens that the server reads from its prompt cache. The default is `input`."""

    def compute_cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        """Return the cost of `input_tokens`, of which `cached_tokens` are a part, and of `output_tokens`."""
        cached_price = self.input if self.cached_input is None else self.cached_input
        input_cost = self.input * (input_tokens - cached_tokens) + cached_price * cached_tokens
        return (input_cost + self.output * output_tokens) / 1e6


class ApiSettings(InContextSettings):
    """The settings of a model behind an OpenAI-compatible API."""

    transport_fields = frozenset(
        {"api_key_env", "options_env", "concurrency", "retries", "timeout_s", "prices", "max_cost", "max_requests"}
    )

    model: str | None = None
    base_url: _BaseUrl = OPENAI_URL
    provider: ProviderName | None = create_optional_field(None)
    """The default is inferred from `base_url`."""
    api_key_env: _VariableName | None = None
    temperature: Annotated[float, Field(ge=0)] | Literal["default"] | None = None
    """"default" omits the field from requests, for models that reject it. See `get_temperature`."""
    token_limit_field: Literal["max_completion_tokens", "max_tokens"] | None = None
    """The default depends on the provider."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Additional fields for each request, such as `reasoning_effort`."""
    options_env: dict[str, _VariableName] = Field(default_factory=dict)
    """Maps the dotted path of a request field to the environment variable that holds its secret value."""
    context_length: int | None = Field(default=None, ge=1)
    logprobs: bool | None = create_optional_field(None)
    """Whether labels are ranked by log-probability. See `uses_logprobs`."""
    calibrate: bool | None = create_optional_field(None)
    """Whether to remove the model's bias among label words. The default is true if labels are ranked."""
    allow_model_change: bool = create_optional_field(False)
    """Whether the replies of one row may name different models, as a router's do."""

    concurrency: int = Field(default=16, ge=1, le=512)
    retries: int = Field(default=5, ge=0)
    timeout_s: float = Field(default=120, gt=0)
    prices: Prices | None = None
    max_cost: float | None = Field(default=None, gt=0)
    max_requests: int | None = Field(default=None, ge=1)

    def get_provider(self) -> Provider:
        """Return the provider that `provider` names, or else the one that `base_url` identifies."""
        return PROVIDERS[self.provider or infer_provider_name(self.base_url)]

    def get_temperature(self) -> float | None:
        """Return the temperature of requests, or None if they omit the field."""
        if self.temperature is not None:
            return None if self.temperature == "default" else self.temperature
        if self.reasoning == "native" and not self.get_provider().reasoning_accepts_temperature:
            return None
        return DEFAULT_VOTE_TEMPERATURE if self.vote_count > 1 else 0.0

    def uses_logprobs(self) -> bool:
        """Return whether classification ranks labels. By default it does if every model of the provider allows it."""
        if self.logprobs is not None:
            return self.logprobs
        is_single_answer = self.decoding == "constrained" and self.reasoning == "off" and self.vote_count == 1
        is_supported = self.get_provider().logprobs_support == "always"
        return bool(self.calibrate) or (is_supported and is_single_answer and not self.answer_pattern)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not self.model:
            raise ValueError("set `model` to the server's model id. It has no default, because providers retire ids.")
        if self.max_cost and not self.prices:
            raise ValueError("`max_cost` requires prices = { input = ..., output = ... }, per million tokens")
        if self.picture == "prefix" or self.layout == "completion":
            raise ValueError('a chat API supports neither picture = "prefix" nor layout = "completion"')
        if self.vote_count > 1 and self.options.get("temperature", self.temperature) == 0:
            raise ValueError(f"vote_count = {self.vote_count} samples answers, so `temperature` must be above 0")
        return self

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        field_names = {*self.options, *(path.partition(".")[0] for path in self.options_env)}
        if reserved := field_names & _RESERVED_REQUEST_FIELDS:
            raise ValueError(f"`options` must not set the reserved request field {min(reserved)!r}. Remove it.")
        api_key = os.environ.get(self.api_key_env or "OPENAI_API_KEY", "").strip()
        if path := find_credential(self.options, api_key):
            raise ValueError(
                f"`options.{path}` appears to hold a credential, and `options` is written to run records. Put the value"
                f' in an environment variable, and set options_env = {{ "{path}" = "MY_VARIABLE" }} or `api_key_env`.'
            )
        return self

    @model_validator(mode="after")
    def _validate_ranking(self) -> Self:
        if self.calibrate and self.logprobs is False:
            raise ValueError("`calibrate` adjusts log-probabilities, so it cannot be combined with logprobs = false")
        if not self.uses_logprobs():
            return self
        if self.decoding == "free" or self.vote_count > 1:
            raise ValueError('`logprobs` and `calibrate` require decoding = "constrained" and vote_count = 1')
        if self.get_provider().logprobs_support == "never":
            raise ValueError("this provider returns no log-probabilities. Remove `logprobs` and `calibrate`.")
        return self
