"""`bench list`: the names that a grid can use."""

from dataclasses import dataclass
from pathlib import Path

from bench import registry
from bench.registry import Group
from bench.system.files import read_toml


@dataclass(frozen=True)
class ListedName:
    group: Group
    name: str
    summary: str


def list_names(group: Group, config_path: Path | None) -> list[ListedName]:
    """Return the presets of `group`, and then the names that `config_path`, or else ./bench.toml, defines.

    The config is not validated, so that the listing is available while it has errors.
    """
    path = config_path or Path("bench.toml")
    tables = read_toml(path) if config_path or path.exists() else {}
    summaries = {name: registry.get_presets(group)[name].summary for name in registry.list_preset_names(group)}
    for name in (*tables.get(group, ()), *tables.get("run", {}).get(group, ())):
        summaries.setdefault(name, f"defined in {path}")
    return [ListedName(group, name, summary) for name, summary in summaries.items()]
