"""The files of one run: run.json, predictions.jsonl, details.jsonl, and any weights."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bench.contracts import Aspect, Prediction
from bench.errors import BenchError
from bench.scoring.outcomes import Outcome
from bench.settings import format_validation_error
from bench.storage.records import FORMAT, Record, StoredModel
from bench.system.files import get_file_signature, write_text

COMPLETE_RECORD_NAME = "run.json"
# An incomplete run has another file name, so that copying its directory over a complete run loses nothing.
INCOMPLETE_RECORD_NAME = "started.json"
LOCK_NAME = ".lock"
_PREDICTION_DEFAULTS = {item.name: item.default for item in fields(Prediction)}


@dataclass(frozen=True)
class RunDirectory:
    path: Path
    _valid_versions: set[tuple[str | None, int]] = field(default_factory=set, init=False, repr=False, compare=False)
    """The file signatures and sample counts with which predictions.jsonl has been parsed without error."""

    @property
    def details_file(self) -> Path:
        """Complete predictions, with prompts and raw answers. A line is appended as each one arrives."""
        return self.path / "details.jsonl"

    @property
    def predictions_file(self) -> Path:
        return self.path / "predictions.jsonl"

    @property
    def scratch_directory(self) -> Path:
        """The state from which an interrupted run resumes."""
        return self.path / "scratch"

    @property
    def force_marker(self) -> Path:
        """It exists from `bench run --force` until the new run starts, so that worker processes see the request."""
        return self.path / ".force"

    def find_weights(self) -> Path | None:
        """Return the directory that the model's `save` wrote, or None if it does not exist."""
        return next(filter(Path.is_dir, [self.path / "weights", self.scratch_directory / "weights"]), None)

    def read_record(self) -> Record | None:
        """Return the complete record, or else the incomplete one, or None. A corrupt one raises `BenchError`."""
        for name in (COMPLETE_RECORD_NAME, INCOMPLETE_RECORD_NAME):
            if record := read_stored_model(self.path / name, Record):
                record.directory = self.path
                return record
        return None

    def write_record(self, record: Record) -> None:
        """Write `record` under the file name for its status, and remove the file for the other status."""
        names = [COMPLETE_RECORD_NAME, INCOMPLETE_RECORD_NAME]
        current_name, other_name = names if record.status == "complete" else reversed(names)
        write_stored_model(self.path / current_name, record)
        (self.path / other_name).unlink(missing_ok=True)
        record.directory = self.path

    def write_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        """Write `outcomes` to predictions.jsonl."""
        write_text(self.predictions_file, "".join(outcome.format_line() for outcome in outcomes))

    def read_outcomes(self, sample_count: int) -> list[Outcome]:
        """Return the outcomes in predictions.jsonl. Raise `BenchError` unless it has `sample_count` valid lines."""
        file = self.predictions_file
        try:
            rows = json.loads(b"[%s]" % b",".join(file.read_bytes().splitlines()))  # faster than a call for each line
            outcomes = [*map(Outcome.from_json, rows)]
        except OSError as error:
            raise BenchError(f"{file}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError) as error:
            raise BenchError(f"{file} is damaged ({error})") from None
        if len(outcomes) != sample_count:
            raise BenchError(f"{file} is damaged (it has {len(outcomes)} of {sample_count} samples)")
        return outcomes

    def describe_damage(self, record: Record) -> str | None:
        """Return why the predictions of the complete `record` cannot be read, or None if they can."""
        version = get_file_signature(self.predictions_file), record.samples
        try:
            if version not in self._valid_versions:
                self.read_outcomes(record.samples)
                self._valid_versions.add(version)
        except BenchError:
            return f"{self.predictions_file.name} is {'damaged' if self.predictions_file.exists() else 'missing'}"
        return None

    def is_recoverable(self, record: Record) -> bool:
        """Return whether predictions.jsonl or details.jsonl has every prediction of the complete `record`."""
        return not self.describe_damage(record) or len(self.read_details()) >= record.samples

    def discard_fit(self) -> None:
        """Delete the predictions and weights of an earlier fit, so that they cannot mix with those of a new one."""
        self.details_file.unlink(missing_ok=True)
        while weights_directory := self.find_weights():
            shutil.rmtree(weights_directory)

    def keep_weights(self) -> None:
        """Move any saved weights out of the scratch directory."""
        if weights_directory := self.find_weights():
            weights_directory.rename(self.path / "weights")

    def remove_scratch(self) -> None:
        """Delete the files that only an incomplete run needs."""
        (self.path / INCOMPLETE_RECORD_NAME).unlink(missing_ok=True)  # an interrupted `write_record` leaves it
        shutil.rmtree(self.scratch_directory, ignore_errors=True)

    def read_details(self) -> dict[str, Prediction]:
        """Return the predictions in details.jsonl, by id."""
        predictions = {}
        for line in self.details_file.read_bytes().split(b"\n") if self.details_file.exists() else ():
            # A kill or a full disk can truncate a line. That sample is predicted again.
            with suppress(ValueError, TypeError, AttributeError):
                row = json.loads(line)
                aspects = tuple(map(Aspect.from_values, row.pop("aspects", ())))
                predictions[row["id"]] = Prediction(**row, aspects=aspects)
        return predictions

    @contextmanager
    def open_details(self) -> Iterator[Callable[[Prediction], None]]:
        """Yield the function that appends a prediction to details.jsonl."""
        with self.details_file.open("a", encoding="utf-8", newline="\n", buffering=1) as file:
            if self.details_file.read_bytes()[-1:] not in (b"", b"\n"):
                file.write("\n")

            def append_prediction(prediction: Prediction) -> None:
                row: dict[str, Any] = {
                    key: value
                    for key, default in _PREDICTION_DEFAULTS.items()
                    if (value := getattr(prediction, key)) != default
                }
                if prediction.aspects:
                    row["aspects"] = [aspect.to_values() for aspect in prediction.aspects]
                file.write(json.dumps(row) + "\n")

            yield append_prediction

    def copy_predictions(self, source: RunDirectory) -> None:
        """Copy predictions.jsonl and details.jsonl from `source`."""
        self.path.mkdir(parents=True, exist_ok=True)
        for file in source.path.glob("*.jsonl"):
            shutil.copyfile(file, self.path / file.name)


def get_run_directory(record: Record) -> RunDirectory:
    """Return the directory of `record`, which must have been read from disk or written to it."""
    assert record.directory
    return RunDirectory(record.directory)


def read_record_outcomes(record: Record) -> list[Outcome]:
    """Return the outcomes of the stored `record`. Missing or corrupt predictions raise `BenchError`."""
    return get_run_directory(record).read_outcomes(record.samples)


def read_stored_model[M: StoredModel](file: Path, model_type: type[M]) -> M | None:
    """Return the content of `file` as a `model_type`, or None if it does not exist.

    A corrupt file, or one with a newer format, raises `BenchError`.
    """
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise BenchError(f"{file} has format {content['format']}, from a newer msa-bench")
        return model_type.model_validate(content)
    except FileNotFoundError, NotADirectoryError:
        return None
    except (ValueError, TypeError, KeyError) as error:
        cause = format_validation_error(error) if isinstance(error, ValidationError) else error
        raise BenchError(f"{file} is damaged ({cause})") from None


def write_stored_model(file: Path, model: StoredModel) -> None:
    """Write `model` to `file` as JSON, atomically."""
    write_text(file, json.dumps(model.model_dump(), indent=1) + "\n")
