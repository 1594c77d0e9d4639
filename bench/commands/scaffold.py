"""`bench init` and `bench new`: write a starter config and starter adapters. Neither overwrites a file."""

import keyword
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Literal

import tomlkit

from bench import registry
from bench.contracts import Kind
from bench.data.tabular import read_rows
from bench.errors import BenchError
from bench.system.files import read_text, read_toml, write_text

KEYS_BY_FILE_COUNT = {0: ["file"], 1: ["file"], 2: ["train", "test"], 3: ["train", "dev", "test"]}


def create_config(path: Path, data_files: Sequence[Path]) -> None:
    """Write a starter config to `path`. `data_files` is empty; one file; train and test; or train, dev and test."""
    if len(data_files) not in KEYS_BY_FILE_COUNT:
        raise BenchError(f"{len(data_files)} data files were given. Pass one; train and test; or train, dev and test.")
    keys = KEYS_BY_FILE_COUNT[len(data_files)]
    for file, key in zip(data_files, keys, strict=False):
        if not file.is_file():
            raise BenchError(f"{file} is not a file")
        splits_in_name = {"train", "dev", "test"} & {*re.split(r"[\W_]+", file.stem.lower())}
        if key != "file" and splits_in_name and key not in splits_in_name:
            raise BenchError(f"{file} would be the {key} split. Give the files in the order {', '.join(keys)}.")
    name = re.sub(r"[^\w-]+", "-", data_files[0].stem).strip("-") if len(data_files) == 1 else ""
    name = name if name and name not in registry.get_presets("tasks") else "my-data"
    relative_paths = [Path(os.path.relpath(file, path.parent)).as_posix() for file in data_files] or ["posts.csv"]
    table: dict[str, str] = {"kind": _detect_kind(data_files[0]) if data_files else "coarse"}
    task_text = "# The data has the columns text and label, and may have id, image and aspect.\n"
    task_text += tomlkit.dumps({"tasks": {name: table | dict(zip(keys, relative_paths, strict=True))}}).strip()
    if not data_files:
        name = "demo-coarse"
        task_text = re.sub(r"(?m)^(?!#)", "# ", task_text)
    _write_new_file(path, _render_starter("config", name=tomlkit.item(name).as_string(), task=task_text))


def create_adapter(name: str, group: Literal["models", "tasks"], config_path: Path) -> tuple[Path, bool]:
    """Write the starter adapter NAME.py beside `config_path`. Return its path, and whether the grid now lists it."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][\w-]{0,80}", name, re.ASCII):
        raise BenchError(f"{name!r} is not a valid file name. Use letters, digits, - and _, starting with a letter.")
    if name in registry.get_presets(group) or name in sys.stdlib_module_names or name == "bench":
        raise BenchError(f"the name {name!r} is taken by a preset or a Python module. Choose another.")
    grid_names = read_toml(config_path).get("run", {}).get(group, []) if config_path.exists() else None
    starter = group.removesuffix("s")
    class_name = "".join(word.capitalize() for word in re.split(r"[_-]+", name))
    if keyword.iskeyword(class_name) or re.search(rf"\b{class_name}\b", _render_starter(starter, name="")):
        class_name += "Adapter"
    file = config_path.with_name(f"{name}.py")
    _write_new_file(file, _render_starter(starter, name=class_name))
    if isinstance(grid_names, list) and name not in grid_names:
        document = tomlkit.parse(read_text(config_path))
        document.setdefault("run", {}).setdefault(group, []).append(name)
        write_text(config_path.resolve(), document.as_string())
    return file, isinstance(grid_names, list)


def _detect_kind(file: Path) -> Kind:
    with suppress(BenchError):  # `bench run` reports an invalid file, once the config says how to read it
        row = read_rows(file, ["text"])[0]
        return "mabsa" if row.has_column("aspects") else "aspect" if row.get_text("aspect") else "coarse"
    return "coarse"


def _render_starter(starter: str, **values: str) -> str:
    template = (Path(__file__).parent / "starters" / f"{starter}.txt").read_text(encoding="utf-8")
    return Template(template).substitute(values)


def _write_new_file(path: Path, text: str) -> None:
    if path.exists():
        raise BenchError(f"{path} already exists, and was not modified")
    write_text(path, text)
