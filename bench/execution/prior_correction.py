"""Fits the class prior correction for a model, and applies it to the model's predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.contracts import Aspect, Brief, Context, Example, Failure, Model, Prediction, Sample
from bench.errors import BenchError
from bench.execution.inference import iterate_predictions, predict_samples
from bench.scoring import class_prior
from bench.scoring.class_prior import Array, PriorCorrection
from bench.spans import create_aspect, get_position_key, normalize_term

FILE_NAME = "class_prior.json"


class PriorCorrectedModel(Model[Any]):
    """A fitted model whose predictions pass through a `PriorCorrection`."""

    def __init__(self, model: Model[Any], brief: Brief, correction: PriorCorrection) -> None:
        super().__init__(model.settings)
        self.model = model
        self.brief = brief
        self.correction = correction

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        raise TypeError("a PriorCorrectedModel wraps a model that is already fitted")

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction | Failure]:
        for result in iterate_predictions(self.model, samples, self.brief):
            yield self.correction.correct_prediction(result) if isinstance(result, Prediction) else result

    def facts(self) -> Mapping[str, Any]:
        return {**self.model.facts(), "prior_correction": self.correction.model_dump()}

    def save(self, directory: Path) -> None:
        self.model.save(directory)
        (directory / FILE_NAME).write_text(self.correction.model_dump_json(), encoding="utf-8")


def fit_correction(
    model: Model[Any], brief: Brief, dev: Sequence[Example], unlabelled: Sequence[Sample]
) -> PriorCorrection:
    """Return the correction for the fitted `model`, calibrated on `dev`, with the prior of the `unlabelled` samples.

    In extraction, `dev` has the aspect kind, and only the aspects that `model` extracts from it are used.
    Without such an aspect, or with an empty `dev`, calibration is skipped.
    """
    scale = 1.0
    bias = np.zeros(len(brief.labels))
    shrinkage = class_prior.DEFAULT_SHRINKAGE
    posts = [replace(example, aspect=None, aspect_span=None) for example in dev] if brief.kind == "mabsa" else dev
    examples = {example.id: example for example in dev}
    matches = (row for row in _predict_logits(model, brief, posts) if _is_gold_aspect(row.aspect, examples[row.id]))
    dev_rows = list({row.id: row for row in matches}.values())  # a repeated term counts once
    if dev_rows:
        targets = np.array([brief.labels.index(str(examples[row.id].label)) for row in dev_rows])
        scale, bias = class_prior.fit_calibration(np.array([row.logits for row in dev_rows]), targets)
        shrinkage = class_prior.SHRINKAGE_SAMPLE_COUNT / (len(dev_rows) if brief.kind == "mabsa" else len(dev))
    logits = [scale * row.logits + bias for row in _predict_logits(model, brief, unlabelled)]
    prior = class_prior.estimate_prior(np.array(logits or [np.zeros_like(bias)]), shrinkage)
    return PriorCorrection(
        scale=scale,
        bias=dict(zip(brief.labels, bias.tolist(), strict=True)),
        prior=dict(zip(brief.labels, prior.tolist(), strict=True)),
    )


def load_correction(weights_directory: Path) -> PriorCorrection | None:
    """Return the correction that `PriorCorrectedModel.save` wrote into `weights_directory`, or None if it has none."""
    file = weights_directory / FILE_NAME
    return PriorCorrection.model_validate_json(file.read_bytes()) if file.exists() else None


class _LogitRow(NamedTuple):
    id: str
    aspect: Aspect | None
    """The extracted aspect, or None in classification."""
    logits: Array


def _is_gold_aspect(aspect: Aspect | None, example: Example) -> bool:
    """Return whether the extracted `aspect` is the one that `example` labels. In classification it is None."""
    if aspect is None:
        return True
    if example.aspect_span:
        return get_position_key(aspect) == get_position_key(create_aspect(example.text, example.aspect_span, "", ""))
    return normalize_term(aspect.term) == normalize_term(example.aspect or "")


def _predict_logits(model: Model[Any], brief: Brief, samples: Sequence[Sample]) -> list[_LogitRow]:
    """Return the log-probabilities of each of the `samples` that gets probabilities, or of each extracted aspect."""
    predictions = predict_samples(model, samples, brief)
    answers: list[tuple[str, Aspect | None, Mapping[str, float] | None]] = []
    for sample_id, prediction in sorted(predictions.items()):  # the order of arrival must not affect the result
        if brief.kind == "mabsa":
            pairs = zip_longest(prediction.aspects, prediction.aspect_probabilities)
            answers += [(sample_id, aspect, probabilities) for aspect, probabilities in pairs]
        else:
            answers.append((sample_id, None, prediction.probabilities))
    rows = [
        _LogitRow(sample_id, aspect, class_prior.compute_logits(probabilities, brief.labels))
        for sample_id, aspect, probabilities in answers
        if probabilities
    ]
    if answers and not rows:
        field = "aspect_probabilities" if brief.kind == "mabsa" else "probabilities"
        raise BenchError(
            f'class_prior = "estimated" requires `Prediction.{field}`, and the model returned none.'
            ' Set class_prior = "uniform".'
        )
    return rows
