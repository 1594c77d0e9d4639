"""The settings of a task that reads the user's files or a Hugging Face dataset."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bench.settings import AnyPath, Checkpoint

from .task_settings import TaskSettings

Column = Literal["id", "text", "label", "image", "caption", "aspect", "aspects", "part"]
SplitName = Literal["train", "dev", "test"]
Share = Annotated[float, Field(gt=0, lt=1)]


def _convert_to_label_map(labels: object) -> object:
    if isinstance(labels, dict):
        return {value: str(label) for value, label in labels.items()}
    return {str(label): str(label) for label in labels} if isinstance(labels, list) else labels


def _check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    return encoding


class FileSettings(TaskSettings):
    train: AnyPath | None = None
    dev: AnyPath | None = None
    test: AnyPath | None = None
    file: AnyPath | None = None
    huggingface: Checkpoint | None = None
    subset: str | None = None
    revision: str | None = None
    splits: dict[SplitName, str] | None = None
    """Maps standard split names to those of the Hugging Face dataset."""

    test_share: Share = 0.2
    dev_share: Share = 0.1
    folds: int | None = Field(default=None, ge=2, le=100)
    group: str | None = None
    """A column name. Rows with the same value in it go to the same split."""
    split_seed: int = 34
    """It is independent of the run's seed, so that all seeds share one split, as with a published dataset."""

    columns: dict[Column, str] = Field(default_factory=dict)
    """Maps standard column names to those in the files."""
    labels: Annotated[dict[str, str], BeforeValidator(_convert_to_label_map)] | None = None
    """A list of labels, or a table that maps each value in the files to its label."""
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None

    @model_validator(mode="after")
    def _check_data_source(self) -> Self:
        sources = [self.train or self.dev or self.test, self.file, self.huggingface]
        if sum(map(bool, sources)) != 1 or bool(self.train) != bool(self.test) or (self.dev and not self.train):
            raise ValueError("set exactly one data source: `train` and `test`; `file`, to be split; or `huggingface`")
        if not self.huggingface and (self.subset or self.revision or self.splits):
            raise ValueError("`subset`, `revision` and `splits` require `huggingface`")
        if self.splits and self.splits.keys() not in ({"train"}, {"train", "test"}, {"train", "dev", "test"}):
            raise ValueError(
                f"`splits` has the keys {', '.join(self.splits)}. Set train only, train and test, or all three."
            )
        if self.folds and "test_share" in self.model_fields_set:
            raise ValueError("set `folds` or `test_share`, not both")
        return self
