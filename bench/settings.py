"""Typed settings: the base class, field types for paths and checkpoints, and validation messages."""

import os
from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from bench.errors import BenchError, describe_unknown_name


@dataclass(frozen=True)
class Directories:
    """The directories that relative paths in settings are resolved against."""

    config: Path
    """The directory of the config file."""
    data: Path
    """The directory that `bench data fetch` downloads into."""


def get_directories(info: ValidationInfo) -> Directories:
    """Return the directories in the validation context of `info`. They default to the working directory."""
    return info.context or Directories(Path.cwd(), Path.cwd() / "data")


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    if min(str(path)) < " ":  # TOML parses "data\train.csv" with a tab in it
        raise ValueError(f"{str(path)!r} has a control character. Write a Windows path with / or in 'single quotes'.")
    return get_directories(info).config / path.expanduser()


def _require_existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


def _resolve_checkpoint(name: str, info: ValidationInfo) -> str:
    local_path = _resolve_path(Path(name), info)
    if local_path.is_dir() or name.startswith((".", "/", "~")):
        return str(_require_existing(local_path))
    return name


def _serialize_path(value: str | Path, info: SerializationInfo) -> str:
    """Return `value` relative to the config directory, or else its last component: records hold no absolute path."""
    if info.context is None or not Path(value).is_absolute():
        return str(value)
    path = Path(os.path.normpath(value))
    base = info.context["config_directory"]
    return path.relative_to(base).as_posix() if base and path.is_relative_to(base) else path.name


AnyPath = Annotated[Path, AfterValidator(_resolve_path), PlainSerializer(_serialize_path, when_used="json")]
"""A path, relative to the config file."""

InputPath = Annotated[AnyPath, AfterValidator(_require_existing)]
"""A file or directory that a model reads. Its content is part of a run's identity."""

Checkpoint = Annotated[str, AfterValidator(_resolve_checkpoint), PlainSerializer(_serialize_path, when_used="json")]
"""A Hugging Face Hub name, or a local directory."""


class Settings(BaseModel):
    """The base class of an adapter's settings. Unknown keys are rejected."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    transport_fields: ClassVar[frozenset[str]] = frozenset()
    """The fields that cannot change a prediction. They are excluded from a run's identity and record."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(describe_unknown_name("key", key, cls.model_fields))
        return values

    @classmethod
    def parse_values(cls, values: Mapping[str, Any], location: str, directories: Directories | None = None) -> Self:
        """Return validated settings, with paths resolved against `directories`.

        Invalid `values` raise `BenchError`, whose message starts with `location`.
        """
        try:
            return cls.model_validate(values, context=directories)
        except ValidationError as error:
            raise BenchError(f"{location}: {format_validation_error(error)}") from None

    def dump_portable(self, config_directory: Path | None = None) -> dict[str, Any]:
        """Return JSON values without the transport fields. Paths are relative to `config_directory`, or bare names."""
        return self.model_dump(
            mode="json", exclude=set(self.transport_fields), context={"config_directory": config_directory}
        )

    def iterate_paths(self) -> Iterator[Path]:
        """Yield the path in each field, including those of nested settings and excluding transport fields."""
        for name, value in self:
            if isinstance(value, Settings):
                yield from value.iterate_paths()
            elif isinstance(value, Path) and name not in self.transport_fields:
                yield value


def iterate_leaves(value: Any) -> Iterator[Any]:
    """Yield the scalars in `value`, at any depth of models, dataclasses and collections, except transport fields."""
    children: Collection[Any]
    if isinstance(value, BaseModel):
        children = [item for name, item in value if name not in getattr(value, "transport_fields", ())]
    elif is_dataclass(value) and not isinstance(value, type):
        children = [getattr(value, field.name) for field in fields(value)]
    elif isinstance(value, Mapping):
        children = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, Set):
        children = sorted(value, key=str)
    elif isinstance(value, Collection) and not isinstance(value, str | bytes):
        children = value
    else:
        yield value
        return
    for child in children:
        yield from iterate_leaves(child)


def format_validation_error(error: ValidationError) -> str:
    """Return the first problem in `error` as one line. Pydantic's own text would print inputs, including API keys."""
    problem = error.errors()[0]
    # A union adds the name of each member type to the location. Those names are not keys.
    keys = [str(key) for key in problem["loc"] if "[" not in str(key) and key not in ("int", "str", "float")]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = describe_unknown_name("value", str(problem["input"]), choices)
    elif problem["type"] == "missing":
        message = "this key is required"
    return f"{'.'.join(keys)}: {message}" if keys else message
