"""Prevents a report from overwriting a file that bench reads."""

from pathlib import Path

from bench.config.schema import Config
from bench.errors import BenchError
from bench.planning.named_files import iterate_config_paths

_DOCUMENT_SUFFIXES = {".md", ".tex", ".html", ".svg"}
# Reports and datasets share these suffixes, so the content decides.
_TABLE_SUFFIXES = {".csv", ".json"}
_REPORT_KEYS = (b'"task"', b'"model"')
_HEADER_BYTE_COUNT = 4096


def check_report_path(config: Config, path: Path, *, is_generated: bool = False) -> None:
    """Raise `BenchError` if `path` exists and is an input of `config`, a stored run's file, or a dataset.

    `is_generated` marks a file of the output directory, which is rewritten even if its content is corrupt.
    """
    if path.is_file() and (reason := _describe_input(config, path, is_generated)):
        raise BenchError(f"refusing to overwrite {path}: {reason}. Write the report to another path.")


def _describe_input(config: Config, path: Path, is_generated: bool) -> str | None:
    named_paths = [config.path, config.directories.data, *iterate_config_paths(config)]
    if any(named.exists() and named.samefile(path) for named in named_paths):
        return f"it is an input of {config.path}"
    if path.with_name("run.json").exists() or path.name.endswith(".timing.json"):
        return "it belongs to a stored run"
    suffix = path.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        return (
            None if is_generated or _is_table_report(path) else "it is not a leaderboard report, and may be a dataset"
        )
    if suffix not in _DOCUMENT_SUFFIXES and any(path.resolve().is_relative_to(p.resolve()) for p in named_paths):
        return f"it is in an input directory of {config.path}"
    return None


def _is_table_report(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTE_COUNT)
    return not header.removeprefix(b"\xef\xbb\xbf").strip(b"[] \r\n") or all(key in header for key in _REPORT_KEYS)
