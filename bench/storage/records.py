"""The schemas of run.json and of timing files. Neither holds sample text, so both can be shared.

The field names are the stored format: see docs/records.md.
"""

import statistics
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from bench.contracts import ClassPrior, Family, Kind, ScoredSplit, TestImages

FORMAT = 1
SERVER_HARDWARE = "a server"
"""The start of the `hardware` of a run whose predictions came from an API."""


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, which sorts chronologically as a string."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Trial(BaseModel):
    """One candidate of a search, with its primary metric on dev."""

    choice: dict[str, Any]
    dev_score: float


class StoredModel(BaseModel):
    format: int = FORMAT


class Record(StoredModel):
    """The content of run.json."""

    status: Literal["complete", "incomplete"] = "incomplete"
    source: Literal["measured", "external"] = "measured"
    identity: str
    group: str
    requested: str
    """When a grid last requested this run. Among competing rows, the leaderboard shows the newest."""

    model: str
    """The row's name, which includes any swept settings."""
    model_name: str | None = None
    """The model's name in the config. It is None in a record of version 0.3 or earlier, and in an external one."""
    variant: dict[str, Any] = {}
    """The swept settings of the model and the task. A named value is stored as its name."""
    name_indices: dict[str, int] = {}
    """The declared index of each named value in `variant`, by key. Reports list the values in that order."""
    preset: str
    settings: dict[str, Any]
    changed: dict[str, Any] = {}
    """The settings that differ from the preset's."""
    family: Family | None = None
    class_prior: ClassPrior | None = None
    """None for predictions that were made elsewhere."""
    labelled_sample_count: int | None = None
    """The number of train and dev samples whose labels the run read."""
    trains_on_dev: bool | None = None
    """The model was fitted on dev too. It is None if the record does not say."""
    deterministic: bool = False
    """Every seed would give the same predictions: the model, the splits and the test images do not depend on it."""
    notes: list[str] = []
    revisions: dict[str, str] = {}
    search: list[Trial] = []
    chosen: dict[str, Any] = {}

    task: str
    task_preset: str
    kind: Kind
    labels: list[str]
    training: str
    images: Literal["pictures", "captions", "none", "unused", "unstated"]
    on: ScoredSplit
    limit: int | None
    test_set: str
    samples: int
    seed: int
    planned_seeds: list[int]
    training_set: str = ""
    """A hash of the training data, the same for every seed."""
    task_variant: str = ""
    """The task's swept settings."""
    train_task: str | None = None
    """The task that supplied the training data, if it is not `task`."""
    test_images: TestImages = "original"
    folds: int | None = None
    """If this is set, `seed` is the fold number."""
    positive_label: str | None = None
    posts: int | None = None
    """The number of distinct posts. If this is None, predictions.jsonl has no `post` or `seen`."""
    seen: int = 0
    """The number of samples whose inputs also occur in train, or in dev if the run selects or trains on it."""

    metrics: dict[str, float] = {}
    parts: dict[str, dict[str, float]] = {}
    counts: dict[str, int] = {}
    label_counts: dict[str, tuple[int, int]] = {}
    """Each label's gold count and predicted count."""
    missing_images: dict[str, int] = {}
    pretraining: dict[str, float] = {}
    facts: dict[str, Any] = {}
    cost: float | None = None
    """In the currency of the user's prices."""
    parameter_count: int | None = None
    """The number of parameters that inference uses. It is None if the model does not run in this process."""

    hardware: str | None = None
    precision: str | None = None
    fit_s: float | None = None
    """The time for loading and fitting, summed over all candidates of a search. None if training was resumed."""
    seconds_per_500: float | None = None
    no_time_reason: str | None = None
    """Why `seconds_per_500` is None, as a clause such as "the run was resumed"."""
    versions: dict[str, str] = {}

    directory: Path | None = Field(default=None, exclude=True)
    """The run directory that the record was read from or written to. It is not stored."""

    @property
    def ran_on_server(self) -> bool:
        return (self.hardware or "").startswith(SERVER_HARDWARE)

    @model_validator(mode="after")
    def _migrate_class_prior(self) -> Self:
        """A record of version 0.3 or earlier has no `class_prior`. Its facts and settings show an estimated one."""
        if self.class_prior is None and self.source == "measured":
            estimated = "prior" in self.facts and self.settings.get("unlabelled")
            self.class_prior = "estimated" if estimated else "uniform"
        return self


class Timing(StoredModel):
    """The result of `bench time`. Times, tokens and cost are scaled to 500 samples."""

    group: str
    """The `group` of the runs in the timed row."""
    requested: str
    task: str
    model: str
    seed: int
    hardware: str
    precision: str | None
    server: bool
    shared: bool
    """Another process used the device."""
    invalid_reason: str | None = None
    """Why the times are not comparable, as a clause. Such a timing is printed, but not stored."""
    samples: int
    repeats_s: list[float]
    latency_s: dict[str, float]
    peak_memory_bytes: int | None
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None
    fit_s: float
    facts: dict[str, Any]

    @property
    def seconds_per_500(self) -> float:
        return statistics.median(self.repeats_s)
