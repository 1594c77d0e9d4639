"""Converts label probabilities to predictions."""

from collections.abc import Iterable

from bench.contracts import Prediction


def build_label_prediction(sample_id: str, labels: Iterable[str], probabilities: Iterable[float]) -> Prediction:
    """Return the prediction for `sample_id` with the most probable of `labels`. A tie goes to the first."""
    by_label = dict(zip(labels, probabilities, strict=True))
    return Prediction(sample_id, max(by_label, key=by_label.__getitem__), probabilities=by_label)
