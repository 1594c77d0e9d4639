"""Keeps the encoded prefix between an engine's calls, except across the start or end of a timed pass."""

from collections.abc import Callable

from bench.system import timer

from .chat_tokenizer import Tokens


class PrefixStore[T]:
    """Holds the most recent prefix. It is reused only for equal tokens, so no result depends on earlier calls."""

    def __init__(self) -> None:
        self._entry: tuple[Tokens, tuple[timer.Timer, ...], T] | None = None

    def get_or_encode(self, tokens: Tokens, encode_prefix: Callable[[Tokens], T]) -> T:
        """Return `encode_prefix(tokens)`, or its stored result if that was computed under the same running timers."""
        running_timers = timer.get_running_timers()
        if not self._entry or self._entry[:2] != (tokens, running_timers):
            self.clear()  # frees the device memory before the next prefix needs it
            self._entry = tokens, running_timers, encode_prefix(tokens)
        return self._entry[2]

    def clear(self) -> None:
        """Discard the stored prefix."""
        self._entry = None
