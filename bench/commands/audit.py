"""`bench data check`: statistics of a task's splits, and their overlap with the test split."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.config.schema import Config
from bench.contracts import Example, Kind
from bench.data.duplicates import find_duplicate_ids
from bench.data.images import hash_image_pixels
from bench.data.sample_keys import get_duplicate_key, get_normalized_text, get_post_key
from bench.errors import BenchError
from bench.planning.datasets import load_named_dataset
from bench.system.hashing import hash_files

MAX_LISTED_PATHS = 3

type PixelHashes = Mapping[Path, str | None]


@dataclass(frozen=True)
class SplitStatistics:
    samples: int
    posts: int
    aspects: int
    labels: dict[str, int]
    pictures: int
    missing_pictures: int
    broken_pictures: int
    samples_without_image: int
    """The number of samples that name no image, in a task that has images."""
    duplicates: int
    """The number of samples that have an earlier sample's text, aspect and image."""
    conflicting_duplicates: int
    """The number of duplicates in groups whose gold answers differ."""
    unreadable: list[str]
    """The paths of some missing or broken images."""


@dataclass(frozen=True)
class SplitOverlap:
    """The numbers of test samples that also occur in another split."""

    repeated_rows: int
    same_text: int
    same_picture: int | None
    """None if either split has no readable image."""
    repeated_ids: list[str]


@dataclass(frozen=True)
class Audit:
    """The field names of this class and of its values are the keys of the JSON output."""

    task: str
    kind: Kind
    training: str
    splits: dict[str, SplitStatistics]
    overlap: dict[str, SplitOverlap]
    notes: list[str]


def audit_task(config: Config, task: str, seed: int | None = None) -> Audit:
    """Return the audit of the splits that `task` has for `seed`, and of its full training data."""
    dataset = load_named_dataset(config, task, seed)
    splits = {"train": dataset.training.train, "dev": dataset.training.dev}
    notes = [f"No model can run: {dataset.unusable_reason}."] if dataset.unusable_reason else []
    try:
        if dataset.load_training_pool:
            pool = dataset.load_training_pool()
            splits |= {"full train": pool.train, "full dev": pool.dev}
    except BenchError as error:
        notes.append(f"The full training data is not checked: {error}")
    splits["test"] = dataset.test
    hashes = hash_files((e.image for split in splits.values() for e in split if e.image), hash_image_pixels)
    return Audit(
        task=task,
        kind=dataset.brief.kind,
        training=dataset.training.name,
        splits={name: _compute_statistics(split, dataset.brief.labels, hashes) for name, split in splits.items()},
        overlap={name: _compute_overlap(dataset.test, s, hashes) for name, s in splits.items() if name != "test"},
        notes=notes,
    )


def _compute_statistics(examples: Sequence[Example], labels: Sequence[str], hashes: PixelHashes) -> SplitStatistics:
    label_counts = Counter(label for e in examples for label in [e.label, *(aspect.label for aspect in e.aspects)])
    answers_by_key = defaultdict(list)
    for example in examples:
        image_key = example.image and (hashes[example.image] or example.image)
        answers_by_key[get_duplicate_key(example), image_key].append((example.label, example.aspects))
    images = list(dict.fromkeys(example.image for example in examples if example.image))
    missing = [path for path in images if not hashes[path] and not path.is_file()]
    broken = [path for path in images if not hashes[path] and path.is_file()]
    return SplitStatistics(
        samples=len(examples),
        posts=len({(get_post_key(e), e.image) if e.aspect else e.id for e in examples}),
        aspects=sum(len(example.aspects) + bool(example.aspect) for example in examples),
        labels={label: label_counts[label] for label in labels},
        pictures=len(images),
        missing_pictures=len(missing),
        broken_pictures=len(broken),
        samples_without_image=sum(not example.image for example in examples) if hashes else 0,
        duplicates=len(examples) - len(answers_by_key),
        conflicting_duplicates=sum(len(answers) - 1 for answers in answers_by_key.values() if len(set(answers)) > 1),
        unreadable=[str(path) for path in (*broken[:MAX_LISTED_PATHS], *missing[:MAX_LISTED_PATHS])],
    )


def _compute_overlap(test: Sequence[Example], other: Sequence[Example], hashes: PixelHashes) -> SplitOverlap:
    other_texts = {*map(get_normalized_text, other)} - {""}
    other_images = {hashes[example.image] for example in other if example.image} - {None}
    test_images = [hashes[example.image] for example in test if example.image and hashes[example.image]]
    duplicate_ids = find_duplicate_ids(test, other)
    return SplitOverlap(
        repeated_rows=len(duplicate_ids),
        same_text=sum(get_normalized_text(example) in other_texts for example in test),
        same_picture=sum(image in other_images for image in test_images) if test_images and other_images else None,
        repeated_ids=[example.id for example in test if example.id in duplicate_ids],
    )
