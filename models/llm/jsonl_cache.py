"""Append-only JSON Lines files, for results that are expensive to compute, such as API replies and captions."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any


class JsonlLog:
    """A file of JSON objects that several processes append to. If `path` is None, nothing is stored."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._offset = 0

    def read_new_objects(self) -> list[dict[str, Any]]:
        """Return the objects that were appended since the previous call."""
        if not (self.path and self.path.exists()):
            return []
        with self.path.open("rb") as file:
            file.seek(self._offset)
            content = file.read()
        lines = content.split(b"\n")
        objects = list(map(_parse_object, lines))
        # Another process may still be writing an invalid last line, so the next call reads it again.
        self._offset += len(content) - (len(lines[-1]) if objects[-1] is None else 0)
        return list(filter(None, objects))

    def append_object(self, value: dict[str, Any]) -> None:
        """Append `value` to the file at once."""
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.write(b"\n" + json.dumps(value).encode())  # the leading newline terminates any partial line


class JsonlCache:
    """Each line of the file at `path` is `{key: value}`. If `path` is None, entries are kept in memory only."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.entries: dict[str, Any] = {}
        self._log = JsonlLog(path)
        self._lock = threading.Lock()
        self.load_new_entries()

    def load_new_entries(self) -> None:
        """Add to `entries` what any process has appended since the previous call. This method is thread-safe."""
        with self._lock:
            for entry in self._log.read_new_objects():
                self.entries |= entry

    def add_entry(self, key: str, value: object) -> None:
        """Store `value` under `key`, and append it to the file at once. This method is thread-safe."""
        with self._lock:
            self.entries[key] = value
            self._log.append_object({key: value})


def _parse_object(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):  # a partial line, written by a process that was killed
        if isinstance(value := json.loads(line), dict):
            return value
    return None
