"""Loads a resolved task's dataset for each seed, validates it, and draws any few-shot split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bench.config.resolver import ResolvedTask, resolve_tasks
from bench.config.schema import Config
from bench.contracts import Brief, Dataset, Example, TrainingData
from bench.data.sample_keys import hash_samples
from bench.data.splits import FewShotSettings, build_aspect_training, exclude_examples, subsample_examples
from bench.errors import BenchError, prefix_errors
from bench.planning.identity import hash_test_set, hash_training_set
from bench.planning.transfer import build_transfer_dataset
from bench.storage.records import Record
from bench.system.console import log_message
from bench.system.formatting import format_settings


def load_datasets_by_seed(task: ResolvedTask, seeds: Sequence[int]) -> dict[int, Dataset]:
    """Return the dataset of `task` for each of `seeds`, or for each of its folds. Equal datasets are one object."""
    if not task.train_task:
        return _load_own_datasets(task, seeds)
    targets = _load_own_datasets(replace(task, few_shot=FewShotSettings()), seeds)
    sources = _load_own_datasets(task.train_task, list(targets))
    fold_count = next(iter(sources.values())).folds
    combined: dict[tuple[int, int], Dataset] = {}
    datasets = {}
    for seed, target in targets.items():
        source = sources[(seed - 1) % fold_count + 1 if fold_count else seed]
        if (key := (id(target), id(source))) not in combined:
            with prefix_errors(task.name):
                combined[key] = build_transfer_dataset(task, target, source)
        datasets[seed] = combined[key]
    return datasets


def _load_own_datasets(task: ResolvedTask, seeds: Sequence[int]) -> dict[int, Dataset]:
    adapter = task.create_adapter()
    first = adapter.load(seeds[0])
    if not isinstance(first, Dataset):
        raise BenchError(f"{task.name}: `load` must return a bench.contracts.Dataset, not {type(first).__name__}")
    if first.folds:
        datasets = {fold: adapter.load(fold) for fold in range(1, first.folds + 1)}
    else:
        reloads = bool(first.seed_dependent_splits)
        datasets = {
            seed: adapter.load(seed) if reloads and seed != seeds[0] else first for seed in dict.fromkeys(seeds)
        }
    with prefix_errors(task.name):
        for dataset in datasets.values() if first.folds or first.seed_dependent_splits else [first]:
            _check_dataset(dataset)
        if not task.few_shot.is_enabled:
            return datasets
        pool = first.load_training_pool() if first.load_training_pool else first.training
        pool_hash = hash_training_set(replace(first, training=pool))
        return {
            seed: _draw_few_shot(
                dataset, dataset.training if first.seed_dependent_splits else pool, pool_hash, task.few_shot, seed
            )
            for seed, dataset in datasets.items()
        }


def load_named_task(config: Config, name: str, seed: int | None = None) -> tuple[ResolvedTask, dict[int, Dataset]]:
    """Return the task `name` and its datasets by seed, for a command that takes one task.

    `seed` may be a fold number. It defaults to the grid's first seed, or to every fold.
    """
    seeds = config.run.seeds[:1] if seed is None else [seed]
    variants = [(task, load_datasets_by_seed(task, seeds)) for task in resolve_tasks(config, name)]
    task, datasets = variants[0]
    if len(variants) > 1:
        if len({tuple(hash_samples(d.test) for d in by_seed.values()) for _, by_seed in variants}) > 1:
            raise BenchError(f"{name} has a `sweep` that makes several test splits. Use a config without it.")
        log_message(f"Using the first value of the sweep of {name}: {format_settings(task.variant)}.")
    if seed is None:
        return task, datasets
    check_fold(name, seed, list(datasets))
    return task, {seed: datasets[seed]}


def load_named_dataset(config: Config, name: str, seed: int | None = None) -> Dataset:
    """Return the dataset of the task `name` for `seed`, which defaults to the grid's first seed or the first fold."""
    return next(iter(load_named_task(config, name, seed)[1].values()))


