"""Defines the hashes that decide when a stored run is reused, and which runs share a row or a table.

- The *identity* covers everything that can change a run's predictions.
- The *group* is the same without the seed and the splits that depend on it. It defines a leaderboard row.
- The *test set* covers the scored samples. It defines a leaderboard table.

Any change to a value that is hashed here makes users' stored runs stale. The values include the field names of `Brief`
and of every `Settings` class, the keys of `Inputs.split_hashes`, and a built-in model adapter's "module:Class".
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from bench.config.plugins import hash_class_source
from bench.config.resolver import ResolvedModel, ResolvedTask
from bench.contracts import Dataset, Example, Prediction, Pretraining, Runtime, Sample, ScoredSplit, TestImages
from bench.data.sample_keys import hash_samples
from bench.planning.pretraining import CachedPretraining
from bench.planning.run_spec import Candidate, Evaluation
from bench.settings import Settings
from bench.system import hub
from bench.system.hashing import hash_path, hash_values

# Increment this when a change to the class prior step can change predictions.
CLASS_PRIOR_VERSION = 1
# Increment this when a change to `ablate_images` changes its result.
IMAGE_ABLATION_VERSION = 1


def hash_run(model: ResolvedModel, evaluation: Evaluation, candidates: Sequence[Candidate]) -> tuple[str, str]:
    """Return the identity and the group of the run of `model`, with `candidates`, on `evaluation`."""
    method_hash = _hash_method(model, evaluation, candidates)
    data = [(asdict(c.context.brief), c.inputs.training.name, c.inputs.split_hashes) for c in candidates]
    seed_independent_data: object = data
    if evaluation.dataset.seed_dependent_splits:
        excluded = {*evaluation.dataset.seed_dependent_splits, "unlabelled"}
        if evaluation.on in excluded:
            excluded.add("test")  # the key of the scored samples, also for `--on dev`
        split_hashes = candidates[0].inputs.split_hashes
        seed_independent_data = (
            _hash_split_settings(evaluation.task, evaluation.dataset),
            {key: value for key, value in split_hashes.items() if key.split()[-1] not in excluded},
        )
    return hash_values(method_hash, data, evaluation.seed), hash_values(method_hash, seed_independent_data)


def hash_ablation(original_hash: str, test_images: TestImages) -> str:
    """Return the identity or group of a run with `test_images`, given its `original_hash` with the original images."""
    if test_images == "original":
        return original_hash
    return hash_values(original_hash, test_images, IMAGE_ABLATION_VERSION)


def hash_external_run(
    name: str | None, training: str | None, evaluation: Evaluation, test_set: str, predictions: Iterable[Prediction]
) -> tuple[str, str]:
    """Return the identity and the group of `predictions` that the external model `name` made on `test_set`."""
    group = hash_values("external", name, training, test_set, evaluation.limit)
    answers = [(p.id, p.label, [*map(asdict, p.aspects)]) for p in predictions]
    return hash_values(group, evaluation.seed, answers), group


def hash_model_settings(
    settings: Settings, checkpoints: Sequence[str], named_paths: Sequence[Path], pretraining: CachedPretraining | None
) -> str:
    """Return a hash of a model's `settings`, its `checkpoints`, its `named_paths` and its `pretraining`."""
    return hash_values(_hash_settings(settings, checkpoints, named_paths), pretraining and pretraining.identity)


def hash_pretraining(step: Pretraining, named_paths: Sequence[Path], runtime: Runtime) -> str:
    """Return the cache key of the weights that `step` trains from `named_paths` in the precision of `runtime`."""
    settings_hash = _hash_settings(step, step.list_checkpoints(), named_paths)
    if source_hash := hash_class_source(type(step)):
        settings_hash = hash_values(settings_hash, source_hash)
    return hash_values(type(step).__name__, step.version, settings_hash, runtime.precision)


def hash_split(samples: Sequence[Sample], image_hashes: Mapping[Path, str | None] | None) -> str:
    """Return a hash of `samples` as a model receives them. `image_hashes` is None for a text-only model."""
    if image_hashes is None:
        return hash_samples(samples)
    return hash_values(hash_samples(samples), [(s.caption, s.image and image_hashes[s.image]) for s in samples])


def hash_test_set(task: ResolvedTask, dataset: Dataset, scored: Sequence[Example], on: ScoredSplit = "test") -> str:
    """Return a seed-independent hash of the `scored` examples, which come from the split `on` of `dataset`."""
    if on not in dataset.seed_dependent_splits:
        return hash_samples(scored)
    return dataset.source_hashes.get(on) or _hash_split_settings(task, dataset)


def hash_training_set(dataset: Dataset) -> str:
    """Return a seed-independent hash of the train and dev data of `dataset`."""
    if "train" in dataset.seed_dependent_splits:
        return dataset.source_hashes.get("train", "")
    return hash_values(hash_samples(dataset.training.train), hash_samples(dataset.training.dev))


def _hash_method(model: ResolvedModel, evaluation: Evaluation, candidates: Sequence[Candidate]) -> str:
    """Return a hash of the code, settings and precision of a run, without its data."""
    method_hash = hash_values(
        model.source_hash or model.preset.adapter,
        model.adapter_class.version,
        evaluation.task.adapter_class.version,
        [(candidate.settings_hash, candidate.context.runtime.precision) for candidate in candidates],
        evaluation.on,
        evaluation.limit,
    )
    if evaluation.task.source_hash:
        method_hash = hash_values(method_hash, evaluation.task.source_hash)
    if source := evaluation.task.train_task:
        method_hash = hash_values(method_hash, source.adapter_class.version, source.source_hash)
    if any(candidate.inputs.prior_samples for candidate in candidates):
        method_hash = hash_values(method_hash, "class prior", CLASS_PRIOR_VERSION)
    return method_hash


def _hash_settings(settings: Settings, checkpoints: Sequence[str], named_paths: Sequence[Path]) -> str:
    settings_hash = hash_values(
        settings.dump_portable(),
        [hash_path(path) for path in settings.iterate_paths()],
        [hub.hash_checkpoint(checkpoint) for checkpoint in checkpoints],
    )
    # This term is omitted if it is empty, so that stored runs without such paths keep their identities.
    hashed_paths = {*(path.absolute() for path in settings.iterate_paths()), *map(Path, checkpoints)}
    other_hashes = [hash_path(path) for path in named_paths if path not in hashed_paths]
    return hash_values(settings_hash, other_hashes) if other_hashes else settings_hash


def _hash_split_settings(task: ResolvedTask, dataset: Dataset) -> str:
    """Return a seed-independent hash of the task settings, `dataset.source_hashes` and the few-shot settings."""
    task_settings = task.settings.dump_portable(task.directories.config)
    settings_hash = hash_values(task_settings, dict(dataset.source_hashes), task.few_shot.dump_portable())
    if source := task.train_task:
        return hash_values(settings_hash, source.name, _hash_split_settings(source, dataset))
    return settings_hash
