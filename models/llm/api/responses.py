"""Parses the responses of the chat completions endpoint, in each provider's variant."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..prompting.reply import Reply, TokenLogprobs
from .credentials import Credentials
from .http_errors import RequestFailedError

# A label follows any reasoning, so the log-probabilities of earlier tokens are not saved.
MAX_SAVED_TOKEN_COUNT = 64
# Gemini reports its native reasons, alone or after "content_filter: ".
_FILTER_REASON = re.compile(r"content_filter|safety|prohibited_content|blocklist|recitation|spii", re.IGNORECASE)
_LENGTH_REASONS = ("length", "model_length", "max_tokens", "MAX_TOKENS")


def parse_response(content: bytes, credentials: Credentials) -> Reply:
    """Return the reply in the response body `content`, with `credentials` redacted, or raise `RequestFailedError`."""
    try:
        response = json.loads(credentials.redact_text(content.decode(errors="replace")))
        choice = response["choices"][0]
        message = choice.get("message") or {}  # Gemini omits the message of a filtered prompt
        finish_reason = "refusal" if message.get("refusal") else _normalize_finish_reason(choice.get("finish_reason"))
        if finish_reason in ("error", "abort") or (message.get("content") is None and finish_reason is None):
            raise ValueError(finish_reason)
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        usage = response.get("usage") or {}
        output_tokens, reasoning_tokens = _count_output_tokens(usage)
        cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        return Reply(
            text=_join_chunks(message.get("refusal") or message.get("content"), "text"),
            finish_reason=finish_reason,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=output_tokens,
            model=response.get("model") or None,
            cached_tokens=cached_tokens or usage.get("prompt_cache_hit_tokens") or 0,
            reasoning=reasoning if reasoning and isinstance(reasoning, str) else _join_thinking(message.get("content")),
            reasoning_tokens=reasoning_tokens,
            token_logprobs=_read_token_logprobs(choice),
        )
    except ValueError, LookupError, TypeError, AttributeError:
        raise RequestFailedError("the server's response contains no completion") from None


def _normalize_finish_reason(reason: str | None) -> str | None:
    if reason and _FILTER_REASON.search(reason):
        return "content_filter"
    return "length" if reason in _LENGTH_REASONS else reason


def _join_chunks(content: Any, chunk_type: str) -> str:
    """Return the text of `content`, which is None, a string, or a list of which the chunks of `chunk_type` count."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(_join_chunks(chunk[chunk_type], "text") for chunk in content if chunk["type"] == chunk_type)


def _join_thinking(content: Any) -> str | None:
    return (_join_chunks(content, "thinking") or None) if isinstance(content, list) else None


def _count_output_tokens(usage: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """Return the billed output tokens in `usage`, and the part of them that was reasoning.

    OpenAI includes reasoning in `completion_tokens`. Gemini includes it only in `total_tokens`.
    """
    completion_tokens = usage.get("completion_tokens")
    reasoning_tokens = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    unlisted_tokens = 0
    if usage.get("total_tokens") and usage.get("prompt_tokens") is not None:
        unlisted_tokens = max(usage["total_tokens"] - usage["prompt_tokens"] - (completion_tokens or 0), 0)
    if not unlisted_tokens and reasoning_tokens > (completion_tokens or 0):
        unlisted_tokens = reasoning_tokens
    if unlisted_tokens:
        return (completion_tokens or 0) + unlisted_tokens, reasoning_tokens or unlisted_tokens
    return completion_tokens, reasoning_tokens or None


def _read_token_logprobs(choice: Mapping[str, Any]) -> tuple[TokenLogprobs, ...]:
    positions = (choice.get("logprobs") or {}).get("content") or ()
    return tuple(
        # Two token ids can have the same text. The reversed order keeps the more likely one.
        (position["token"], {top["token"]: top["logprob"] for top in candidates[::-1] if top["logprob"] is not None})
        for position in positions[-MAX_SAVED_TOKEN_COUNT:]
        if (candidates := position.get("top_logprobs"))
    )
