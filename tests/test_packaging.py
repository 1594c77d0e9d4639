"""The wheel, the imports of lightweight commands, and the files that are distributed with the source."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT, write_config

# Each source directory's path in the wheel.
PACKAGE_PATHS = {"bench": "bench", "models": "bench/models", "tasks": "bench/tasks"}


def run_python(*arguments, **environment):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture(scope="module")
def wheel_build(tmp_path_factory):
    """A directory with a copy of the project in source/, and the wheel that is built from it."""
    directory = tmp_path_factory.mktemp("wheel")
    source = directory / "source"
    for name in PACKAGE_PATHS:
        shutil.copytree(PROJECT_ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT_ROOT / name, source)
    run_python("-m", "build", "--wheel", "--no-isolation", "--outdir", directory, source)
    return directory


def test_wheel_contains_every_source_file(wheel_build):
    expected = {
        f"{package_path}/{path.relative_to(wheel_build / 'source' / name).as_posix()}"
        for name, package_path in PACKAGE_PATHS.items()
        for path in (wheel_build / "source" / name).rglob("*.*")
    }
    with zipfile.ZipFile(next(wheel_build.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


def test_wheel_is_not_shadowed_by_user_packages(wheel_build):
    with zipfile.ZipFile(next(wheel_build.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    for name in ("models", "tasks"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text(f"raise SystemExit('the user package {name} was imported')")
    module_path = run_python("-c", "import bench.models as m; print(m.__file__)", PYTHONPATH="site").stdout.strip()
    assert Path(module_path).resolve().is_relative_to(Path("site").resolve())
    assert "demo-mabsa" in run_python("-m", "bench", "run", "--model", "majority", PYTHONPATH="site").stdout


def test_top_level_config_equals_packaged_demo():
    assert (PROJECT_ROOT / "bench.toml").read_text() == (PROJECT_ROOT / "bench" / "config" / "demo.toml").read_text()


@pytest.mark.parametrize("command", [["--help"], ["list"], ["run"], ["leaderboard"], ["data", "export", "demo-aspect"]])
def test_command_imports_no_model_libraries(run_cli, tiny_settings, command):
    write_config({name: tiny_settings(name) for name in ("msap", "smollm2")}, limit=2)
    if command[0] in ("run", "leaderboard"):
        run_cli("run")
    imported_modules = {
        line.rpartition("|")[2].strip()
        for line in run_python("-X", "importtime", "-m", "bench", *command).stderr.splitlines()
    }
    assert "typer" in imported_modules
    assert not imported_modules & {"torch", "transformers", "huggingface_hub", "openai"}


def test_gpu_benchmark_runs_at_tiny_size():
    script = PROJECT_ROOT / "benchmarks" / "gpu.py"
    command = [sys.executable, script, "--tiny", "--in-process", "--answer-tokens=8"]
    process = subprocess.run(command, check=False, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("4 of 4 answers equal those of `generate`") == 4
    assert "of its 4 finished answers" in process.stdout
    assert "The losses of 3 steps differ by at most 0." in process.stdout