def load_scored_examples(config: Config, record: Record) -> dict[str, Example]:
    """Return the examples that `record` was scored on, by id. Records hold no text, so its task is loaded."""
    for task in resolve_tasks(config, record.task):
        if not (dataset := load_datasets_by_seed(task, [record.seed]).get(record.seed)):
            continue
        for split in [dataset.test] if record.on == "test" else [dataset.load_held_out_dev(), dataset.training.dev]:
            examples = subsample_examples(split, record.limit)
            without_spans = [replace(example, aspect_span=None) for example in examples]  # as older runs hashed them
            if any(hash_test_set(task, dataset, v, record.on) == record.test_set for v in (examples, without_spans)):
                return {example.id: example for example in examples}
    raise BenchError(f"the data of {record.task} has changed since {record.model} ran on it")


def check_fold(task_name: str, seed: int, loaded_seeds: Sequence[int]) -> None:
    """Raise `BenchError` if `seed` is not among `loaded_seeds`, as happens when a task's folds replace the seeds."""
    if seed not in loaded_seeds:
        raise BenchError(f"{task_name} has folds, so --seed must be a fold from 1 to {len(loaded_seeds)}, not {seed}")


def _check_dataset(dataset: Dataset) -> None:
    """Raise `BenchError` if a task adapter's `dataset` violates an invariant that the harness relies on."""
    brief = dataset.brief
    _check_brief(brief)
    for name, split in {"train": dataset.training.train, "dev": dataset.training.dev, "test": dataset.test}.items():
        if not split:
            raise BenchError(f"the {name} split is empty")
        if len({example.id for example in split}) < len(split) or not isinstance(split[0].id, str):
            invalid_id = Counter(example.id for example in split).most_common(1)[0][0]
            raise BenchError(f"ids must be unique strings, and the {name} split has {invalid_id!r}")
        aspects = [aspect for example in split for aspect in example.aspects] if brief.kind == "mabsa" else []
        if any(aspect.start is None or aspect.end is None for aspect in aspects):
            raise BenchError(f"an aspect in the {name} split has no positions. `bench.spans.locate` finds them.")
        labels = {a.label for a in aspects} if brief.kind == "mabsa" else {example.label for example in split}
        if undeclared := labels - set(brief.labels):
            raise BenchError(f"the {name} split has the label {undeclared.pop()!r}, which is not among {brief.labels}")


def _check_brief(brief: Brief) -> None:
    """Raise `BenchError` if the `label_words` or `majority_label` of `brief` do not match its `labels`."""
    if list(brief.label_words) != list(brief.labels):  # models index both by position
        raise BenchError(
            f"`label_words` has the keys {tuple(brief.label_words)}, but must have those of `labels` in the same order:"
            f" {tuple(brief.labels)}"
        )
    words = list(brief.label_words.values())
    if not all(isinstance(word, str) and word.strip() for word in words) or len(set(words)) < len(words):
        raise BenchError(f"`label_words` must be distinct, non-empty strings, not {words}")
    if brief.majority_label not in brief.labels:
        raise BenchError(f"`majority_label` is {brief.majority_label!r}, which is not among {brief.labels}")


def _draw_few_shot(
    dataset: Dataset, pool: TrainingData, pool_hash: str, few_shot: FewShotSettings, seed: int
) -> Dataset:
    training = few_shot.draw_training_data(pool, dataset.brief.labels, seed)
    if not training.dev:
        raise BenchError("the dev split has no row with a training label, so no few-shot dev split can be drawn")
    return replace(
        dataset,
        training=training,
        load_held_out_dev=partial(exclude_examples, pool.dev, training.dev),
        aspect_training=dataset.aspect_training and build_aspect_training(training),
        seed_dependent_splits=dataset.seed_dependent_splits | {"train", "dev"},
        load_training_pool=lambda: pool,
        source_hashes={**dataset.source_hashes, "train": pool_hash},
    )
