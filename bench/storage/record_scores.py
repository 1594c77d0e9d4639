"""Fills the score fields of a run record."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bench.contracts import REFUSAL_REASONS, Dataset, Example, Prediction
from bench.data.duplicates import find_duplicate_ids, find_text_duplicate_ids
from bench.scoring import metrics
from bench.scoring.outcomes import Outcome, build_outcomes, group_by_part
from bench.spans import get_position_key
from bench.storage.records import Record


def score_record(
    record: Record,
    dataset: Dataset,
    *,
    gold: Sequence[Example],
    predicted: Mapping[str, Prediction],
    trained_on_dev: bool = False,
    selected_on_dev: bool = False,
) -> list[Outcome]:
    """Set the scores of `record` for `predicted` against `gold`, and return the outcomes that they come from.

    Test samples that also occur in the train split of `dataset` are marked as seen, as are those in dev if
    `trained_on_dev` or `selected_on_dev`. If `record.images` says that the model reads none, images are ignored.
    """
    ids = {example.id for example in gold}
    # Unlike `gold`, the dataset keeps the paths of unreadable images, as its train and dev splits do.
    test = [example for example in dataset.test if example.id in ids] if record.on == "test" else []
    train = () if record.labelled_sample_count == 0 else dataset.training.train
    training = [*train, *(dataset.training.dev if trained_on_dev or selected_on_dev else ())]
    find_seen_ids = find_text_duplicate_ids if record.images in ("unused", "none") else find_duplicate_ids
    seen_ids = find_seen_ids(test, training)
    outcomes = build_outcomes(record.kind, gold=gold, predicted=predicted, seen_ids=seen_ids)
    update_scores(record, outcomes, dataset.positive_label)
    record.posts = sum(not outcome.post for outcome in outcomes)
    record.seen = sum(bool(outcome.seen) for outcome in outcomes)
    return outcomes


def update_scores(record: Record, outcomes: Sequence[Outcome], positive_label: str | None) -> Record:
    """Set the metrics of `record` from `outcomes` and `positive_label`, and return `record`."""

    def compute_scores(subset: Iterable[Outcome]) -> dict[str, float]:
        return metrics.compute_scores(record.kind, metrics.sum_counts(subset), positive_label)

    record.metrics = compute_scores(outcomes)
    record.positive_label = positive_label
    record.label_counts = metrics.count_labels(outcomes)
    record.parts = {
        part: compute_scores(outcomes[index] for index in indices) for part, indices in group_by_part(outcomes).items()
    }
    return record


def count_predictions(*, gold: Sequence[Example], predicted: Mapping[str, Prediction]) -> dict[str, int]:
    """Return the non-zero `Record.counts` of `predicted` on `gold`, such as unparseable answers and tokens."""
    counts: Counter[str] = Counter()
    for example in gold:
        prediction = predicted[example.id]
        counts["unparseable"] += prediction.unparseable
        counts["posts_cut"] += prediction.post_cut
        if prediction.answer is not None:
            counts["generated"] += 1
            counts["empty"] += not prediction.answer.strip()
            counts["cut_off"] += prediction.finish_reason == "length"
            counts["refused"] += prediction.finish_reason in REFUSAL_REASONS
        counts["reasoning_tokens"] += prediction.reasoning_tokens or 0
        counts["input_tokens"] += prediction.input_tokens or 0
        counts["output_tokens"] += prediction.output_tokens or 0
        if example.aspects or prediction.aspects:
            gold_spans = {(get_position_key(a), a.label) for a in example.aspects}
            located_spans = {(get_position_key(a), a.label) for a in prediction.aspects if a.start is not None}
            unmatched_count = sum(aspect.start is None for aspect in prediction.aspects)
            counts["gold_aspects"] += len(gold_spans)
            counts["correct_aspects"] += len(gold_spans & located_spans)
            counts["predicted_aspects"] += len(located_spans) + unmatched_count
            counts["unmatched_terms"] += unmatched_count
    return dict(sorted((+counts).items()))


def has_current_scores(record: Record, positive_label: str | None) -> bool:
    """Return whether `record` has label counts and every metric of its kind, computed for `positive_label`."""
    has_metrics = record.metrics.keys() >= set(metrics.METRICS[record.kind])
    return has_metrics and bool(record.label_counts) and record.positive_label == positive_label
