"""Combines one task's test data with the training data of its `train_task`."""

from collections.abc import Sequence
from dataclasses import replace

from bench.config.resolver import ResolvedTask
from bench.contracts import Brief, Dataset, Sample, TrainingData
from bench.errors import BenchError
from bench.planning.identity import hash_test_set, hash_training_set


def build_transfer_dataset(task: ResolvedTask, target: Dataset, source: Dataset) -> Dataset:
    """Return `target`, the dataset of `task`, with everything that a model learns from taken from `source`."""
    assert task.train_task
    source_name = task.train_task.name
    _check_compatibility(target.brief, source.brief, source_name)

    def convert_samples[T: Sample](samples: Sequence[T]) -> tuple[T, ...]:
        removes_images = target.brief.images == "none"
        return tuple(replace(sample, image=None, caption=None) if removes_images else sample for sample in samples)

    def convert_training(training: TrainingData) -> TrainingData:
        # Reports tell training data apart by name, so it must differ from that of an in-domain row.
        name = f"{source_name} {training.name}"
        return TrainingData(name, convert_samples(training.train), convert_samples(training.dev))

    load_pool = source.load_training_pool
    source_hashes = {"train": hash_training_set(source)} if "train" in source.seed_dependent_splits else {}
    if "test" in target.seed_dependent_splits:
        source_hashes["test"] = hash_test_set(replace(task, train_task=None), target, target.test)
    return replace(
        target,
        brief=replace(target.brief, majority_label=source.brief.majority_label),
        training=convert_training(source.training),
        load_held_out_dev=lambda: target.load_held_out_dev() or target.training.dev,
        load_unlabelled=lambda: convert_samples(source.load_unlabelled()),
        aspect_training=source.aspect_training and convert_training(source.aspect_training),
        load_training_pool=(lambda: convert_training(load_pool())) if load_pool else None,
        seed_dependent_splits=(source.seed_dependent_splits - {"test"}) | (target.seed_dependent_splits - {"train"}),
        source_hashes=source_hashes,
        image_download_hint=" ".join(dict.fromkeys([source.image_download_hint, target.image_download_hint])).strip(),
        unusable_reason=target.unusable_reason or source.unusable_reason,
    )


def _check_compatibility(target: Brief, source: Brief, source_name: str) -> None:
    subject = f"`train_task` {source_name} has"
    if source.kind != target.kind:
        raise BenchError(f"{subject} the kind {source.kind!r}, but this task has {target.kind!r}. They must be equal.")
    if set(source.labels) != set(target.labels):
        raise BenchError(
            f"{subject} the labels {source.labels}, but this task has {target.labels}. They must be equal:"
            " `labels` renames those of your own files."
        )
    if target.images not in (source.images, "none"):
        raise BenchError(
            f"{subject} the image mode {source.images!r}, but this task has {target.images!r}. Give both the same"
            ' `images`, or set images = "none" in this task.'
        )
