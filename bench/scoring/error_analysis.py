"""Confusion matrices, and the types of extraction errors."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from bench.contracts import Kind
from bench.scoring.outcomes import Outcome, Span

NO_ANSWER = "(no answer)"
SPAN_ERROR_TYPES = {
    "polarity": "the gold span with a different label",
    "boundary": "overlaps a gold span, with a different start or end",
    "missed": "a gold span that no prediction overlaps",
    "spurious": "a predicted span that matches no gold span, or a term that is not in the text",
}
_SPAN_MATCHERS: Mapping[str, Callable[[Any, Any], bool]] = {
    "polarity": lambda gold, predicted: gold[:2] == predicted[:2],
    "boundary": lambda gold, predicted: gold[0] < predicted[1] and predicted[0] < gold[1],
}


def classify_span_errors(*, gold: Sequence[Span], predicted: Sequence[Span]) -> Iterator[str]:
    """Yield the type of each error of one sample. A `predicted` span is paired with at most one `gold` span."""
    unmatched_gold = [span for span in gold if span not in predicted]
    unmatched_predicted = [span for span in predicted if span not in gold]
    for error_type, matches in _SPAN_MATCHERS.items():
        for gold_span in list(unmatched_gold):
            if match := next((s for s in unmatched_predicted if s[0] is not None and matches(gold_span, s)), None):
                unmatched_gold.remove(gold_span)
                unmatched_predicted.remove(match)
                yield error_type
    yield from ["missed"] * len(unmatched_gold) + ["spurious"] * len(unmatched_predicted)


def count_span_errors(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """Return the number of errors of each type in the extraction `outcomes`."""
    counts = Counter(error for o in outcomes for error in classify_span_errors(gold=o.gold, predicted=o.predicted))
    return {error_type: counts[error_type] for error_type in SPAN_ERROR_TYPES}


def build_confusion_matrix(kind: Kind, labels: Sequence[str], outcomes: Sequence[Outcome]) -> dict[str, dict[str, int]]:
    """Return the counts of `outcomes` by gold and predicted label. Extraction counts the exactly matched spans."""
    if kind == "mabsa":
        pairs = Counter((g[2], p[2]) for o in outcomes for g in o.gold for p in o.predicted if g[:2] == p[:2])
    else:
        pairs = Counter((outcome.gold, outcome.predicted or NO_ANSWER) for outcome in outcomes)
    columns = dict.fromkeys([*labels, *(predicted for _, predicted in pairs)])
    return {gold: {predicted: pairs[gold, predicted] for predicted in columns} for gold in labels}
