"""Saves replies in the output directory, and keeps all replies of a row to one served model."""

import threading
from dataclasses import MISSING, asdict, fields

from bench.contracts import Context
from bench.errors import BenchError
from bench.system.hashing import hash_values

from ..jsonl_cache import JsonlCache
from ..prompting.reasoning_tags import split_reasoning
from ..prompting.reply import Reply
from .prompt_truncation import is_possibly_truncated
from .request_encoder import EncodedRequest
from .settings import ApiSettings

# A reply may count this many tokens beyond its text, such as an end token or an empty reasoning block.
MAX_FRAMING_TOKEN_COUNT = 16
_RELEASED_FIELD_NAMES = ("model", "cached_tokens")


class SavedReplies:
    """The replies of the server and model of `settings`. Its methods are thread-safe."""

    def __init__(self, settings: ApiSettings, context: Context) -> None:
        directory = context.output_directory if context.allow_cache else None
        endpoint_hash = hash_values(settings.base_url, settings.model)[:12]
        self.settings = settings
        self.allows_reuse = context.allow_cache
        self._replies = JsonlCache(directory / f"answers-{endpoint_hash}.jsonl" if directory else None)
        self._served_models = JsonlCache(directory / f"served-models-{endpoint_hash}.jsonl" if directory else None)
        self._row_key = hash_values(settings.dump_portable(), asdict(context.brief))
        self._lock = threading.Lock()

    def find_reply(self, request: EncodedRequest) -> Reply | None:
        """Return the saved reply to `request`, if there is one from the row's served model."""
        if not self.allows_reuse:
            return None
        self._replies.load_new_entries()
        entries = self._replies.entries
        reply = Reply(**entries[request.key]) if request.key in entries else self._find_released_reply(request)
        return reply if reply and self._pin_served_model(reply) == reply.model else None

    def save_reply(self, request: EncodedRequest, reply: Reply) -> None:
        """Save `reply` for `request`. Raise `BenchError` if it is not from the row's served model."""
        if (pinned_model := self._pin_served_model(reply)) != reply.model:
            raise BenchError(
                f"the server now answers as {reply.model!r}, but this row's earlier replies are from {pinned_model!r}."
                " Restore that model, or start a new row with another `model`. For a router, set"
                " allow_model_change = true."
            )
        defaults = {field.name: field.default for field in fields(Reply) if field.name not in _RELEASED_FIELD_NAMES}
        values = {name: value for name, value in vars(reply).items() if value != defaults.get(name, MISSING)}
        self._replies.add_entry(request.key, values)

    def _find_released_reply(self, request: EncodedRequest) -> Reply | None:
        """Return the reply that version 1 saved for `request`, unless it shows reasoning or truncation.

        Version 1 neither disabled reasoning nor checked the prompt's length.
        """
        if not (values := self._replies.entries.get(request.released_key or "")):
            return None
        reply = Reply(**values)
        has_hidden_tokens = (reply.output_tokens or 0) > len(
            reply.text.encode(errors="replace")
        ) + MAX_FRAMING_TOKEN_COUNT
        if has_hidden_tokens or split_reasoning(reply.text).reasoning:
            return None
        if self.settings.get_provider().truncates_prompts and is_possibly_truncated(request.conversation, reply):
            return None
        return reply

    def _pin_served_model(self, reply: Reply) -> str | None:
        """Return the model that `reply` must name. The first reply of a row that names a model determines it."""
        if reply.model is None or self.settings.allow_model_change:
            return reply.model
        with self._lock:
            if self._row_key not in self._served_models.entries:
                self._served_models.load_new_entries()
            if self._row_key not in self._served_models.entries:
                self._served_models.add_entry(self._row_key, reply.model)
            return str(self._served_models.entries[self._row_key])
