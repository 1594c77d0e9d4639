"""Loads bench.toml and applies command-line options to it."""

import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from bench.config.adapter_classes import AdapterClass, convert_python_values, register_class, wrap_class
from bench.config.lookup import find_preset, make_name_relative
from bench.config.overrides import Values
from bench.config.schema import Config, ConfigFile, RunSettings
from bench.errors import BenchError
from bench.registry import Group
from bench.settings import Directories
from bench.system.files import get_cache_directory, read_toml

DEFAULT_CONFIG = Path("bench.toml")
DEMO_CONFIG = Path(__file__).with_name("demo.toml")
# The `path` of a config that was given as a dict. Error messages show it.
DICT_CONFIG = Path("<config>")


def load_config(source: Path | Mapping[str, Any] | None = None, options: Mapping[str, Any] | None = None) -> Config:
    """Return the config in `source`, a file or its tables. It defaults to ./bench.toml and then to the demo.

    `options` override the keys of its [run] table. An option that is None or an empty list is ignored. A model, a task
    or a `use` may be an adapter class.
    """
    if isinstance(source, Mapping):
        path, tables = DICT_CONFIG, convert_python_values(source)
    else:
        path = source or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else DEMO_CONFIG)
        tables = read_toml(path)
    file = ConfigFile.parse_values(tables, str(path))
    options = dict(options or {})
    for key, group_tables in (("models", file.models), ("tasks", file.tasks)):
        for run_values in (file.run, options):
            _replace_classes(run_values, key, group_tables)
        _wrap_classes(group_tables)
    RunSettings.parse_values(file.run, f"{path}: [run]")  # so that an error in the file is not blamed on an option
    config_directory = Path.cwd() if path in (DEMO_CONFIG, DICT_CONFIG) else path.resolve().parent
    default_data = Path(os.environ.get("BENCH_DATA") or get_cache_directory() / "data").expanduser().absolute()

    overrides = {key: value for key, value in options.items() if value not in (None, [])}
    # A path in an option is relative to the working directory, not to the config file.
    overrides |= {key: Path(overrides[key]).expanduser().absolute() for key in overrides.keys() & {"data", "out"}}
    run = RunSettings.parse_values(file.run | overrides, "options", Directories(config_directory, default_data))
    config = Config(path, file, run, Directories(config_directory, run.data or default_data)).override_run(
        models=[make_name_relative(name, config_directory) for name in run.models],
        tasks=[make_name_relative(name, config_directory) for name in run.tasks],
    )
    for group in ("models", "tasks"):
        for name in config.get_tables(group):  # a table with a mistyped name would otherwise be ignored silently
            find_preset(config, group, name)
    return config


def add_adapter_class(config: Config, group: Group, adapter_class: type) -> str:
    """Return the name of `adapter_class` in `config`, and add a table of `group` for it if it has none."""
    tables = config.get_tables(group)
    for table in tables.values():
        table.update({"use": table["use"].definition} if isinstance(table.get("use"), AdapterClass) else {})
    name: str = register_class(tables, adapter_class)
    _wrap_classes(tables)
    return name


def _wrap_classes(tables: Mapping[str, Values]) -> None:
    for table in tables.values():
        if "use" in table:
            table["use"] = wrap_class(table["use"])


def _replace_classes(run_values: MutableMapping[str, Any], group: str, tables: dict[str, Values]) -> None:
    """Replace each class in the list `run_values[group]` with the name of its table in `tables`."""
    if isinstance(entries := run_values.get(group), list):
        names = run_values[group] = [register_class(tables, entry) for entry in entries]
        for name, entry in zip(names, entries, strict=True):
            if isinstance(entry, type) and tables[name]["use"] is not entry:
                raise BenchError(f"two classes in `{group}` are named {name!r}. Give each a table with `use`.")
