"""Detects a server that silently removes the start of a prompt to fit its context window, as Ollama does."""

import threading
from collections.abc import Callable
from dataclasses import replace

from bench.errors import BenchError

from ..prompting.conversation import Conversation
from ..prompting.reply import Reply
from .usage import estimate_max_token_count, estimate_token_count

# Context windows are nearly always multiples of this.
CONTEXT_LENGTH_STEP = 1024
# Truncation by tokens may keep a few more than the limit, such as the start token.
KEPT_TOKEN_COUNT = 8
MIN_CONTEXT_LENGTH = 256
MIN_EXPECTED_TOKEN_RATIO = 0.7
MAX_REMOVED_CHARACTER_COUNT = 80


def is_possibly_truncated(conversation: Conversation, reply: Reply) -> bool:
    """Return whether the input token count of `reply` is too low for `conversation`, or just below a context limit."""
    token_count = reply.input_tokens or 0
    text_turns = [replace(turn, parts=tuple(p for p in turn.parts if isinstance(p, str))) for turn in conversation]
    expected_count = estimate_token_count(text_turns)
    if not token_count or (token_count < MIN_CONTEXT_LENGTH and expected_count < 2 * CONTEXT_LENGTH_STEP):
        return False
    # A server that drops whole messages leaves less unused context than the next message needs.
    dropped_turn_sizes = [estimate_max_token_count([turn]) for turn in conversation[:-1]]
    unused_token_count = (KEPT_TOKEN_COUNT - token_count) % CONTEXT_LENGTH_STEP - KEPT_TOKEN_COUNT
    is_near_limit = unused_token_count <= max(dropped_turn_sizes, default=KEPT_TOKEN_COUNT)
    is_too_low = token_count < MIN_EXPECTED_TOKEN_RATIO * expected_count
    return is_too_low or (is_near_limit and token_count > CONTEXT_LENGTH_STEP)


class TruncationDetector:
    """Confirms truncation with a second request, since the server's tokenizer is unknown.

    That request lacks the first characters of the prompt. Its token count is lower only if the server had read them.
    """

    def __init__(self) -> None:
        self._max_verified_size = 0
        self._error: BenchError | None = None
        self._lock = threading.Lock()

    def check_reply(self, conversation: Conversation, reply: Reply, send: Callable[[Conversation], Reply]) -> None:
        """Raise `BenchError` if `reply` answers a truncated `conversation`. `send` sends the second request."""
        if not is_possibly_truncated(conversation, reply):
            return
        size = estimate_max_token_count(conversation)
        with self._lock:
            if size <= self._max_verified_size:
                return
            if not self._error:
                shortened_count = send(_remove_first_characters(conversation)).input_tokens
                if (shortened_count or 0) < (reply.input_tokens or 0):
                    self._max_verified_size = size
                    return
                self._error = BenchError(
                    f"the server truncated a prompt to {reply.input_tokens:,} tokens, which removes the instruction and"
                    " demonstrations. Raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), or lower `shots`"
                    " or `max_length`."
                )
            raise self._error


def _remove_first_characters(conversation: Conversation) -> Conversation:
    """Return `conversation` without the start of its first user text. Servers keep the system message."""
    turns = list(conversation)
    turn_index = next(index for index, turn in enumerate(turns) if turn.role == "user")
    parts = list(turns[turn_index].parts)
    part_index, text = max(
        ((index, part) for index, part in enumerate(parts) if isinstance(part, str)), key=lambda item: len(item[1])
    )
    parts[part_index] = text[min(len(text) // 2, MAX_REMOVED_CHARACTER_COUNT) :]
    turns[turn_index] = replace(turns[turn_index], parts=tuple(parts))
    return turns
