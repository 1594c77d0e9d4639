"""Stops a run whose first replies are nearly all unparseable, before more time or money is spent on it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from bench.contracts import REFUSAL_REASONS, Prediction
from bench.errors import BenchError

from .prompting.voting import Results
from .settings import InContextSettings

PROBE_SAMPLE_COUNT = 16
MAX_UNPARSEABLE_COUNT = 14
MAX_QUOTED_LENGTH = 80


class UnparseableRepliesError(BenchError):
    """Nearly all of a run's first replies were cut off, empty or unparseable."""


def check_first_replies(results: Results, sample_ids: Sequence[str], settings: InContextSettings) -> Results:
    """Yield `results`, or raise `UnparseableRepliesError` if nearly all for the first `sample_ids` are unparseable.

    The first samples are judged, not the first results to arrive, since empty replies arrive soonest. Their results
    are withheld until then, so that a stopped run stores none and is judged on the same samples if it is repeated.
    """
    probe_ids = set(sample_ids[:PROBE_SAMPLE_COUNT]) if len(sample_ids) >= PROBE_SAMPLE_COUNT else set()
    withheld: list[Prediction] = []
    with closing(results):
        for result in results:
            if result.id not in probe_ids:
                yield result
                continue
            probe_ids.remove(result.id)
            if isinstance(result, Prediction) and result.unparseable and result.finish_reason not in REFUSAL_REASONS:
                withheld.append(result)
            else:
                yield result
            if len(withheld) + len(probe_ids) <= MAX_UNPARSEABLE_COUNT:
                yield from withheld
                withheld.clear()
                probe_ids.clear()
            elif len(withheld) > MAX_UNPARSEABLE_COUNT:
                raise UnparseableRepliesError(_describe_problem(withheld, settings))
    yield from withheld


def _describe_problem(predictions: Sequence[Prediction], settings: InContextSettings) -> str:
    problem = Counter(map(_classify_problem, predictions)).most_common(1)[0][0]
    example = next(prediction for prediction in predictions if _classify_problem(prediction) == problem)
    if problem == "cut off" and settings.reasoning != "off":
        remedy = f"Raise `max_reasoning_tokens`, which is {settings.get_reasoning_token_limit()}."
    elif problem == "cut off":
        remedy = 'If the model reasons before it answers, set reasoning = "native". Otherwise raise `max_new_tokens`.'
    elif problem == "empty":
        remedy = 'Check `layout` and `prompts`, or set reasoning = "native" if the model reasons before it answers.'
    else:
        alternative = 'decoding = "constrained"' if settings.decoding == "free" else "`instructions`"
        quoted = (example.answer or "")[:MAX_QUOTED_LENGTH]
        remedy = f"Sample {example.id} was answered {quoted!r}. Set `answer_pattern` or {alternative}."
    return (
        f"stopped early: {len(predictions)} of the first {PROBE_SAMPLE_COUNT} replies have no answer, and most are"
        f" {problem}. {remedy} To score them as wrong instead, set stop_early = false."
    )


def _classify_problem(prediction: Prediction) -> str:
    if prediction.finish_reason == "length":
        return "cut off"
    return "unparseable" if (prediction.answer or "").strip() else "empty"
