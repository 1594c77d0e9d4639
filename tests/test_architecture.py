"""Enforces the import rules of docs/architecture.md. Lazy imports and imports inside functions count."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest
from helpers import PROJECT_ROOT

# From the top. A layer imports only lower layers, and the names in one layer do not import each other.
LAYERS = [
    {"__main__"},
    {"cli", "api"},
    {"commands"},
    {"execution"},
    {"planning", "report"},
    {"config", "storage"},
    {"models", "tasks"},
    {"scoring"},
    {"data"},
    {"registry", "pictures", "spans"},
    {"system"},
    {"contracts"},
    {"settings"},
    {"errors"},
]
PLUGIN_PACKAGES = {"models", "tasks"}
SOURCE_ROOTS = {"bench": "bench", "models": "bench.models", "tasks": "bench.tasks"}


def list_source_files():
    return {
        ".".join([package, *file.relative_to(PROJECT_ROOT / root).with_suffix("").parts]).removesuffix(
            ".__init__"
        ): file
        for root, package in SOURCE_ROOTS.items()
        for file in (PROJECT_ROOT / root).rglob("*.py")
    }


def list_imports(module, file, modules):
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{base}.{alias.name}") in modules else base for alias in node.names)


def get_package(module):
    return module.split(".")[1]


@pytest.fixture(scope="module")
def import_graph():
    files = list_source_files()
    return {module: files.keys() & list_imports(module, file, files) for module, file in files.items()}


@pytest.fixture(scope="module")
def package_imports(import_graph):
    return [
        (module, target)
        for module, targets in import_graph.items()
        for target in targets
        if module != "bench" and get_package(module) != get_package(target)
    ]


def test_import_graph_counts_lazy_imports(import_graph):
    assert "bench.data.excel" in import_graph["bench.data.tabular"]


def test_import_graph_has_no_cycle(import_graph):
    assert set(graphlib.TopologicalSorter(import_graph).static_order()) == import_graph.keys()


def test_layers_cover_every_top_level_module(import_graph):
    assert {get_package(module) for module in import_graph if module != "bench"} == set().union(*LAYERS)


def test_packages_import_only_lower_layers(package_imports):
    depths = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
    assert [(a, b) for a, b in package_imports if depths[get_package(a)] >= depths[get_package(b)]] == []


def test_harness_imports_no_built_in_adapter(package_imports):
    assert [(module, target) for module, target in package_imports if get_package(target) in PLUGIN_PACKAGES] == []


def test_report_imports_no_config(package_imports):
    assert [(a, b) for a, b in package_imports if (get_package(a), get_package(b)) == ("report", "config")] == []
