"""The cache directory, validated reads of users' files, and atomic writes."""

import json
import os
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.errors import BenchError

MAX_TEXT_BYTES = 2 * 10**9
_TOML_HINTS = {
    "\\": "Write a Windows path with / or in 'single quotes'.",
    "“”‘’": "Use straight quotes.",
    "\xa0": "Replace its non-breaking spaces.",
}


def get_cache_directory() -> Path:
    """Return BENCH_CACHE, or else msa-bench's directory in the user's cache."""
    if directory := os.environ.get("BENCH_CACHE"):
        return Path(directory).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "msa-bench"


def read_text(path: Path, encoding: str | None = None, *, encoding_hint: str = "Save it as UTF-8.") -> str:
    """Return the text of the user's file `path`, without a byte-order mark. `encoding` defaults to UTF-8.

    Every failure raises `BenchError`. The message of a decoding error ends with `encoding_hint`.
    """
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise BenchError(f"{path}: is larger than the limit of {MAX_TEXT_BYTES // 10**9} GB")
        return path.read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise BenchError(f"{path}: not {encoding or 'UTF-8'} text ({error}). {encoding_hint}") from None
    except OSError as error:
        raise BenchError(f"{path}: {error.strerror}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the tables of the TOML file `path`. A syntax error raises `BenchError`, with its likely causes."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hints = [hint for characters, hint in _TOML_HINTS.items() if any(c in text for c in characters)]
        raise BenchError(" ".join([f"{path}: not valid TOML: {error}.", *hints])) from None


def read_json_cache(path: Path) -> dict[str, Any]:
    """Return the entries of the JSON cache file `path`. A missing or corrupt file has none."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError:
        return {}


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def get_file_signature(path: Path) -> str | None:
    """Return a cache key that changes with the content of `path`, or None if it does not exist.

    It includes the inode and its change time, because `cp -p` and archive tools preserve the modification time.
    """
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def walk_files(root: Path) -> Iterator[list[Path]]:
    """Yield the non-hidden files of each directory under `root`, in the same order on every machine."""
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__MACOSX")))
        yield [Path(directory, name) for name in sorted(names) if not name.startswith(".")]
