"""Imports adapters from files and packages, and hashes their source, so that editing an adapter makes new runs."""

import ast
import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from bench.config.definitions import hash_definition, is_library_class
from bench.errors import BenchError, describe_unknown_name
from bench.system.hashing import hash_file, hash_values


class _ImportedModule(NamedTuple):
    module: ModuleType
    source_hash: str | None


_module_cache: dict[str, _ImportedModule] = {}


def load_adapter(reference: str, base_class: type) -> tuple[Any, str | None]:
    """Return the subclass of `base_class` that `reference` names, and its source hash, which is None for a built-in.

    `reference` has the form "module:Class", "file.py:Class" or "file.py".
    """
    source, _, class_name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    try:
        module, source_hash = _import_file(Path(source)) if source.endswith(".py") else _import_package(source)
        getattr(module, class_name, None)  # `vars` shows a lazily imported class only after its first use
    except Exception as error:
        raise BenchError(f"cannot import {source}: {type(error).__name__}: {error}") from error
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    if not class_name:
        defined = [name for name, c in classes.items() if issubclass(c, base_class) and c.__module__ == module.__name__]
        if len(defined) != 1:
            raise BenchError(
                f'{source} has {len(defined)} subclasses of {base_class.__name__}. Name one: "file.py:Class".'
            )
        (class_name,) = defined
    if class_name not in classes:
        raise BenchError(f"{source}: {describe_unknown_name('class', class_name, classes)}")
    check_adapter_class(classes[class_name], base_class, source)
    return classes[class_name], source_hash and hash_values(source_hash, class_name)


def check_adapter_class(adapter_class: type, base_class: type, source: str | None = None) -> None:
    """Raise `BenchError` unless `adapter_class`, from the module or file `source`, implements `base_class`."""
    subject = f"{adapter_class.__name__} in {source}" if source else adapter_class.__name__
    if not issubclass(adapter_class, base_class):
        raise BenchError(f"{subject} is not a subclass of bench.contracts.{base_class.__name__}")
    if missing_methods := sorted(getattr(adapter_class, "__abstractmethods__", ())):
        raise BenchError(f"{subject} does not implement the method {' and '.join(missing_methods)}")


def hash_class_source(defined_class: type) -> str | None:
    """Return the hash of the module that defines `defined_class` and of its local imports, or None for a built-in.

    A class without a source file is hashed from its definition in memory.
    """
    module = sys.modules.get(defined_class.__module__)
    if module and getattr(module, "__file__", None):
        return _hash_module_source(defined_class.__module__, module, include_siblings=True)
    return None if is_library_class(defined_class) else hash_definition(defined_class)


def _import_file(path: Path) -> _ImportedModule:
    """Import `path`, or import it again if its source has changed, as it may while a notebook is open."""
    files = _list_source_files(path, path.parent)
    source_hash = hash_values([*map(hash_file, files)])
    if str(path) not in _module_cache or _module_cache[str(path)].source_hash != source_hash:
        dependency_files = set(map(str, files[1:]))
        for name, module in list(sys.modules.items()):
            if getattr(module, "__dict__", {}).get("__file__") in dependency_files:
                del sys.modules[name]
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        importlib.invalidate_caches()
        name = f"bench_plugin_{hash_values(str(path))[:12]}"
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
        module.__file__ = str(path)
        # Python's bytecode cache can miss an edit that is made within a second, so the source is compiled here.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        _module_cache[str(path)] = _ImportedModule(module, source_hash)
    return _module_cache[str(path)]


def _import_package(name: str) -> _ImportedModule:
    """Import the module `name`. Built-in adapters are not hashed, so that an upgrade keeps users' runs."""
    if name not in _module_cache:
        module = importlib.import_module(name)
        _module_cache[name] = _ImportedModule(module, _hash_module_source(name, module))
    return _module_cache[name]


def _hash_module_source(name: str, module: ModuleType, *, include_siblings: bool = False) -> str | None:
    """Return the hash of the module `name` and of the files that it imports from its package, or None for a built-in.

    `include_siblings` adds the files that it imports from beside its package.
    """
    top_package = name.partition(".")[0]
    if top_package == "bench" or not (file := getattr(module, "__file__", None)):
        return None
    root = Path(file).parents[name.count(".") + hasattr(module, "__path__")]
    scope = root if include_siblings and root.name not in ("site-packages", "dist-packages") else root / top_package
    return hash_values([*map(hash_file, _list_source_files(Path(file), root, scope))])


def _list_source_files(file: Path, import_root: Path, scope: Path | None = None) -> list[Path]:
    """Return `file` and the files under `scope` that it imports transitively. `scope` defaults to `import_root`."""
    files = [file]
    for current in files:
        for path in _iterate_import_paths(current, import_root) if current.suffix == ".py" else ():
            if path not in files and path.is_relative_to(scope or import_root) and path.is_file():
                files.append(path)
    return files


def _iterate_import_paths(file: Path, import_root: Path) -> Iterator[Path]:
    """Yield every path under `import_root` that an import statement in `file` could refer to."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level = getattr(node, "level", 0)
            module = getattr(node, "module", None)
            for alias in node.names:
                path = file.parents[level - 1] if level else import_root
                for part in f"{module or ''}.{alias.name}".strip(".").split("."):
                    path /= part
                    yield from (path.with_suffix(".py"), path / "__init__.py")
