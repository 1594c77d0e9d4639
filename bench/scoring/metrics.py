"""The metrics, in percent. Every gold sample is in the denominator, whatever was predicted for it.

Each sample contributes a few counts, and a metric is a ratio of their totals. The ratios accept numbers or NumPy
arrays, so the bootstrap uses the same code. To add a metric, compute it in `compute_scores`, and list it in `METRICS`
and `METRIC_TITLES`. If its denominator is not the gold count, give that in `count_trials`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from bench.contracts import Example, Kind, Prediction
from bench.scoring.outcomes import Outcome, Span, build_outcomes

CLASSIFICATION_METRICS = ("accuracy", "weighted_f1", "macro_f1")
METRICS: Mapping[Kind, tuple[str, ...]] = {
    "coarse": CLASSIFICATION_METRICS,
    "aspect": CLASSIFICATION_METRICS,
    "mabsa": ("micro_f1", "precision", "recall", "span_f1", "string_f1"),
}
"""Each kind's metrics. The first is the primary metric, which ranks the leaderboard and selects models on dev."""
LABEL_METRICS = ("precision", "recall", "f1")
"""The metrics of a single label, which are added for a task's `positive_label`."""
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "span_f1": "Span F1",
    "string_f1": "String F1",
}

type CountName = Literal["gold", "predicted", "true_positives", "span_matches", "string_matches"]
type CountKey = tuple[CountName, str]
"""The name of a count, and its label. The label is "" for the two counts of matches."""
type AnswerPair = tuple[Any, Any, int | None]
"""The `gold`, `predicted` and `string_hits` of an outcome, which determine its counts."""


def get_primary_metric(kind: Kind) -> str:
    """Return the name of the metric that ranks and selects models on tasks of `kind`."""
    return METRICS[kind][0]


def score_predictions(kind: Kind, *, gold: Sequence[Example], predicted: Mapping[str, Prediction]) -> dict[str, float]:
    """Return the metrics of `kind` for `predicted`, which is keyed by id and has located aspects, against `gold`."""
    return compute_scores(kind, sum_counts(build_outcomes(kind, gold=gold, predicted=predicted)))


def get_answer_pair(outcome: Outcome) -> AnswerPair:
    """Return the fields of `outcome` that determine its counts. Many outcomes share them."""
    return outcome.gold, outcome.predicted, outcome.string_hits


def count_answer_pair(pair: AnswerPair) -> Counter[CountKey]:
    """Return the counts of one sample. A label of None is wrong, and a term without positions is a false positive."""
    gold, predicted, string_hits = pair
    counts: Counter[CountKey] = Counter()
    if not isinstance(gold, tuple):
        counts["gold", gold] = 1
        if predicted is not None:
            counts["predicted", predicted] = 1
        if predicted == gold:
            counts["true_positives", gold] = 1
        return counts
    gold_spans: set[Span] = set(gold)
    located_spans = {span for span in predicted if span[0] is not None}
    predicted_spans: list[Span] = [*located_spans, *(span for span in predicted if span[0] is None)]
    counts.update(("gold", label) for _, _, label in gold_spans)
    counts.update(("predicted", label) for _, _, label in predicted_spans)
    counts.update(("true_positives", label) for _, _, label in gold_spans.intersection(predicted_spans))
    counts["span_matches", ""] = (Counter(s[:2] for s in gold_spans) & Counter(s[:2] for s in predicted_spans)).total()
    counts["string_matches", ""] = string_hits or 0
    return counts


def sum_counts(outcomes: Iterable[Outcome]) -> Counter[CountKey]:
    """Return the total counts of `outcomes`."""
    totals: Counter[CountKey] = Counter()
    for pair, frequency in Counter(map(get_answer_pair, outcomes)).items():
        totals.update({key: frequency * count for key, count in count_answer_pair(pair).items()})
    return totals


def count_labels(outcomes: Iterable[Outcome]) -> dict[str, tuple[int, int]]:
    """Return each label's gold count and predicted count in `outcomes`. For extraction they count aspects."""
    counts = sum_counts(outcomes)
    labels = sorted({label for name, label in counts if name in ("gold", "predicted")})
    return {label: (counts["gold", label], counts["predicted", label]) for label in labels}


