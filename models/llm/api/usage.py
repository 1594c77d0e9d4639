"""Estimates token counts and costs without the server's tokenizer."""

import math
from collections.abc import Iterable, Mapping, Sequence

from ..prompting.conversation import Conversation, list_images
from ..prompting.reply import Reply
from .settings import ApiSettings, Prices

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 765
TOKENS_PER_TURN = 4


def estimate_token_count(conversation: Conversation) -> int:
    """Return the approximate number of input tokens of `conversation`."""
    character_count = sum(map(len, _list_texts(conversation)))
    return math.ceil(character_count / CHARACTERS_PER_TOKEN) + _estimate_non_text_tokens(conversation)


def estimate_max_token_count(conversation: Conversation) -> int:
    """Return the number of input tokens of `conversation` in the worst case, which is one token per byte of text."""
    byte_count = sum(len(text.encode(errors="replace")) for text in _list_texts(conversation))
    return byte_count + _estimate_non_text_tokens(conversation)


def estimate_run_usage(
    conversations: Iterable[Conversation], gold_answers: Sequence[str], max_new_tokens: int, settings: ApiSettings
) -> Mapping[str, float]:
    """Return the `Model.estimate_usage` values for `conversations`. Costs require `settings.prices`.

    "cost" assumes answers of the mean length of `gold_answers`, after half of the reasoning token limit.
    "cost_at_answer_limit" assumes `max_new_tokens` and the whole reasoning token limit.
    """
    prompt_token_counts = [estimate_token_count(conversation) for conversation in conversations]
    request_count = len(prompt_token_counts) * settings.vote_count
    input_tokens = sum(prompt_token_counts) * settings.vote_count
    reasoning_token_limit = settings.get_reasoning_token_limit()
    mean_answer_tokens = sum(map(len, gold_answers)) / len(gold_answers) / CHARACTERS_PER_TOKEN
    output_tokens = math.ceil(mean_answer_tokens + reasoning_token_limit / 2) * request_count
    usage: dict[str, float] = {"requests": request_count, "input_tokens": input_tokens, "output_tokens": output_tokens}
    if prices := settings.prices:
        max_output_tokens = (max_new_tokens + reasoning_token_limit) * request_count
        usage["cost"] = prices.compute_cost(input_tokens, output_tokens)
        usage["cost_at_answer_limit"] = prices.compute_cost(input_tokens, max_output_tokens)
    return usage


def compute_reply_cost(reply: Reply, prices: Prices | None) -> float | None:
    """Return the cost of `reply`, or None if `prices` is None or the server reported no token counts.

    Each unanswered attempt is assumed to have been billed like the one that was answered.
    """
    if prices is None or reply.input_tokens is None:
        return None
    attempt_cost = prices.compute_cost(reply.input_tokens, reply.output_tokens or 0, reply.cached_tokens)
    return attempt_cost * (1 + reply.unanswered_count)


def _list_texts(conversation: Conversation) -> list[str]:
    return [part for turn in conversation for part in turn.parts if isinstance(part, str)]


def _estimate_non_text_tokens(conversation: Conversation) -> int:
    return TOKENS_PER_IMAGE * len(list_images(conversation)) + TOKENS_PER_TURN * len(conversation)
