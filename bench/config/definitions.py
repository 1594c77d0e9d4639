"""Hashes a class from its objects in memory, for adapters that have no source file, such as a notebook's.

The hash covers bytecode, constants, and the globals that the code reads, transitively. It omits file names and line
numbers, which change with every execution of a cell. Library code is hashed by name only.
"""

import copyreg
import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any

from pydantic import BaseModel
lazy import torch

from bench.errors import BenchError
from bench.system.hashing import hash_values

_PICKLE_PROTOCOL = 4
_SCALAR_TYPES = (type(None), bool, int, float, complex, str)
# These class attributes are generated, and describe no behaviour.
_IGNORED_ATTRIBUTES = {"_abc_impl", "__annotate__", "__annotate_func__"}


def hash_definition(defined_class: type) -> str:
    """Return a hash of `defined_class` and of everything that it uses, which is equal in every process."""
    try:
        return _ObjectHasher().hash_object(defined_class)
    except RecursionError:
        raise BenchError(
            f"{defined_class.__name__} uses a global object that is nested too deeply to hash. Create it in `fit`."
        ) from None


def is_library_class(defined_class: type) -> bool:
    """Return whether `defined_class` can be imported by name from msa-bench, Python or an installed package."""
    module = sys.modules.get(defined_class.__module__)
    return getattr(module, defined_class.__qualname__, None) is defined_class and _is_library(defined_class.__module__)


def _is_library(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    if package == "bench" or package in sys.stdlib_module_names:
        return True
    if package in ("", "__main__"):
        return False
    spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
    locations = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any(map(_is_installed_path, locations))


@cache
def _is_installed_path(location: str) -> bool:
    path = Path(location)
    return path.is_relative_to(sysconfig.get_path("purelib")) or bool(
        {"site-packages", "dist-packages"} & {*path.parts}
    )


class _ObjectHasher:
    def __init__(self) -> None:
        # Each object is kept, so that its id is not reused.
        self._hashes: dict[int, tuple[object, str]] = {}

    def hash_object(self, value: Any) -> str:
        """Return the hash of `value`. A reference back to an object that is being hashed is a constant."""
        if type(value) in _SCALAR_TYPES:
            return repr(value)
        if id(value) not in self._hashes:
            self._hashes[id(value)] = value, "cycle"
            self._hashes[id(value)] = value, hash_values([*map(self.hash_object, self._list_parts(value))])
        return self._hashes[id(value)][1]

    def _list_parts(self, value: Any) -> list[Any]:
        """Return the objects that determine the behaviour of `value`."""
        if type(value) in (list, tuple):
            return [type(value).__name__, *value]
        if type(value) in (dict, MappingProxyType):
            return ["dict", *value.keys(), *value.values()]
        if "torch" in sys.modules and isinstance(value, torch.Tensor):  # its pickle contains a memory address
            data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
            return [str(value.dtype), *value.shape, data]
        match value:
            case set() | frozenset():
                return ["set", *sorted(map(self.hash_object, value))]
            case bytes() | bytearray():
                return [hashlib.sha256(value).hexdigest()]
            case ModuleType():
                return ["module", value.__name__]
            case type():
                return _list_class_parts(value)
            case FunctionType():
                return _list_function_parts(value)
            case CodeType():
                arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments]
            case property():
                return ["property", value.fget, value.fset]
            case cached_property():
                return ["cached_property", value.func]
            case staticmethod() | classmethod():
                return [type(value), value.__func__]
        return _list_instance_parts(value)


def _list_class_parts(defined_class: type) -> list[Any]:
    if is_library_class(defined_class):
        return [defined_class.__module__, defined_class.__qualname__]
    attributes = {
        name: value
        for name, value in sorted(vars(defined_class).items())
        if name not in _IGNORED_ATTRIBUTES and (not name.startswith("__") or isinstance(value, FunctionType))
    }
    parts: list[Any] = [defined_class.__name__, defined_class.__bases__, attributes]
    if issubclass(defined_class, BaseModel):  # Pydantic moves defaults and nested types out of the attributes
        for name, field in defined_class.model_fields.items():
            parts += [name, field.annotation, field.default, field.default_factory, field.metadata]
    return parts


def _list_function_parts(function: FunctionType) -> list[Any]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is empty
            closure.append(cell.cell_contents)
    module_name = function.__globals__.get("__name__", "")
    if getattr(sys.modules.get(module_name), "__dict__", None) is function.__globals__ and _is_library(module_name):
        wrapped = [value for value in closure if isinstance(value, FunctionType)]  # for a library's decorator
        return [module_name, function.__code__.co_qualname, wrapped]

    codes = list(_iterate_codes(function.__code__))
    used_objects = {}
    for instruction in (instruction for code in codes for instruction in dis.get_instructions(code)):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            used_objects[name] = _resolve_import(function.__globals__[name]) if name != "__name__" else None
        elif instruction.opname == "IMPORT_NAME" and not _is_library(name):
            with suppress(ImportError, ValueError):  # the function reports the error if it reaches that statement
                used_objects[f"import {name}"] = import_module(name)
    attribute_names = sorted({name for code in codes for name in code.co_names if not name.startswith("__")})
    modules = [value for value in (*used_objects.values(), *closure) if isinstance(value, ModuleType)]
    for module in modules:
        for name in () if _is_library(module.__name__) else filter(vars(module).__contains__, attribute_names):
            value = used_objects[f"{module.__name__}.{name}"] = getattr(module, name)
            if isinstance(value, ModuleType) and value not in modules:
                modules.append(value)
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used_objects]


def _list_instance_parts(value: Any) -> list[Any]:
    """Return the type and the pickled state of `value`. An object without one, such as a lock, has only its type."""
    parts = [type(value), getattr(value, "__dict__", {}).get("__wrapped__")]
    with suppress(Exception):  # `__reduce_ex__` may raise any error
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
        parts += [state] if isinstance(state, str) else [*state[:3], *(list(items or ()) for items in state[3:5])]
    return parts


def _resolve_import(value: Any) -> Any:
    return value.resolve() if isinstance(value, LazyImportType) else value


def _iterate_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_codes(constant)
