"""The estimators of the class prior step."""

import numpy as np
import pytest
from scipy.special import log_softmax

from bench.scoring.class_prior import estimate_prior, fit_calibration


def sample_logits(shares, count):
    """Return exact class-balanced log-posteriors of `count` Gaussian samples, and their labels."""
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), count, p=shares)
    features = 1.5 * np.eye(len(shares))[labels] + rng.normal(size=(count, len(shares)))
    return log_softmax(1.5 * features, axis=1), labels


@pytest.mark.parametrize("shares", [(0.7, 0.2, 0.1), (0.1, 0.3, 0.6), (0.5, 0.5)])
def test_estimate_prior_recovers_label_shares(shares):
    assert estimate_prior(sample_logits(shares, 5000)[0], shrinkage=0) == pytest.approx(shares, abs=0.02)


def test_estimate_prior_keeps_every_label_possible():
    assert estimate_prior(np.tile([0.0, -30.0], (50, 1)), shrinkage=0.25) == pytest.approx([0.9, 0.1])


def test_fit_calibration_inverts_an_affine_distortion_on_imbalanced_dev():
    logits, labels = sample_logits((0.7, 0.2, 0.1), 5000)
    scale, bias = fit_calibration(2 * logits + [2, 0, -2], labels)
    assert [scale, *bias] == pytest.approx([0.5, -1, 0, 1], abs=0.1)


def test_fit_calibration_leaves_absent_label_unbiased():
    logits, labels = sample_logits((0.5, 0.0, 0.5), 200)
    assert fit_calibration(logits, labels)[1][1] == 0
