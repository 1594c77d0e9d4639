"""The output directory, which has a directory for each task with its runs and timings."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bench.errors import BenchError
from bench.storage.records import Record, StoredModel, Timing
from bench.storage.run_directory import (
    LOCK_NAME,
    RunDirectory,
    get_run_directory,
    read_stored_model,
    write_stored_model,
)
from bench.system.console import log_message
from bench.system.hashing import hash_values

# The number of characters of an identity or hash that a file name includes.
HASH_PREFIX_LENGTH = 12
_GITIGNORE_HEADER = "# msa-bench: files that can contain post text, and temporary files."
_GITIGNORE_PATTERNS = (
    "/answers-*.jsonl",
    "/*/*-seed*/details.jsonl",
    "/*/*-seed*/error.log",
    "/*/*-seed*/scratch/",
    "/*/*-seed*/weights/",
    "/.jobs/",
    "/.replaced/",
    ".force",
    LOCK_NAME,
)


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._logged_errors: set[str] = set()

    def create_root(self) -> None:
        """Create the output directory, and add to its .gitignore, once, the files that can contain post text."""
        self.root.mkdir(parents=True, exist_ok=True)
        file = self.root / ".gitignore"
        content = file.read_bytes() if file.exists() else b""
        if _GITIGNORE_HEADER.encode() not in content:
            with file.open("a", encoding="utf-8", newline="\n") as stream:
                stream.write("\n" * bool(content) + "\n".join([_GITIGNORE_HEADER, *_GITIGNORE_PATTERNS, ""]))

    def archive_run(self, directory: RunDirectory) -> None:
        """Move the files of `directory` into a new directory under .replaced, which no report reads."""
        # The record moves first, so that an interruption leaves no complete record without predictions.
        if paths := sorted(directory.path.glob("[!.]*"), key=lambda path: path.suffix != ".json"):
            parent = self.root / ".replaced" / directory.path.parent.name
            parent.mkdir(parents=True, exist_ok=True)
            archive = Path(tempfile.mkdtemp(prefix=f"{directory.path.name}-", dir=parent))
            archive.chmod(parent.stat().st_mode)
            for path in paths:
                path.rename(archive / path.name)
            log_message(f"  The previous run is kept in {archive}")

    def resolve_run_directory(
        self, task: str, model: str, seed: int, identity: str
    ) -> tuple[RunDirectory, Record | None]:
        """Return the directory of a run, and its record if it has one.

        A directory whose record is unreadable is left unmodified, and the run gets one with an "-again" suffix.
        """
        attempt = 1
        while True:
            suffix = f"-again{attempt}" if attempt > 1 else ""
            name = f"{slugify_name(model)}-seed{seed}{suffix}-{identity[:HASH_PREFIX_LENGTH]}"
            directory = RunDirectory(self.root / slugify_name(task) / name)
            try:
                return directory, directory.read_record()
            except BenchError as error:
                self._log_once(error)
                attempt += 1

    def find_complete_record(self, identity: str) -> Record | None:
        """Return the record of a complete, recoverable run with `identity`, under any model or task name."""
        complete = self.iterate_complete_records(identity)
        return next((record for record in complete if get_run_directory(record).is_recoverable(record)), None)

    def iterate_complete_records(self, identity: str) -> Iterator[Record]:
        """Yield the records of the complete runs with `identity`, under any model or task name."""
        return (record for record in self.iterate_records_by_identity(identity) if record.status == "complete")

    def iterate_records_by_identity(self, identity: str) -> Iterator[Record]:
        """Yield the records of the runs with `identity`, complete or not, under any model or task name."""
        candidates = self.iterate_records(f"*-{identity[:HASH_PREFIX_LENGTH]}")
        return (record for record in candidates if record.identity == identity)

    def rename_row(self, member: Record, row_fields: Mapping[str, Any]) -> None:
        """Apply `row_fields`, whose "model" is the new name, to the runs and timings of the row that has `member`.

        A run that already has a directory under that name is left unmodified.
        """
        row_name = row_fields["model"]
        key = member.task, member.model, member.group
        for record in list(self.iterate_records(f"{slugify_name(member.model)}-seed*")):
            if (record.task, record.model, record.group) == key:
                target = self.resolve_run_directory(record.task, row_name, record.seed, record.identity)[0]
                if not target.path.exists():
                    get_run_directory(record).path.rename(target.path)
                    target.write_record(record.model_copy(update=row_fields))
        for timing in self.read_timings():
            if (timing.task, timing.model, timing.group) == key:
                self.write_timing(timing.model_copy(update={"model": row_name}))
                self._get_timing_file(timing).unlink(missing_ok=True)

    def iterate_records(self, pattern: str = "*") -> Iterator[Record]:
        """Yield the readable records whose directory name matches the glob `pattern`."""
        for path in sorted(self.root.glob(f"[!.]*/{pattern}/")):
            if record := self._try_read(RunDirectory(path).read_record):
                yield record

    def read_timings(self) -> list[Timing]:
        """Return the readable timings of all tasks."""
        files = sorted(self.root.glob("*/*.timing.json"))
        return [timing for file in files if (timing := self._try_read(partial(read_stored_model, file, Timing)))]

    def write_timing(self, timing: Timing) -> None:
        """Write `timing`. It replaces an earlier timing of the same row on the same hardware."""
        write_stored_model(self._get_timing_file(timing), timing)

    def _get_timing_file(self, timing: Timing) -> Path:
        key = hash_values(timing.group, timing.hardware)[:HASH_PREFIX_LENGTH]
        return self.root / slugify_name(timing.task) / f"{slugify_name(timing.model)}-{key}.timing.json"

    def _try_read[M: StoredModel](self, read: Callable[[], M | None]) -> M | None:
        try:
            return read()
        except BenchError as error:
            self._log_once(error)
            return None

    def _log_once(self, error: BenchError) -> None:
        if str(error) not in self._logged_errors:
            self._logged_errors.add(str(error))
            log_message(f"Skipping a record: {error}")


def slugify_name(name: str) -> str:
    """Return a short file name for `name`. Different names get different ones, even on case-insensitive systems."""
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return name if slug == name else f"{slug}-{hash_values(name)[:6]}".lstrip("-")
