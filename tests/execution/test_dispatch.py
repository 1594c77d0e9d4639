"""A grid gives the same results in several processes as in one."""

import shutil
import signal
from pathlib import Path

import pytest
from adapter_sources import RANDOM_ADAPTER, RANDOM_MODELS
from grids import read_calls, read_results, run_reference_grid, start_run
from helpers import read_records, write_config


@pytest.fixture(autouse=True)
def write_adapter(isolate_environment):
    Path("mine.py").write_text(RANDOM_ADAPTER)


def test_concurrent_commands_execute_each_run_once(run_cli):
    write_config(RANDOM_MODELS, seeds=[1, 2])
    for process in [start_run(), start_run()]:
        process.communicate()
        assert process.returncode == 0
    assert (len(read_calls("fit")), len(read_calls("pretrain"))) == (6, 1)
    run_cli("leaderboard", "--check")
    assert read_results() == run_reference_grid(run_cli)


def test_dispatch_to_devices_continues_after_a_worker_crash(run_cli):
    write_config({"slow": RANDOM_MODELS["slow"]}, seeds=[1, 2, 666])
    assert "seed 666: the worker process exited with code 3" in run_cli("run", "--device", "cpu,cpu", code=1).err
    worker_pids = {call.split()[-1] for call in read_calls("fit")}
    assert (len(worker_pids), len(read_calls("pretrain"))) == (3, 1)
    shutil.rmtree(next(Path("runs").glob("*/slow-seed666*")))
    expected = run_reference_grid(run_cli, "--seed", 1, "--seed", 2)
    assert [record for record in read_results().records if record["seed"] != 666] == expected.records


def test_dispatch_to_slurm_resumes_a_preempted_job_without_repeating_work(run_cli):
    write_config({"saving": RANDOM_MODELS["saving"]}, seeds=[1, 2])
    Path("bench.toml").write_text(Path("bench.toml").read_text() + 'slurm = { executor = "local", gpus = 0 }\n')
    Path("preempt").write_text(str(signal.SIGUSR2.value))
    run_cli("run", "--slurm")
    assert (len(read_calls("fit")), len(read_calls("pretrain")), Path("preempted").exists()) == (2, 1, True)
    assert [record["seconds_per_500"] for record in read_records("saving")].count(None) == 1
    assert read_results() == run_reference_grid(run_cli)
