"""Seeded dataset splitting: held-out shares, folds, few-shot draws and subsamples."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from bench.contracts import Example, Sample, TrainingData
from bench.data.sample_keys import get_normalized_text, get_post_key
from bench.errors import BenchError
from bench.settings import Settings
from bench.spans import get_character_span

Split = tuple[Example, ...]

# Every model and seed gets the same subsample, so that runs with a `limit` are comparable.
SUBSAMPLE_SEED = 0


def get_stratum(example: Example) -> str:
    """Return the label that `example` is stratified by. For extraction it is the first aspect's, or "" without one."""
    return example.aspects[0].label if example.aspects else example.label or ""


def subsample_examples[T: Sample](examples: Sequence[T], limit: int | None) -> tuple[T, ...]:
    """Return at most `limit` of `examples`, in order. They are sampled, since files are often sorted by label."""
    count = min(limit or len(examples), len(examples))
    indices = random.Random(SUBSAMPLE_SEED).sample(range(len(examples)), count)
    return tuple(examples[index] for index in sorted(indices))


def exclude_examples(examples: Sequence[Example], excluded: Sequence[Example]) -> list[Example]:
    """Return the `examples` whose normalised text and aspect do not occur in `excluded`.

    An example without text is identified by its image or caption, or else by its id.
    """

    def get_key(example: Example) -> object:
        post = get_normalized_text(example) or example.image or example.caption or example.id
        return post, (example.aspect or "").casefold()

    excluded_keys = set(map(get_key, excluded))
    return [example for example in examples if get_key(example) not in excluded_keys]


def split_dev(examples: Sequence[Example], dev_share: float, seed: int) -> tuple[Split, Split]:
    """Return train and dev splits of `examples`, where dev has `dev_share` of each label's posts, drawn with `seed`.

    The examples of one post go to the same split, as do texts that differ only in case or spacing. Train keeps every
    label.
    """
    # The draw depends on the sort order of the keys, so each post keeps the unnormalised key of its first example.
    first_keys: dict[str, str] = {}
    post_keys = [first_keys.setdefault(get_normalized_text(e) or get_post_key(e), get_post_key(e)) for e in examples]
    post_labels: dict[str, str | None] = {}
    for key, example in zip(post_keys, examples, strict=True):
        post_labels.setdefault(key, example.label)
    dev_keys = set()
    for label in dict.fromkeys(post_labels.values()):
        keys = sorted(key for key in post_labels if post_labels[key] == label)
        count = min(max(1, round(dev_share * len(keys))), len(keys) - 1)
        dev_keys.update(random.Random(seed).sample(keys, count))
    return (
        tuple(example for key, example in zip(post_keys, examples, strict=True) if key not in dev_keys),
        tuple(example for key, example in zip(post_keys, examples, strict=True) if key in dev_keys),
    )


def split_by_group(
    examples: Sequence[Example], group_keys: Mapping[str, str], fractions: Sequence[float], seed: int
) -> list[Split]:
    """Return stratified subsets of `examples`, with sizes proportional to `fractions` and shuffled with `seed`.

    `group_keys` maps each example id to a key. Examples with the same key go to the same subset.
    """
    group_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        group_counts[group_keys[example.id]][get_stratum(example)] += 1
    label_totals = Counter(map(get_stratum, examples))
    subset_counts = [Counter[str]() for _ in fractions]

    def compute_fill(index: int, counts: Counter[str]) -> tuple[float, float]:
        """Return how full subset `index` is in the labels of `counts`, then overall, relative to its fraction."""
        label_fill = sum(n * (subset_counts[index][label] + n / 2) / label_totals[label] for label, n in counts.items())
        return label_fill / fractions[index], subset_counts[index].total() / fractions[index]

    subset_indices = {}
    shuffled_keys = random.Random(seed).sample(sorted(group_counts), len(group_counts))
    for key in sorted(shuffled_keys, key=lambda key: -group_counts[key].total()):
        _, index = min((compute_fill(index, group_counts[key]), index) for index in range(len(fractions)))
        subset_indices[key] = index
        subset_counts[index].update(group_counts[key])
    return [tuple(e for e in examples if subset_indices[group_keys[e.id]] == index) for index in range(len(fractions))]


class FewShotSettings(Settings):
    """A few-shot split for each seed. Dev is drawn to the same size, if it has enough examples."""

    shots: int | None = Field(default=None, ge=1)
    """The number of examples of each label."""
    train_share: float | None = Field(default=None, gt=0, lt=1)
    """The share of the examples, stratified by label."""

    @model_validator(mode="after")
    def _check_exclusive_fields(self) -> Self:
        if self.shots and self.train_share:
            raise ValueError("set `shots` or `train_share`, not both")
        return self

    @property
    def is_enabled(self) -> bool:
        return bool(self.shots or self.train_share)

    def draw_training_data(self, pool: TrainingData, labels: Sequence[str], seed: int) -> TrainingData:
        """Return the few-shot train and dev splits that `seed` draws from `pool`, for a task with `labels`."""
        pool_counts = Counter(map(get_stratum, pool.train))
        if self.shots:
            name = f"{self.shots} per class"
            quotas = dict.fromkeys([*labels, ""], self.shots)
            for label in labels:
                if pool_counts[label] < self.shots:
                    raise BenchError(
                        f"`shots` is {self.shots}, but the train split has only {pool_counts[label]} rows of {label!r}."
                        " Lower `shots`."
                    )
        else:
            share = self.train_share or 1
            name = f"{100 * share:g}%"
            quotas = {label: max(1, round(share * count)) for label, count in pool_counts.items()}
        return TrainingData(name, _draw_quotas(pool.train, quotas, seed), _draw_quotas(pool.dev, quotas, seed))


def _draw_quotas(split: Split, quotas: Mapping[str, int], seed: int) -> Split:
    """Return each label's first examples in one shuffle of `split`, so that a larger draw contains a smaller one."""
    remaining = Counter(quotas)
    indices = []
    for index in random.Random(seed).sample(range(len(split)), len(split)):
        if remaining[label := get_stratum(split[index])] > 0:
            remaining[label] -= 1
            indices.append(index)
    return tuple(split[index] for index in sorted(indices))


def expand_aspects(examples: Sequence[Example]) -> Split:
    """Return an example of the aspect kind for each aspect of the extraction `examples`."""
    return tuple(
        replace(
            example,
            id=f"{example.id}-{ordinal}",
            aspect=aspect.term,
            label=aspect.label,
            aspects=(),
            aspect_span=get_character_span(example.text, aspect),
        )
        for example in examples
        for ordinal, aspect in enumerate(example.aspects, 1)
    )


def build_aspect_training(training: TrainingData) -> TrainingData:
    """Return the extraction data `training` as training data of the aspect kind."""
    return TrainingData(training.name, expand_aspects(training.train), expand_aspects(training.dev))
