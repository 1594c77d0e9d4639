"""Finds the files and directories that a config or a plug-in's settings name, in a field of any type."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from bench.config.schema import Config
from bench.settings import Settings, iterate_leaves
from bench.system.files import get_file_signature, walk_files


def list_named_paths(settings: Settings, config: Config) -> list[Path]:
    """Return the existing path that each string or `Path` in `settings` denotes, in field order.

    A relative one is looked up in the config directory and in the working directory. A directory that contains the
    config or the output directory is excluded: every run changes it, and a value such as "/" is rarely meant as a path.
    """
    excluded = [config.directories.config.resolve(), config.output_directory.resolve()]
    paths = []
    for name in _iterate_path_names(settings):
        for path in dict.fromkeys([config.directories.config / name, Path.cwd() / name]):
            if path.is_file() or (path.is_dir() and not any(d.is_relative_to(path.resolve()) for d in excluded)):
                paths.append(path)
    return paths


def iterate_config_paths(config: Config) -> Iterator[Path]:
    """Yield each existing path that a string in `config` could denote. No adapter is imported."""
    inputs = [config.file.models, config.file.tasks, config.run.models, config.run.tasks, config.run.cited]
    for name in filter(None, _iterate_path_names(inputs)):
        for candidate in (name, f"{name.partition('.py:')[0]}.py"):
            pattern = glob.escape(str(config.directories.config / candidate)).replace("{seed}", "[0-9]*")
            yield from map(Path, glob.glob(pattern))  # noqa: PTH207


def _iterate_path_names(values: object) -> Iterator[str]:
    """Yield each string or `Path` in `values` that is a valid path, with "~" expanded."""
    for value in iterate_leaves(values):
        if isinstance(value, str | Path) and "\0" not in str(value):
            yield os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def read_file_signatures(paths: list[Path]) -> dict[Path, str | None]:
    """Return the signature of each file that is in `paths` or under one of them."""
    return {file: get_file_signature(file) for path in paths for file in _iterate_files(path)}


def _iterate_files(path: Path) -> Iterator[Path]:
    for files in walk_files(path) if path.is_dir() else [[path]]:
        yield from files
