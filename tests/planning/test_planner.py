from pathlib import Path
from types import SimpleNamespace

import pytest
from grids import write_constant_grid

from bench import BenchError
from bench.config.loader import load_config
from bench.contracts import Pretraining, Runtime
from bench.planning import planner


def read_output_files():
    return {path: path.read_bytes() for path in Path("runs").rglob("*.*")}


def test_dry_run_lists_the_action_of_each_run(run_cli):
    write_constant_grid(seeds=[1, 2])
    run_cli("run", "--seed", 1)
    plan = run_cli("run", "--dry-run", "--format", "json").json
    assert [(row["seed"], row["action"]) for row in plan if row["model"] == "mine"] == [(1, "reuse"), (2, "run")]


def test_dry_run_writes_nothing(run_cli):
    write_constant_grid(seeds=[1, 2])
    run_cli("run", "--seed", 1, "--out", "runs")
    expected = read_output_files()
    run_cli("run", "--dry-run", "--format", "json")
    assert read_output_files() == expected


def test_sweeps_make_a_row_for_each_combination(run_cli):
    tasks = {"demo-coarse": {"sweep": {"images": ["none", "captions"]}}}
    write_constant_grid(tasks, settings={"sweep": {"label": ["positive", "neutral"]}})
    names = {row["model"] for row in run_cli("run", "--format", "json").json}
    assert {"mine (label=neutral, images=captions)", "mine (label=positive, images=none)"} < names
    assert len(names) == 6


def test_int8_requires_a_cpu_and_shares_float32_pretraining(monkeypatch):
    config = load_config({"run": {"precision": "int8"}})

    class Step(Pretraining):
        def list_checkpoints(self):
            return ()

        def train_weights(self, weights_file, runtime):
            return {}

    int8, float32 = (planner.plan_pretraining(Step(), config, Runtime("cpu", name)) for name in ("int8", "float32"))
    assert int8 == float32
    monkeypatch.setattr(planner, "detect_hardware", lambda *_, **__: SimpleNamespace(device="cuda"))
    with pytest.raises(BenchError, match="requires a CPU"):
        planner.select_runtime(config)
