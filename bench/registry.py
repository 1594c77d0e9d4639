"""Discovers presets through entry points. A preset's adapter is imported only when it is used."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal

from bench.system.console import log_message
lazy from bench.contracts import Family

Group = Literal["models", "tasks", "corpora"]

FILE_TASK_PRESET = ""
"""The name of the task preset for a [tasks.NAME] table that has no `use`."""


@dataclass(frozen=True)
class Preset:
    """An adapter and its default settings."""

    adapter: str
    """A reference of the form "module:Class" or "file.py:Class"."""
    summary: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    per_task: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """A model's setting overrides, by task name."""
    fixed: tuple[str, ...] = ()
    """The settings that a config may not override."""
    baseline: bool = False
    """The model is added to every grid."""
    published: str | None = None
    """For a task: a "module:name" reference to a mapping from task name to its `PublishedResult` rows."""
    per_kind: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """A model's setting overrides, by task kind. `per_task` takes precedence."""
    family: Family | None = None
    """A model's family. The default is its adapter's."""
    reference: bool = False
    """The leaderboard's summary compares the other models with this one."""


@cache
def get_presets(group: Group) -> Mapping[str, Preset]:
    """Return the presets of `group` by name. Built-in presets take precedence.

    An entry point refers to a mapping of presets, or to one adapter class, which gets the entry point's name.
    """
    presets: dict[str, Preset] = {}
    points = entry_points(group=f"bench.{group}")
    for point in sorted(points, key=lambda point: (not point.value.startswith("bench."), point.value)):
        try:
            target = point.load()
        except Exception as error:  # one broken package must not stop every command
            log_message(f"Skipping the plug-in {point.value}: {type(error).__name__}: {error}")
            continue
        for name, preset in (target if isinstance(target, Mapping) else {point.name: Preset(point.value)}).items():
            if presets.setdefault(name, preset) != preset:
                log_message(f"Skipping {name!r} of the plug-in {point.value}: that name is already registered.")
    return presets


def list_preset_names(group: Group) -> list[str]:
    """Return the preset names of `group` that users can refer to."""
    return [name for name in get_presets(group) if name != FILE_TASK_PRESET]


def list_baselines() -> list[str]:
    """Return the names of the models that are added to every grid."""
    return [name for name, preset in get_presets("models").items() if preset.baseline]


def import_object(reference: str) -> Any:
    """Return the object that `reference`, of the form "module:name", refers to."""
    return pkgutil.resolve_name(reference)
