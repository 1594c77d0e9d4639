"""The description of a planned run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.config.resolver import ResolvedModel, ResolvedTask
from bench.contracts import ClassPrior, Context, Dataset, Example, Model, Needs, Sample, ScoredSplit, TrainingData
from bench.data.splits import subsample_examples
from bench.planning.pretraining import CachedPretraining
from bench.storage.records import Record
from bench.system.formatting import format_row_name

PRIOR_SPLIT_KEY = "class-prior unlabelled"
# The class prior is estimated from at most this many unlabelled samples, and calibrated on as many dev examples.
PRIOR_SAMPLE_COUNT = 200


@dataclass(frozen=True)
class Inputs:
    """A task's data as one model receives it."""

    training: TrainingData
    scored: tuple[Example, ...]
    unlabelled: tuple[Sample, ...]
    prior_samples: tuple[Sample, ...]
    """The unlabelled samples that the harness estimates the class prior from. Empty if it estimates none."""
    aspect_training: TrainingData | None
    missing_images: dict[str, int]
    """The number of missing images or captions, by split."""
    split_hashes: dict[str, str]
    """For each split, a hash of everything that the model or the scorer reads from it."""

    def remove_prior_samples(self) -> Inputs:
        """Return the inputs of the same run with a uniform class prior."""
        split_hashes = {key: value for key, value in self.split_hashes.items() if key != PRIOR_SPLIT_KEY}
        return replace(self, prior_samples=(), split_hashes=split_hashes)


@dataclass(frozen=True)
class Candidate:
    """One setting of a model. A search has several, and selects one on dev."""

    choice: dict[str, Any]
    """The searched settings."""
    adapter_class: type[Model[Any]]
    settings: Any
    settings_hash: str
    """Covers the settings, the files and checkpoints that they name, and any pre-training."""
    needs: Needs
    inputs: Inputs
    context: Context
    pretraining: CachedPretraining | None
    input_paths: tuple[Path, ...] = ()
    """The files and directories that the settings name. Their content is part of `settings_hash`."""

    @property
    def device(self) -> str | None:
        """The torch device, or None for a model that does not use torch."""
        return self.context.runtime.device if self.needs.device else None

    @property
    def precision(self) -> str | None:
        return self.context.runtime.precision if self.needs.device else None

    @property
    def class_prior(self) -> ClassPrior:
        """Whether a class prior is estimated, by the harness or by an adapter with its own `class_prior` setting."""
        by_adapter = getattr(self.settings, "class_prior", None) == "estimated" and self.inputs.unlabelled
        return "estimated" if self.inputs.prior_samples or by_adapter else "uniform"

    @property
    def calibration_examples(self) -> tuple[Example, ...]:
        """The dev examples that the class prior step calibrates on. A model that trains on dev has none.

        In two-step extraction they are those of the aspect classifier.
        """
        calibrates = self.inputs.prior_samples and not self.needs.learns_dev
        dev = (self.inputs.aspect_training or self.inputs.training).dev
        return subsample_examples(dev, PRIOR_SAMPLE_COUNT) if calibrates else ()

    def create_model(self) -> Model[Any]:
        """Return a new, unfitted instance of the adapter."""
        return self.adapter_class(self.settings)

    def count_labelled_samples(self) -> int:
        """Return the number of train and dev samples whose labels the run reads."""
        training = self.inputs.training
        train_count = len(training.train[: self.needs.train_sample_count])
        reads_dev = self.needs.selects_on_dev or self.needs.learns_dev or self.choice
        return train_count + len(training.dev if reads_dev else self.calibration_examples)

    def ensure_pretrained(self) -> dict[str, float]:
        """Run any pre-training that is not cached, and return its held-out scores."""
        return self.pretraining.ensure_trained() if self.pretraining else {}


@dataclass(frozen=True)
class Evaluation:
    """The data that a run is trained and scored on."""

    task: ResolvedTask
    dataset: Dataset
    seed: int
    planned_seeds: list[int]
    on: ScoredSplit
    limit: int | None


@dataclass(frozen=True, eq=False)
class RunSpec:
    """One model on one task with one seed."""

    model: ResolvedModel
    evaluation: Evaluation
    candidates: tuple[Candidate, ...]
    identity: str
    """A hash of everything that can change the predictions."""
    group: str
    """A hash that is shared by the runs of one leaderboard row, which differ only in seed."""
    test_set: str
    """A hash that is shared by the runs of one leaderboard table."""
    original_identity: str
    """The identity of the same run with the original test images."""
    fit_identity: str
    """The identity of the same run with the original test images and without the harness's class prior."""

    @property
    def fit_sources(self) -> tuple[str, ...]:
        """The `original_identity` of each run whose fitted model this run can use, in order of preference."""
        return tuple(dict.fromkeys([self.original_identity, self.fit_identity]))

    @property
    def task(self) -> ResolvedTask:
        return self.evaluation.task

    @property
    def seed(self) -> int:
        return self.evaluation.seed

    @property
    def is_first_seed(self) -> bool:
        return self.seed == self.evaluation.planned_seeds[0]

    @property
    def variant(self) -> dict[str, Any]:
        """The swept settings of the model, and then those of the task."""
        return {self._qualify_model_key(key): value for key, value in self.model.variant.items()} | self.task.variant

    @property
    def alias_keys(self) -> frozenset[str]:
        """The keys of `variant` that hold a name or an abbreviation."""
        return self.task.alias_keys.union(map(self._qualify_model_key, self.model.alias_keys))

    @property
    def name_indices(self) -> dict[str, int]:
        """The declared index of each named value in `variant`, by key."""
        model_indices = {self._qualify_model_key(key): index for key, index in self.model.name_indices.items()}
        return model_indices | self.task.name_indices

    @property
    def row_name(self) -> str:
        return format_row_name(self.model.name, self.variant)

    @property
    def calls_server(self) -> bool:
        return any(candidate.needs.server for candidate in self.candidates)

    @property
    def is_deterministic(self) -> bool:
        """Whether every seed gives the same predictions."""
        dataset = self.evaluation.dataset
        is_data_seeded = dataset.seed_dependent_splits or dataset.folds or self.task.test_images == "shuffled"
        return not is_data_seeded and all(candidate.needs.deterministic for candidate in self.candidates)

    def find_selected_candidate(self, record: Record | None) -> Candidate | None:
        """Return the only candidate, or the one that the search in `record` selected, or None before the search."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        return next((c for c in self.candidates if record and record.search and c.choice == record.chosen), None)

    def get_candidate(self, record: Record | None) -> Candidate:
        """Return the candidate that the search in `record` selected, or else the first."""
        return self.find_selected_candidate(record) or self.candidates[0]

    def _qualify_model_key(self, key: str) -> str:
        return f"model.{key}" if key in self.task.variant else key

    def __str__(self) -> str:
        return f"{self.row_name} on {self.task.name}, seed {self.seed}"
