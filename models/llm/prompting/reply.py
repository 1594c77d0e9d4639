"""A model's raw output, and its conversion to a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.contracts import Prediction

from .parsing import ParsedAnswer

type TokenLogprobs = tuple[str, Mapping[str, float]]
"""A generated token, and the log-probabilities of the most likely tokens at its position."""


@dataclass(frozen=True)
class Reply:
    """A model's raw output. The field names are keys of the saved API answers."""

    text: str
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    model: str | None = None
    """The model id that the server reports."""
    cached_tokens: int = 0
    """The number of input tokens that the server reports as read from its prompt cache."""
    reasoning: str | None = None
    """The reasoning that preceded `text`, if the model separates the two."""
    reasoning_tokens: int | None = None
    """The part of `output_tokens` that was reasoning."""
    token_logprobs: Sequence[TokenLogprobs] = ()
    """The last generated tokens, if the server returned log-probabilities."""
    unanswered_count: int = 0
    """The number of earlier attempts that may have been billed without a reply, such as timeouts."""


def create_prediction(sample_id: str, parsed: ParsedAnswer | None, reply: Reply) -> Prediction:
    """Return the prediction for `sample_id` from `reply`. If `parsed` is None, it is marked as unparseable."""
    return Prediction(
        sample_id,
        parsed.label if parsed else None,
        parsed.aspects if parsed else (),
        answer=reply.text,
        finish_reason=reply.finish_reason,
        unparseable=parsed is None,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        reasoning=reply.reasoning,
        reasoning_tokens=reply.reasoning_tokens,
    )
