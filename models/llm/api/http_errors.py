"""Classifies HTTP errors: as fatal for the run, as a refusal, as a rejected request, or as transient."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import httpx2

from bench.errors import BenchError
from bench.system.http import parse_retry_after

from .credentials import Credentials
from .settings import ApiSettings

MAX_ERROR_MESSAGE_LENGTH = 300
MAX_RETRY_AFTER_S = 600
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "ResponsibleAIPolicyViolation"}
_FILTER_MESSAGE = re.compile(r"content (management|filtering) policy|PROHIBITED_CONTENT|content safety system")
_QUOTA_CODES = {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "billing_error"}
_CONTEXT_MESSAGE = re.compile(
    r"context[ _](length|size|window)|prompt is too long|input token count .*exceeds", re.IGNORECASE
)


class RequestFailedError(Exception):
    """One attempt got no answer. Unlike `BenchError`, this does not stop the run."""

    def __init__(self, reason: str, *, retryable: bool = True, retry_after_s: float | None = None) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after_s = retry_after_s


class RequestRejectedError(RequestFailedError):
    """The server considers the request invalid, possibly because of one of its fields."""

    def __init__(self, response: ErrorResponse) -> None:
        super().__init__(response.describe_error(), retryable=False)
        self.response = response


@dataclass(frozen=True)
class ErrorResponse:
    """The content of an HTTP error, with credentials redacted."""

    status: int
    headers: httpx2.Headers
    message: str
    codes: frozenset[str]
    """The error's `code` and `type`. Providers disagree on which of them holds the cause."""
    parameter: str

    @classmethod
    def parse_response(cls, response: httpx2.Response, credentials: Credentials) -> Self:
        """Return the error in `response`."""
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if isinstance(body, list) and body:  # Gemini wraps the error in a list
            body = body[0]
        if isinstance(body, dict):
            body = body.get("error", body)
        error = body if isinstance(body, dict) else {}
        return cls(
            response.status_code,
            response.headers,
            credentials.redact_text(str(error.get("message", body))),
            frozenset(str(error.get(name)) for name in ("code", "type")),
            str(error.get("param") or ""),
        )

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter blocked the prompt or its answer."""
        return self.status in (400, 403) and bool(self.codes & _FILTER_CODES or _FILTER_MESSAGE.search(self.message))

    def describe_error(self) -> str:
        """Return the status and the start of the message."""
        return f"HTTP {self.status}: {self.message[:MAX_ERROR_MESSAGE_LENGTH]}"

    def find_fields(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that the error's parameter mentions, or else those that its message mentions."""
        patterns = {name: re.compile(rf"\b{re.escape(name)}\b") for name in names}
        in_parameter = [name for name, pattern in patterns.items() if pattern.search(self.parameter)]
        return in_parameter or [name for name, pattern in patterns.items() if pattern.search(self.message)]


def convert_error_response(error: ErrorResponse, settings: ApiSettings) -> BenchError | RequestFailedError:
    """Return a `BenchError` if `error` would recur for other requests, and otherwise a `RequestFailedError`."""
    status = error.status
    description = error.describe_error()
    if status == 402 or error.codes & _QUOTA_CODES or "credit balance is too low" in error.message:
        return BenchError(f"the account has no credit left ({description}). Add credit, and run again to resume.")
    # The server's message is omitted, since it may quote part of the key. Gemini reports a wrong key with HTTP 400.
    if status in (401, 403) or (status == 400 and "API key" in error.message):
        return BenchError(
            f"{settings.base_url} rejected the API key (HTTP {status}). Check `api_key_env` and the key's permissions."
        )
    if status in (404, 410) or error.codes & {"model_not_found", "model_decommissioned", "invalid_model"}:
        return BenchError(
            f"{settings.base_url} does not serve the model {settings.model!r} ({description}). It may be retired, as"
            " gpt-3.5-turbo is: set `model` to a current id, and check `base_url`."
        )
    if status in (400, 413) and _CONTEXT_MESSAGE.search(" ".join([error.message, *error.codes])):
        return BenchError(
            f"a request exceeds the server's context window ({description})."
            " Lower `shots`, `max_length`, `max_new_tokens` or `max_reasoning_tokens`."
        )
    is_transient = status in (408, 409, 429) or status >= 500
    retryable = {"true": True, "false": False}.get(error.headers.get("x-should-retry", ""), is_transient)
    retry_after_s = parse_retry_after(error.headers)
    if retryable and (retry_after_s or 0) > MAX_RETRY_AFTER_S:
        return BenchError(
            f"the server accepts no request for {retry_after_s:,.0f} s ({description}). Run again after that to resume."
        )
    if status in (400, 422) and not retryable:
        return RequestRejectedError(error)
    return RequestFailedError(description, retryable=retryable, retry_after_s=retry_after_s)
