"""Submits jobs to Slurm through submitit, and waits for them."""

import getpass
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import UncompletedJobError

from bench.config.schema import Config, SlurmSettings
from bench.errors import BenchError
from bench.execution.jobs import Job, unwrap_result
from bench.system.console import log_message

MAX_REQUEUE_COUNT = 100
# Slurm's default limit on the size of a job array.
MAX_ARRAY_SIZE = 1000
QUEUE_POLL_INTERVAL_S = 20


@contextmanager
def submit_to_slurm[T](jobs: Sequence[Job[T]], config: Config) -> Iterator[list[Callable[[], T]]]:
    """Submit `jobs` with the [slurm] table of `config`, and yield for each a function that waits for it.

    Jobs that have not finished when the block exits are cancelled.
    """
    settings = config.file.slurm
    log_directory = config.output_directory / ".jobs"
    jobs = [job.assign_device("cuda" if settings.gpus else "cpu") for job in jobs]
    submitted: list[Any] = []
    try:
        try:
            for start in range(0, len(jobs), MAX_ARRAY_SIZE):
                array = _create_executor(settings, log_directory).submit_array(jobs[start : start + MAX_ARRAY_SIZE])
                submitted += array
                log_message(f"Submitted {len(array)} jobs, from {array[0].job_id}. Logs are in {log_directory}.")
        except RuntimeError as error:
            raise BenchError(f"cannot submit to Slurm: {' '.join(str(error).split())}") from None
        yield [partial(_wait_for_job, job, poll_queue=settings.executor == "slurm") for job in submitted]
    finally:
        for job in submitted:
            if not job.paths.result_pickle.exists():
                job.cancel(check=False)


def _create_executor(settings: SlurmSettings, log_directory: Path) -> submitit.AutoExecutor:
    requeue_limits = {f"{name}_max_num_timeout": MAX_REQUEUE_COUNT for name in ("slurm", "local")}
    executor = submitit.AutoExecutor(log_directory, settings.executor, **requeue_limits)
    executor.update_parameters(
        name="bench",
        timeout_min=settings.minutes,
        gpus_per_node=settings.gpus or None,
        cpus_per_task=settings.cpus,
        mem_gb=settings.memory_gb,
        slurm_partition=settings.partition,
        slurm_array_parallelism=settings.parallel,
        slurm_setup=settings.setup,
        slurm_additional_parameters=settings.options,
    )
    return executor


def _wait_for_job(job: Any, *, poll_queue: bool) -> Any:
    """Wait for the result of `job`. On a cluster without accounting, submitit would wait forever for a crashed job."""
    lost_error = BenchError(f"job {job.job_id} ended without a result. See {job.paths.stderr}.")
    elapsed_s = 0
    absence_count = 0
    while poll_queue and not job.paths.result_pickle.exists():
        time.sleep(1)
        elapsed_s += 1
        if elapsed_s % QUEUE_POLL_INTERVAL_S == 0:
            absence_count = absence_count + 1 if _has_left_queue(job.job_id) else 0
        if absence_count > 1:  # a shared file system may show the result with a delay
            raise lost_error
    try:
        return unwrap_result(job.result())
    except UncompletedJobError:
        raise lost_error from None


def _has_left_queue(job_id: str) -> bool:
    # Without --all, squeue omits the jobs in hidden partitions.
    command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    queued_ids = {queued_id for name in process.stdout.split() for queued_id in (name, name.partition("_")[0])}
    return process.returncode == 0 and job_id not in queued_ids