def compute_label_scores(counts: Mapping[CountKey, Any], label: str) -> dict[str, Any]:
    """Return the `LABEL_METRICS` of `label` from `counts`, with its gold count as "support" and its "predicted"."""
    gold_count = counts.get(("gold", label), 0)
    predicted_count = counts.get(("predicted", label), 0)
    rates = _compute_rates(counts.get(("true_positives", label), 0), predicted_count, gold_count)
    return rates | {"support": gold_count, "predicted": predicted_count}


def compute_scores(kind: Kind, counts: Mapping[CountKey, Any], positive_label: str | None = None) -> dict[str, Any]:
    """Return the metrics of `kind` from `counts`, with the `LABEL_METRICS` of `positive_label` if that is set.

    As in scikit-learn, macro F1 averages over the labels that occur as gold or as a prediction.
    """
    gold_count = _sum_over_labels(counts, "gold")
    predicted_count = _sum_over_labels(counts, "predicted")
    true_positives = _sum_over_labels(counts, "true_positives")
    if kind == "mabsa":
        rates = _compute_rates(true_positives, predicted_count, gold_count)
        return {
            "micro_f1": rates["f1"],
            "precision": rates["precision"],
            "recall": rates["recall"],
            "span_f1": _compute_rates(_sum_over_labels(counts, "span_matches"), predicted_count, gold_count)["f1"],
            "string_f1": _compute_rates(_sum_over_labels(counts, "string_matches"), predicted_count, gold_count)["f1"],
        }
    classes = [compute_label_scores(counts, label) for label in sorted({label for _, label in counts})]
    scores = {
        "accuracy": _divide_or_zero(100 * true_positives, gold_count),
        "weighted_f1": _divide_or_zero(sum(c["f1"] * c["support"] for c in classes), gold_count),
        "macro_f1": _divide_or_zero(
            sum(c["f1"] for c in classes), sum(c["support"] + c["predicted"] > 0 for c in classes)
        ),
    }
    if positive_label:
        positive_scores = compute_label_scores(counts, positive_label)
        scores |= {name: positive_scores[name] for name in LABEL_METRICS}
    return scores


def count_trials(kind: Kind, counts: Mapping[CountKey, Any], positive_label: str | None = None) -> Mapping[str, Any]:
    """Return, for each metric of `compute_scores`, the size of a binomial sample that is about as precise.

    That is the metric's denominator, and the gold count by default. The variance of macro F1, a mean over k labels
    with n_i trials each, is that of k² / Σ(1 / n_i) trials.
    """
    gold_count = _sum_over_labels(counts, "gold")
    trial_counts: dict[str, Any] = defaultdict(lambda: gold_count)
    if kind == "mabsa":
        predicted_count = _sum_over_labels(counts, "predicted")
        trial_counts["precision"] = predicted_count
        return trial_counts | dict.fromkeys(("micro_f1", "span_f1", "string_f1"), (gold_count + predicted_count) / 2)

    def count_label_trials(label: str) -> dict[str, Any]:
        support, predicted = counts.get(("gold", label), 0), counts.get(("predicted", label), 0)
        return {"precision": predicted, "recall": support, "f1": (support + predicted) / 2}

    classes = [count_label_trials(label) for label in sorted({label for _, label in counts})]
    trial_counts["macro_f1"] = _divide_or_zero(
        sum(c["recall"] > 0 for c in classes) ** 2, sum(_divide_or_zero(c["recall"] > 0, c["f1"]) for c in classes)
    )
    return trial_counts | (count_label_trials(positive_label) if positive_label else {})


def _sum_over_labels(counts: Mapping[CountKey, Any], name: CountName) -> Any:
    return sum(count for (count_name, _), count in counts.items() if count_name == name)


def _compute_rates(true_positives: Any, predicted_count: Any, gold_count: Any) -> dict[str, Any]:
    return {
        "precision": _divide_or_zero(100 * true_positives, predicted_count),
        "recall": _divide_or_zero(100 * true_positives, gold_count),
        "f1": _divide_or_zero(200 * true_positives, predicted_count + gold_count),
    }


def _divide_or_zero(numerator: Any, denominator: Any) -> Any:
    """Return the ratio. `numerator` is 0 wherever `denominator` is, and so is the result."""
    return numerator / (denominator + (denominator == 0))
