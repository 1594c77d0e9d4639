"""Drops the request fields that a server rejects, if the user did not ask for them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bench.errors import BenchError

from ..prompting.reply import Reply
from .http_errors import RequestRejectedError
from .providers import RequestFields
from .request_fields import RequestPlan
from .settings import ApiSettings

_TOKEN_LIMIT_REMEDY = "Change `token_limit_field`, or lower `max_new_tokens` or `max_reasoning_tokens`."
_LOGPROBS_REMEDY = "Set logprobs = false, and remove `calibrate`."
_REMEDIES = {
    "temperature": 'Set temperature = "default". If the model always reasons, also set reasoning = "native".',
    "response_format": 'Set decoding = "free".',
    "logprobs": _LOGPROBS_REMEDY,
    "top_logprobs": _LOGPROBS_REMEDY,
    "max_tokens": _TOKEN_LIMIT_REMEDY,
    "max_completion_tokens": _TOKEN_LIMIT_REMEDY,
}
_REASONING_REMEDY = 'Set reasoning = "chain-of-thought" or "off", or enable the model\'s reasoning in `options`.'


@dataclass
class FieldNegotiator:
    """Learns from the first requests which fields of `plan` the server accepts."""

    settings: ApiSettings
    plan: RequestPlan
    dropped_names: frozenset[str] = field(default_factory=frozenset)
    is_settled: bool = False
    """A request has succeeded, so a later rejection is caused by its messages."""

    def send_body(self, body: RequestFields, send: Callable[[RequestFields], Reply]) -> Reply:
        """Return the result of `send` for `body` without the rejected fields.

        The rejection of a field that the settings require raises `BenchError`.
        """
        is_settled = self.is_settled
        dropped_names = self.dropped_names
        while True:
            fields = {name: value for name, value in body.items() if name not in dropped_names}
            try:
                reply = send(fields)
            except RequestRejectedError as error:
                if is_settled or not (names := self._select_fields_to_drop(error, fields)):
                    raise
                dropped_names |= names
                continue
            self.dropped_names = dropped_names
            self.is_settled = self.is_settled or reply.finish_reason != "content_filter"
            return reply

    def _select_fields_to_drop(self, error: RequestRejectedError, fields: RequestFields) -> set[str]:
        """Return the droppable names of `fields` that `error` mentions, or all droppable ones if it mentions none."""
        groups = [[name for name in group if name in fields] for group in self.plan.alternative_names]
        rejected_names = error.response.find_fields(name for name in fields if name not in ("model", "messages"))
        candidates = rejected_names or list(fields)
        names = {name for name in candidates if name in self.plan.optional_names}
        for group in groups:
            mentioned_names = [name for name in group if name in candidates]
            names.update(mentioned_names[1:] if mentioned_names == group else mentioned_names)
        if names or not rejected_names:
            return names
        name = rejected_names[0]
        remedy = "Change `options`." if name in self.settings.options else _REMEDIES.get(name, _REASONING_REMEDY)
        raise BenchError(f"the server rejected the request field `{name}` ({error}). {remedy}")
