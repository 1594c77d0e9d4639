"""The structure of bench.toml."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, InstanceOf, field_validator

from bench.config.adapter_classes import AdapterClass
from bench.config.overrides import Values, flatten_keys
from bench.contracts import ClassPrior, TestImages
from bench.errors import BenchError, describe_unknown_name
from bench.registry import Group
from bench.settings import AnyPath, Directories, Settings

PrecisionChoice = Literal["auto", "float32", "bfloat16", "float16", "int8"]
Choices = dict[str, Annotated[list[Any], Field(min_length=1)]]


def _check_devices(names: str) -> str:
    for name in map(str.strip, names.split(",")):
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
            raise ValueError(describe_unknown_name("device", name, ["auto", "cpu", "cuda", "cuda:0", "mps"]))
    return names


def _check_commit(revision: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", revision):
        raise ValueError(f"{revision!r} is not a 40-digit commit hash. Copy it from `revisions` in a run.json.")
    return revision


class RunSettings(Settings):
    """The [run] table."""

    models: list[str] = Field(default_factory=list)
    tasks: list[str] = Field(default_factory=list)
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(default=[5, 13, 22, 34, 42], min_length=1)
    limit: int | None = Field(default=None, ge=1)
    device: Annotated[str, AfterValidator(_check_devices)] = "auto"
    """One device, or several separated by commas, over which the runs are distributed."""
    precision: PrecisionChoice = "auto"
    data: AnyPath | None = None
    out: AnyPath | None = None
    keep_weights: bool = False
    cited: AnyPath | None = None
    """A table of results from other papers."""

    @property
    def devices(self) -> list[str]:
        return [name.strip() for name in self.device.split(",")]


class SlurmSettings(Settings):
    """The [slurm] table: the resources that each run's job requests."""

    executor: Literal["slurm", "local"] = "slurm"
    partition: str | None = None
    gpus: int = Field(default=1, ge=0)
    cpus: int = Field(default=4, ge=1)
    memory_gb: int | None = Field(default=32, ge=1)
    minutes: int = Field(default=240, ge=1)
    parallel: int = Field(default=16, ge=1)
    setup: list[str] = Field(default_factory=list)
    """Shell commands that run before the job, such as `module load cuda`."""
    options: dict[str, str | int] = Field(default_factory=dict)
    """Further sbatch options, such as `account`."""


class ConfigFile(Settings):
    """The top-level tables. A model's or task's table is validated when its adapter is resolved."""

    run: Values = Field(default_factory=dict)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    models: dict[str, Values] = Field(default_factory=dict)
    tasks: dict[str, Values] = Field(default_factory=dict)
    revisions: dict[str, Annotated[str, AfterValidator(_check_commit)]] = Field(default_factory=dict)
    """Maps Hub checkpoint names to the commits that override their pins."""


class TaskKeys(Settings):
    """The keys of a [tasks.NAME] table that are not passed to the adapter."""

    use: str | InstanceOf[AdapterClass] | None = None
    sweep: Values = Field(default_factory=dict)


class ModelKeys(TaskKeys):
    """The keys of a [models.NAME] table that are not passed to the adapter."""

    search: Choices = Field(default_factory=dict)
    per_task: dict[str, Values] = Field(default_factory=dict)

    @field_validator("search", mode="before")
    @classmethod
    def _flatten_choices(cls, choices: object) -> object:
        return flatten_keys(choices) if isinstance(choices, dict) else choices


class StudySettings(Settings):
    """Applies to every task whose adapter has no setting with the same name."""

    train_task: str | None = None
    test_images: TestImages = "original"


class ClassPriorSettings(Settings):
    """Applies to every model whose adapter has no `class_prior` setting."""

    class_prior: ClassPrior = "uniform"


@dataclass(frozen=True)
class Config:
    """A loaded config file. `run` includes the overrides from command-line options or `Bench` arguments."""

    path: Path
    file: ConfigFile
    run: RunSettings
    directories: Directories

    @property
    def output_directory(self) -> Path:
        return self.run.out or self.directories.config / "runs"

    def override_run(self, **values: Any) -> Config:
        """Return a copy in which `values` replace fields of `run`. They are not validated."""
        return replace(self, run=self.run.model_copy(update=values))

    def get_tables(self, group: Group) -> dict[str, Values]:
        """Return the [GROUP.NAME] tables of `group`, by name."""
        return {"models": self.file.models, "tasks": self.file.tasks}.get(group, {})

    def select_name(self, category: Literal["model", "task"], name: str | None) -> str:
        """Return `name`, or else the only model or task of the grid. If it has several, raise `BenchError`."""
        if name is not None:
            return name
        names = self.run.models if category == "model" else self.run.tasks
        if len(names) != 1:
            raise BenchError(f"name a {category} with --{category}" + (f": {', '.join(names)}" if names else ""))
        return names[0]
