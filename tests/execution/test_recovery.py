"""An interrupted grid resumes, and gives the results of an uninterrupted one."""

import builtins
import errno
import io
import json
import random
import signal
import time
from pathlib import Path

import pytest
from adapter_sources import RANDOM_ADAPTER, RANDOM_MODELS
from grids import read_results, run_reference_grid, start_run
from helpers import read_records, write_config


@pytest.fixture(autouse=True)
def write_adapter(isolate_environment):
    Path("mine.py").write_text(RANDOM_ADAPTER)


def test_run_recovers_from_random_kills(run_cli):
    write_config(RANDOM_MODELS, seeds=list(range(8)))
    rng = random.Random(0)
    previous_records = set()
    for index in range(20):
        with start_run() as process:
            next(line for line in process.stderr if "(reused)" not in line)
            time.sleep(rng.uniform(0, 0.2))
            process.send_signal(signal.SIGINT if index % 4 == 3 else signal.SIGKILL)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode in (130, -signal.SIGKILL)
        records = {(file, file.read_text()) for file in Path("runs").glob("*/*/run.json")}
        assert previous_records <= records
        previous_records = records
    run_cli("run")
    assert read_results() == run_reference_grid(run_cli)
    assert not [*Path("runs").rglob("scratch")]


def test_run_resumes_a_trained_model_in_either_phase(run_cli, tiny_settings, monkeypatch):
    from bench.models.prompt.classifier import MaskedLMClassifier
    from bench.models.training import trainer

    write_config({"pvlm": tiny_settings("pvlm") | {"epochs": 3}})
    expected = run_reference_grid(run_cli)
    original_step = trainer.Trainer._run_step
    original_predict = MaskedLMClassifier.predict
    steps = []

    def interrupt_step(*arguments):
        steps.append(arguments[4])
        if len(steps) == 4:
            raise KeyboardInterrupt
        original_step(*arguments)

    def interrupt_predict(self, samples):
        yield from list(original_predict(self, samples))[:30]
        if len(samples) == 66:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(trainer.Trainer, "_run_step", interrupt_step)
    with monkeypatch.context() as patch:
        patch.setattr(MaskedLMClassifier, "predict", interrupt_predict)
        run_cli("run", code=130)
        run_cli("run", code=130)
    assert run_cli("run", "--dry-run", "--format", "json").json[1]["action"] == "resume"
    run_cli("run")
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    actual = read_results()
    assert actual.records == expected.records
    actual_rows = map(json.loads, actual.predictions[1].splitlines())
    expected_rows = map(json.loads, expected.predictions[1].splitlines())
    for actual_row, expected_row in zip(actual_rows, expected_rows, strict=True):
        assert actual_row["probabilities"] == pytest.approx(expected_row["probabilities"], abs=1e-6)


@pytest.mark.parametrize("free_bytes", [0, 700, 3_000, 8_000, 14_000, 22_000, 30_000])
def test_run_recovers_from_a_full_disk(run_cli, monkeypatch, free_bytes):
    write_config(RANDOM_MODELS, limit=30)
    expected = run_reference_grid(run_cli)
    original_open = io.open

    class QuotaFile(io.FileIO):
        def write(self, data):
            nonlocal free_bytes
            if not free_bytes:
                raise OSError(errno.ENOSPC, "No space left on device")
            written_bytes = super().write(data[:free_bytes])
            free_bytes -= written_bytes
            return written_bytes

    def open_with_quota(file, mode="r", buffering=-1, *arguments, **options):
        if mode not in ("w", "a") or "runs" not in Path(file).parts:
            return original_open(file, mode, buffering, *arguments, **options)
        return io.TextIOWrapper(io.BufferedWriter(QuotaFile(file, mode)), "utf-8", line_buffering=buffering == 1)

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", open_with_quota)
        patch.setattr(builtins, "open", open_with_quota)
        assert "No space left on device" in run_cli("run", code=1).err
    run_cli("run")
    assert read_results() == expected


def test_run_removes_started_record_left_beside_a_finished_one(run_cli, monkeypatch):
    write_config()
    unlink = Path.unlink

    def interrupt_unlink(path, missing_ok=False):
        if path.name == "started.json":
            raise KeyboardInterrupt
        unlink(path, missing_ok)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", interrupt_unlink)
        run_cli("run", code=130)
    assert [record["status"] for record in read_records()] == ["complete", "incomplete"]
    run_cli("run")
    assert [record["status"] for record in read_records()] == ["complete"]
