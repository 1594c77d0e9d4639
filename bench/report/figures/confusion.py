"""The data of a figure of one run's confusion matrix."""

from collections.abc import Sequence

from bench.report.figures.data import ConfusionData
from bench.scoring.error_analysis import build_confusion_matrix, count_span_errors
from bench.scoring.outcomes import Outcome
from bench.storage.records import Record


def build_confusion_data(record: Record, outcomes: Sequence[Outcome]) -> ConfusionData:
    """Return the confusion matrix of `outcomes`, which are those of `record`."""
    matrix = build_confusion_matrix(record.kind, record.labels, outcomes)
    notes = ["Shades and percentages are shares of each row."]
    if record.kind == "mabsa":
        errors = count_span_errors(outcomes)
        notes.append(
            f"Only aspects whose span was predicted exactly are counted. Other errors: {errors['boundary']:,} boundary,"
            f" {errors['missed']:,} missed, {errors['spurious']:,} spurious."
        )
    if record.test_images != "original":
        notes.append(f"The test images were {record.test_images}.")
    subset = ", dev" * (record.on == "dev") + f", a sample of {record.samples}" * bool(record.limit)
    return ConfusionData(
        title=f"{record.model} on {record.task}{subset}, {'fold' if record.folds else 'seed'} {record.seed}",
        gold_labels=tuple(matrix),
        predicted_labels=tuple(next(iter(matrix.values()))),
        counts=tuple(tuple(counts.values()) for counts in matrix.values()),
        notes=tuple(notes),
    )
