import subprocess

from bench.execution import slurm


def test_job_in_a_hidden_partition_is_still_queued(monkeypatch):
    def run_squeue(command, **_):
        return subprocess.CompletedProcess(command, 0, "7_0\n" if "--all" in command else "")

    monkeypatch.setattr(subprocess, "run", run_squeue)
    assert (slurm._has_left_queue("7_0"), slurm._has_left_queue("8_0")) == (False, True)
