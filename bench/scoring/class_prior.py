"""Corrects a classifier's probabilities for the label distribution of unlabelled training samples.

Few-shot splits are balanced and test splits are not. The probabilities are first calibrated on dev, as if all labels
were equally frequent. The label distribution is then estimated by EM (Saerens, Latinne and Decaestecker, 2002).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
lazy from scipy.optimize import minimize
lazy from scipy.special import log_softmax, softmax

from bench.contracts import Prediction
from bench.errors import BenchError

type Array = NDArray[np.float64]

EM_STEP_COUNT = 200
# EM amplifies calibration error, so each step mixes in the uniform distribution. Its weight is this count divided by
# the number of dev samples that calibrate, or DEFAULT_SHRINKAGE without calibration.
SHRINKAGE_SAMPLE_COUNT = 10
DEFAULT_SHRINKAGE = 0.1
# Standard deviations of the Gaussian penalties that keep the calibration finite on a separable dev split.
LOG_SCALE_DEVIATION = 1.0
BIAS_DEVIATION = 3.0
# Probabilities are clipped to this before their logarithm is taken.
MIN_PROBABILITY = 1e-12


class PriorCorrection(BaseModel):
    """Corrected logits are `scale * log(probabilities) + bias + log(prior)`. The mappings are keyed by label."""

    scale: float
    bias: dict[str, float]
    prior: dict[str, float]

    def correct_prediction(self, prediction: Prediction) -> Prediction:
        """Return `prediction` with corrected probabilities and labels, or unchanged if it has no probabilities."""
        if prediction.aspect_probabilities:
            corrected = [*map(self._correct_probabilities, prediction.aspect_probabilities)]
            aspects = tuple(
                replace(aspect, label=label) for aspect, (label, _) in zip(prediction.aspects, corrected, strict=True)
            )
            return replace(prediction, aspects=aspects, aspect_probabilities=[row for _, row in corrected])
        if not prediction.probabilities:
            return prediction
        label, probabilities = self._correct_probabilities(prediction.probabilities)
        return replace(prediction, label=label, probabilities=probabilities)

    def _correct_probabilities(self, probabilities: Mapping[str, float]) -> tuple[str, dict[str, float]]:
        """Return the most probable label after the correction, and the corrected `probabilities`."""
        labels = list(self.prior)
        logits = self.scale * compute_logits(probabilities, labels)
        logits += np.array([self.bias[label] for label in labels]) + np.log(list(self.prior.values()))
        return labels[logits.argmax()], dict(zip(labels, softmax(logits).tolist(), strict=True))


def fit_calibration(logits: Array, targets: NDArray[np.int_]) -> tuple[float, Array]:
    """Return the scale and per-label bias that minimise class-balanced cross-entropy on [samples, labels] `logits`.

    A label that is absent from `targets` keeps a bias of zero: dev has no evidence for it.
    """
    present, targets, counts = np.unique(targets, return_inverse=True, return_counts=True)
    weights = len(targets) / len(present) / counts[targets]

    def compute_loss(parameters: Array) -> float:
        log_scale, bias = parameters[0], parameters[1:]
        log_probabilities = log_softmax(np.exp(log_scale) * logits[:, present] + bias, axis=1)
        penalty = (log_scale / LOG_SCALE_DEVIATION) ** 2 + np.square(bias / BIAS_DEVIATION).sum()
        return float(penalty / 2 - weights @ log_probabilities[np.arange(len(targets)), targets])

    parameters = minimize(compute_loss, np.zeros(1 + len(present))).x
    bias = np.zeros(logits.shape[1])
    bias[present] = parameters[1:]
    return float(np.exp(parameters[0])), bias


def estimate_prior(logits: Array, shrinkage: float = DEFAULT_SHRINKAGE) -> Array:
    """Return each label's share of the samples, from a class-balanced classifier's [samples, labels] `logits`."""
    prior = uniform = np.full(logits.shape[1], 1 / logits.shape[1])
    for _ in range(EM_STEP_COUNT):
        prior = (softmax(logits + np.log(prior), axis=1).mean(0) + shrinkage * uniform) / (1 + shrinkage)
    return prior


def compute_logits(probabilities: Mapping[str, float], labels: Sequence[str]) -> Array:
    """Return the clipped logarithms of `probabilities`, in the order of `labels`."""
    values = np.array([probabilities.get(label, 0.0) for label in labels])
    if not np.isfinite(values).all():
        raise BenchError(f"the class prior requires finite probabilities, and the model returned {probabilities}")
    logits: Array = np.log(np.maximum(values, MIN_PROBABILITY))
    return logits
