"""Finds the preset or adapter file that a name in the config refers to. No adapter is imported here."""

import os
from collections.abc import Sequence
from pathlib import Path

from bench import registry
from bench.config.adapter_classes import AdapterClass
from bench.config.schema import Config
from bench.errors import BenchError, describe_unknown_name
from bench.registry import FILE_TASK_PRESET, Group, Preset

# A table without `use` that has one of these keys defines a task on the user's files.
_FILE_TASK_KEYS = {"kind", "train", "test", "file", "huggingface"}


def describe_location(config: Config, group: Group, name: str) -> str:
    """Return the prefix of error messages about the table [GROUP.NAME] of `config`."""
    return f"{config.path}: [{group}.{name}]"


def check_name(config: Config, group: Group, name: str, extra_names: Sequence[str] = ()) -> None:
    """Raise `BenchError` unless `name` is a preset or table of `group`, an adapter file, or one of `extra_names`."""
    names = [*registry.list_preset_names(group), *config.get_tables(group), *extra_names]
    if name not in names and not _find_adapter_file(config, name):
        raise BenchError(describe_unknown_name(group.removesuffix("s"), name, dict.fromkeys(names)))


def find_preset(config: Config, group: Group, name: str) -> tuple[str, Preset]:
    """Return the name of the preset that `name` is based on, and that preset. Other adapters get an empty one."""
    check_name(config, group, name)
    presets = registry.get_presets(group)
    table = config.get_tables(group).get(name, {})
    preset_name = str(table.get("use", name))
    if isinstance(table.get("use"), AdapterClass):
        return f"class {preset_name}", Preset(preset_name)  # no registered preset has this name
    if preset_name in presets:
        return preset_name, presets[preset_name]
    if "use" not in table and FILE_TASK_PRESET in presets and _FILE_TASK_KEYS & table.keys():
        return FILE_TASK_PRESET, presets[FILE_TASK_PRESET]
    if (file := _find_adapter_file(config, preset_name)) or ("use" in table and ":" in preset_name):
        return preset_name, Preset(file or preset_name)
    problem = describe_unknown_name(group.removesuffix("s"), preset_name, registry.list_preset_names(group))
    required_keys = "`use`" if group == "models" else "`use`, or `kind`, `train` and `test`"
    remedy = "" if "use" in table else f" A new name needs {required_keys}."
    raise BenchError(f"{describe_location(config, group, name)}: {problem}{remedy}")


def _find_adapter_file(config: Config, name: str) -> str | None:
    """Return an absolute reference if `name` is "file.py", "file.py:Class", or the stem of a file beside the config."""
    if name.endswith(".py") or ".py:" in name:
        return str(config.directories.config / Path(name).expanduser())
    file = config.directories.config / f"{name}.py"
    return str(file) if os.path.isfile(file) else None  # noqa: PTH113 (Path.is_file raises for a very long name)


def make_name_relative(name: str, config_directory: Path) -> str:
    """Return `name` relative to `config_directory` if it is an adapter file: row names hold no absolute path."""
    return os.path.relpath(name, config_directory) if Path(name).is_absolute() and ".py" in name else name
