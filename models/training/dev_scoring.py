"""The dev score that selects a network's weights during training."""

from collections.abc import Callable, Iterable, Sequence

from bench.contracts import Example, Kind, Prediction
from bench.scoring.metrics import get_primary_metric, score_predictions


def create_dev_scorer(
    kind: Kind, dev: Sequence[Example], predict_dev: Callable[[], Iterable[Prediction]]
) -> Callable[[], float]:
    """Return a function that calls `predict_dev` and returns the primary metric of `kind` on `dev`."""

    def score_dev() -> float:
        predicted = {prediction.id: prediction for prediction in predict_dev()}
        return score_predictions(kind, gold=dev, predicted=predicted)[get_primary_metric(kind)]

    return score_dev
