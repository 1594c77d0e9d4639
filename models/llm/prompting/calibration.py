"""Estimates, on training examples, the bias that cancels a model's preference for some label words."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

lazy import numpy as np
lazy from scipy.special import softmax

from bench.contracts import Example

from .clauses import ClauseTemplate
from .conversation import PromptBuilder, Request
from .demonstrations import shuffle_examples

CALIBRATION_SAMPLE_COUNT = 96
MIN_CALIBRATION_SAMPLE_COUNT = 12
ITERATION_COUNT = 100
MIN_MEAN_PROBABILITY = 1e-9
# Extraction takes the argmax label, so its logits are scaled by this until mean probabilities approximate counts.
EXTRACTION_LOGIT_SCALE = 5.0


@dataclass(frozen=True)
class LabelProbe:
    """A prompt and a partial extraction answer, after which the word of `gold_label` is the correct continuation."""

    request: Request
    answer_prefix: str
    gold_label: str


def select_calibration_examples(
    examples: Sequence[Example], demonstration_count: int, seed: int, *, balanced: bool
) -> list[Example]:
    """Return up to `CALIBRATION_SAMPLE_COUNT` of `examples`, drawn with `seed`, and label-balanced if `balanced`.

    The first `demonstration_count` examples are the fixed demonstrations. They are excluded, unless too few remain.
    """
    pool = examples[demonstration_count:]
    if len(pool) < MIN_CALIBRATION_SAMPLE_COUNT:
        pool = examples
    return shuffle_examples(pool, seed, balanced=balanced)[:CALIBRATION_SAMPLE_COUNT]


def compute_label_bias(scores: Sequence[Sequence[float]], label_counts: Sequence[int]) -> list[float]:
    """Return the bias to add to each label's score, so that its mean probability is its share of `label_counts`.

    `scores` holds log-likelihoods, with shape [samples, labels]. A count of 0 is treated as 1.
    """
    score_matrix = np.asarray(scores, dtype=np.float64)
    target_frequencies = np.maximum(label_counts, 1) / sum(label_counts)
    bias = np.zeros(len(label_counts))
    for _ in range(ITERATION_COUNT):
        mean_probabilities = softmax(score_matrix + bias, axis=1).mean(axis=0)
        bias += np.log(target_frequencies / np.maximum(mean_probabilities, MIN_MEAN_PROBABILITY))
    return [float(value) for value in bias]


def build_label_probes(requests: Sequence[Request], builder: PromptBuilder, seed: int) -> list[LabelProbe]:
    """Return a probe for one gold aspect, drawn with `seed`, of each of `requests` whose sample has aspects."""
    clause = ClauseTemplate.from_template(builder.settings.prompts.clause)
    rng = random.Random(seed)
    probes = []
    for request in requests:
        example = request.sample
        if not (isinstance(example, Example) and example.aspects):
            continue
        index = rng.randrange(len(example.aspects))
        aspect = example.aspects[index]
        answer_prefix = builder.answer_prefix
        if index:
            answer_prefix += builder.format_answer(replace(example, aspects=example.aspects[:index])) + " "
        probes.append(LabelProbe(request, answer_prefix + clause.head + aspect.term + clause.middle, aspect.label))
    return probes


def compute_label_token_bias(logits: Sequence[Sequence[float]], label_counts: Sequence[int]) -> list[float]:
    """Return the bias for each label's first token, so that argmax labels have about the shares of `label_counts`.

    `logits` has shape [probes, labels].
    """
    scaled_bias = compute_label_bias(
        [[EXTRACTION_LOGIT_SCALE * logit for logit in row] for row in logits], label_counts
    )
    # With a negative bias, another tokenisation of the same word would outscore the biased token.
    return [(value - min(scaled_bias)) / EXTRACTION_LOGIT_SCALE for value in scaled_bias]
