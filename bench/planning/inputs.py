"""Selects the data that one model receives from a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bench.contracts import Dataset, Example, Sample, TrainingData
from bench.data.images import check_missing_share, scan_images
from bench.data.splits import subsample_examples
from bench.errors import BenchError
from bench.planning.identity import hash_split
from bench.planning.run_spec import PRIOR_SAMPLE_COUNT, PRIOR_SPLIT_KEY, Evaluation, Inputs


@dataclass(frozen=True)
class InputRequest:
    """The data that a run reads. Runs with equal requests on one dataset share their `Inputs`."""

    images: bool
    selects_on_dev: bool
    unlabelled: bool
    unlabelled_sample_count: int | None
    aspect_training: bool
    estimates_prior: bool


def get_effective_limit(dataset: Dataset, limit: int | None) -> int | None:
    """Return `limit`, or None if it keeps the whole test split of `dataset` for every seed."""
    covers_split = limit and limit >= len(dataset.test) and "test" not in dataset.seed_dependent_splits
    return None if covers_split else limit


def select_prior_samples(dataset: Dataset) -> tuple[Sample, ...]:
    """Return the unlabelled training samples of `dataset` that a class prior is estimated from, for every model."""
    return tuple(sample.strip_gold() for sample in subsample_examples(dataset.load_unlabelled(), PRIOR_SAMPLE_COUNT))


def prepare_inputs(evaluation: Evaluation, request: InputRequest) -> Inputs:
    """Return the splits of `evaluation` that `request` asks for.

    Too many missing images raise `BenchError`.
    """
    dataset = evaluation.dataset
    gold = subsample_examples(_select_scored_examples(evaluation, request), evaluation.limit)
    aspect_training = dataset.aspect_training if request.aspect_training else None
    preparer = _SplitPreparer(dataset, request.images)
    unlabelled = dataset.load_unlabelled() if request.unlabelled else ()
    unlabelled = subsample_examples(unlabelled, request.unlabelled_sample_count)
    return Inputs(
        training=preparer.prepare_training("", dataset.training),
        scored=preparer.prepare_split("test", gold),
        unlabelled=preparer.prepare_split("unlabelled", unlabelled) if request.unlabelled else (),
        prior_samples=preparer.prepare_split(PRIOR_SPLIT_KEY, select_prior_samples(dataset))
        if request.estimates_prior
        else (),
        aspect_training=aspect_training and preparer.prepare_training("aspect ", aspect_training),
        missing_images=preparer.missing_counts,
        split_hashes=preparer.split_hashes,
    )


def _select_scored_examples(evaluation: Evaluation, request: InputRequest) -> Sequence[Example]:
    dataset = evaluation.dataset
    if evaluation.on == "test":
        return dataset.test
    if examples := dataset.load_held_out_dev() or (() if request.selects_on_dev else dataset.training.dev):
        return examples
    raise BenchError(
        "--on dev scores the dev rows that model selection does not use, and this model uses all of them."
        " Set the task's `shots` or `train_share`."
    )


@dataclass
class _SplitPreparer:
    """Removes the images that a model must not receive or cannot read, and hashes each resulting split."""

    dataset: Dataset
    with_images: bool
    missing_counts: dict[str, int] = field(default_factory=dict)
    split_hashes: dict[str, str] = field(default_factory=dict)

    def prepare_training(self, key_prefix: str, training: TrainingData) -> TrainingData:
        train = self.prepare_split(f"{key_prefix}train", training.train)
        return TrainingData(training.name, train, self.prepare_split(f"{key_prefix}dev", training.dev))

    def prepare_split[T: Sample](self, key: str, samples: Sequence[T]) -> tuple[T, ...]:
        if not self.with_images:
            prepared = tuple(replace(s, image=None, caption=None) if s.image or s.caption else s for s in samples)
            self.split_hashes[key] = hash_split(prepared, None)
            return prepared
        scan = scan_images(samples)
        remedy = (
            f'Set the task\'s `images` to their directory, "captions" or "none". {self.dataset.image_download_hint}'
        )
        description = f"images in the {key} split are missing or broken"
        _check_missing_share(key, scan.unreadable, scan.image_count, description, remedy)
        prepared = scan.samples
        # Rows that name no image are allowed, but they are counted, because the model gets a blank image for them.
        missing_count = sum(not sample.image for sample in prepared) if self.dataset.brief.images == "pictures" else 0
        if self.dataset.brief.images == "captions":
            missing = [f"that of id {sample.id!r}" for sample in samples if sample.caption is None]
            remedy = "The keys of the `captions` file must be the image names that the rows have."
            _check_missing_share(key, missing, len(samples), f"captions in the {key} split are missing", remedy)
            prepared = tuple(replace(sample, caption=sample.caption or "") for sample in prepared)
            missing_count = sum(not sample.caption for sample in prepared)
        if missing_count:
            self.missing_counts[key] = missing_count
        self.split_hashes[key] = hash_split(prepared, scan.hashes)
        return prepared


def _check_missing_share(key: str, missing: Sequence[object], total: int, description: str, remedy: str) -> None:
    if key != "unlabelled":  # these samples are optional, and their images are not downloaded by default
        check_missing_share(missing, total, description, remedy)
