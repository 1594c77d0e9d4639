"""Scores runs on resampled posts. Runs on the same posts get the same resamples, so their differences are paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.contracts import Kind
from bench.scoring import metrics
from bench.scoring.outcomes import Outcome, group_by_part
from bench.system.hashing import hash_values

RESAMPLE_COUNT = 2000
# Resampling weights are generated in blocks of about this many elements, to bound memory.
BLOCK_SIZE = 2**21
# Only this many of the largest parts are resampled: time and memory grow with the product of posts and parts.
MAX_RESAMPLED_PARTS = 50
WHOLE_SPLIT = ""
"""The name of the whole split in `Draws.part_indices`."""


@dataclass(frozen=True, eq=False)
class Draws:
    """One run's scores on each resample, and the sample size behind each score."""

    metric_names: list[str]
    part_indices: dict[str, int]
    """The index of each part in the arrays. The whole split is first, and larger parts precede smaller ones."""
    scores: NDArray[Any]
    """[resampled parts, metrics, resamples]. A part scores NaN on a resample without any of its posts."""
    trial_counts: NDArray[Any]
    """[parts, metrics]. See `metrics.count_trials`."""

    def has_metric(self, metric: str, part: str = WHOLE_SPLIT) -> bool:
        """Return whether the run was scored with `metric` on `part`."""
        return metric in self.metric_names and part in self.part_indices

    def get_scores(self, metric: str, part: str = WHOLE_SPLIT) -> NDArray[Any]:
        """Return `metric` on `part` for each resample. All values are NaN if `part` was not resampled."""
        if (part_index := self.part_indices[part]) >= len(self.scores):
            return np.full(RESAMPLE_COUNT, np.nan)
        return np.asarray(self.scores[part_index, self.metric_names.index(metric)])

    def get_trial_count(self, metric: str, part: str = WHOLE_SPLIT) -> float:
        """Return the number of independent trials behind `metric` on `part`."""
        return float(self.trial_counts[self.part_indices[part], self.metric_names.index(metric)])


class PostCounts:
    """The counts that each post contributes to one run's metrics, for the whole split and for each part."""

    def __init__(self, kind: Kind, outcomes: Sequence[Outcome], positive_label: str | None = None) -> None:
        self.kind = kind
        self.positive_label = positive_label
        self.has_string_matches = outcomes[0].string_hits is not None

        post_ids = [outcome.post or outcome.id for outcome in outcomes]
        post_indices = {post_id: index for index, post_id in enumerate(dict.fromkeys(post_ids))}
        self.posts_hash = hash_values(list(post_indices))
        sample_posts = np.array([post_indices[post_id] for post_id in post_ids])

        pair_indices: dict[metrics.AnswerPair, int] = {}
        sample_pairs = [pair_indices.setdefault(metrics.get_answer_pair(o), len(pair_indices)) for o in outcomes]
        pair_counts = [metrics.count_answer_pair(pair) for pair in pair_indices]
        self.keys = sorted({key for counts in pair_counts for key in counts})
        # [samples, keys + 1]. The last column counts the samples.
        sample_counts = np.array([[c[key] for key in self.keys] + [1] for c in pair_counts], np.float32)[sample_pairs]

        parts = sorted(group_by_part(outcomes).items(), key=lambda item: -len(item[1]))
        subsets = {WHOLE_SPLIT: np.arange(len(outcomes))} | {part: np.array(indices) for part, indices in parts}
        self.part_indices = {part: index for index, part in enumerate(subsets)}
        self.part_totals = np.array([sample_counts[indices].sum(0) for indices in subsets.values()], float)
        self.part_post_counts = np.array([len(set(sample_posts[indices].tolist())) for indices in subsets.values()])

        resampled_subsets = list(subsets.values())[: 1 + MAX_RESAMPLED_PARTS]
        self.matrix = np.zeros((len(post_indices), len(resampled_subsets), len(self.keys) + 1), np.float32)
        for part_index, indices in enumerate(resampled_subsets):
            np.add.at(self.matrix[:, part_index], sample_posts[indices], sample_counts[indices])

    def score_resamples(self, totals: NDArray[Any]) -> Draws:
        """Return the draws for `totals`, of shape [resamples, resampled parts, keys + 1]."""
        *counts, sample_counts = totals.astype(float).T
        scores = metrics.compute_scores(self.kind, dict(zip(self.keys, counts, strict=True)), self.positive_label)
        names = [name for name in scores if name != "string_f1" or self.has_string_matches]
        part_counts = dict(zip(self.keys, self.part_totals.T[:-1], strict=True))
        trial_counts = metrics.count_trials(self.kind, part_counts, self.positive_label)
        return Draws(
            names,
            self.part_indices,
            np.stack([np.where(sample_counts > 0, scores[name], np.nan) for name in names], 1, dtype=np.float32),
            # The aspects of one post are not independent, so there are at most as many trials as posts.
            np.stack([np.minimum(trial_counts[name], self.part_post_counts) for name in names], 1),
        )


def resample_scores(runs: Sequence[PostCounts]) -> list[Draws]:
    """Return the bootstrap scores of each of `runs`, which have the same posts.

    Counts are integers, so every machine computes the same totals.
    """
    post_count = len(runs[0].matrix)
    matrix = np.hstack([run.matrix.reshape(post_count, -1) for run in runs])
    rng = np.random.RandomState(int(runs[0].posts_hash[:8], 16))  # NumPy keeps this generator's stream stable
    block_resample_count = max(BLOCK_SIZE // post_count, 1)
    blocks = []
    for start in range(0, RESAMPLE_COUNT, block_resample_count):
        shape = min(block_resample_count, RESAMPLE_COUNT - start), post_count
        indices = rng.randint(post_count, size=shape, dtype=np.int32)
        blocks.append(np.array([np.bincount(row, minlength=post_count) for row in indices], np.float32) @ matrix)
    run_totals = np.hsplit(np.vstack(blocks), np.cumsum([run.matrix[0].size for run in runs[:-1]]))
    return [
        run.score_resamples(totals.reshape(RESAMPLE_COUNT, *run.matrix.shape[1:]))
        for run, totals in zip(runs, run_totals, strict=True)
    ]
