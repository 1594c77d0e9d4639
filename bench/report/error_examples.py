"""Formats wrong predictions for `bench show` and the HTML page."""

from dataclasses import dataclass
from typing import Any

from bench.contracts import Example
from bench.scoring.error_analysis import NO_ANSWER
from bench.scoring.outcomes import Outcome
from bench.spans import get_span_text


@dataclass(frozen=True)
class ErrorExample:
    text: str
    thumbnail: str | None
    """A data URL."""
    fields: dict[str, str]


@dataclass(frozen=True)
class ErrorExamples:
    """A sample of the wrong predictions of one row, for the HTML page."""

    heading: str
    errors: list[ErrorExample]
    is_expanded: bool = False


def format_outcome(outcome: Outcome, example: Example | None) -> dict[str, str]:
    """Return the id, aspect and both answers of `outcome` by column title. `example` is its sample, if available."""
    text = example.text if example else None
    return {
        "Id": outcome.id,
        "Aspect": (example and example.aspect) or "",
        "Gold": format_answer(outcome.gold, text),
        "Predicted": format_answer(outcome.predicted, text),
    }


def format_answer(answer: Any, text: str | None) -> str:
    """Return a label or a tuple of spans as one line. Spans show their words if the sample's `text` is given."""
    if not isinstance(answer, tuple):
        return str(answer or NO_ANSWER)
    return "; ".join(f"{_format_span(start, end, text)}: {label}" for start, end, label in answer) or "(none)"


def truncate_text(text: str, max_length: int) -> str:
    """Return the first `max_length` characters of `text`, with an ellipsis if it is longer."""
    return text[:max_length] + "…" * (len(text) > max_length)


def _format_span(start: int | None, end: int | None, text: str | None) -> str:
    if start is None or end is None:
        return "(not in the text)"
    if text:
        return get_span_text(text, start, end)
    return f"characters {~start}–{~end}" if start < 0 else f"{start}–{end}"
