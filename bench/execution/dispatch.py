"""Distributes a grid's runs over several devices or a Slurm cluster. Each pre-training runs first, and only once."""

import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from typing import Any

from bench.config.schema import Config
from bench.errors import require_extra
from bench.execution.jobs import Job
from bench.execution.scheduler import complete_step, map_steps
from bench.execution.shared_fit import FitCache
from bench.execution.steps import Step, detach_followers
from bench.planning.planner import select_runtime
from bench.storage.store import Store
from bench.system.console import log_message
from bench.system.gpus import release_gpus_for_workers
from bench.system.hardware import check_precision, detect_hardware
lazy from bench.execution.slurm import submit_to_slurm

Executor = Callable[[Sequence[Job[Any]], Config], AbstractContextManager[list[Callable[[], Any]]]]
"""Starts the jobs, and yields for each a function that waits for its result and raises if it failed."""


def pin_precision(config: Config, *, slurm: bool) -> Config:
    """Return `config` with one precision for all workers, since precision is part of a run's identity.

    "auto" is bfloat16 only if that is the default of every device. With `slurm`, the grid is planned on the CPU,
    because a login node has no GPU.
    """
    if not slurm:
        devices = [detect_hardware(device) for device in config.run.devices]  # raises for an unavailable device
        precision = config.run.precision
        if precision == "auto":
            precision = "bfloat16" if all(hardware.precision == "bfloat16" for hardware in devices) else "float32"
        for hardware in devices:
            check_precision(hardware, precision)
        return config.override_run(precision=precision)
    require_extra("submitit", "slurm", "--slurm")
    cpu_config = config.override_run(device="cpu")
    defaults_to_gpu = config.file.slurm.gpus and config.run.precision == "auto"
    return cpu_config.override_run(precision="bfloat16" if defaults_to_gpu else select_runtime(cpu_config).precision)


def dispatch_steps(steps: Sequence[Step], config: Config, *, slurm: bool) -> tuple[list[Step], list[str]]:
    """Execute `steps` in worker processes. Return the steps to complete in this process, and the workers' errors.

    Runs that call a server stay in this process, where one spending limit covers all of them.
    """
    executor: Executor = submit_to_slurm if slurm else _submit_to_devices
    errors: list[str] = []

    def run_jobs[T](function: Callable[[Step, Config], T], job_steps: Sequence[Step]) -> dict[Step, T]:
        """Return the result of each of `job_steps` whose job succeeded."""
        with executor([Job.from_step(function, step, config) for step in job_steps], config) as waiters:
            waiters_by_step = dict(zip(job_steps, waiters, strict=True))
            results, job_errors = map_steps(job_steps, lambda step: waiters_by_step[step]())
        errors.extend(job_errors)
        return results

    # For each remote step, the identities of the pre-training that it still needs.
    remote = {
        step: {c.pretraining.identity for c in step.run.candidates if c.pretraining and not c.pretraining.is_cached}
        for step in steps
        if step.action != "reuse" and not (step.run.model.preset.baseline or step.run.calls_server)
    }
    pretraining_steps = {identity: step for step in reversed(remote) for identity in remote[step]}
    pretrained_steps = run_jobs(_pretrain_step, list(dict.fromkeys(pretraining_steps.values())))
    trained = {identity for step in pretrained_steps for identity in remote[step]}
    ready = [step for step in remote if remote[step] <= trained]
    if len(ready) < len(remote):
        errors.append(f"{len(remote) - len(ready)} runs were not started, because their pre-training failed.")
    results = run_jobs(_complete_remote_step, ready)

    local_steps = []
    for step in steps:
        if step not in remote:
            local_steps += detach_followers([step])
        elif step in results:
            completed_names, job_errors = results[step]
            errors += job_errors
            for member in (member for member in detach_followers([step]) if str(member.run) in completed_names):
                record = member.directory.read_record()
                if record and record.status == "complete":
                    local_steps.append(replace(member, action="collect"))
                else:
                    errors.append(
                        f"{member.run}: the job finished, but {config.output_directory} has no record."
                        " Set `out` to a directory that all nodes share."
                    )
    return local_steps, errors


@contextmanager
def _submit_to_devices[T](jobs: Sequence[Job[T]], config: Config) -> Iterator[list[Callable[[], T]]]:
    devices = config.run.devices
    idle_devices: queue.SimpleQueue[str] = queue.SimpleQueue()
    for device in devices:
        idle_devices.put(device)
    environment = {"OMP_NUM_THREADS": str(max((os.process_cpu_count() or 1) // len(devices), 1))}
    environment |= release_gpus_for_workers()

    def run_job(job: Job[T]) -> T:
        device = idle_devices.get()
        log_message(f"{job.name}: started on {device}")
        try:
            return job.assign_device(device).run_in_subprocess(environment)
        finally:
            idle_devices.put(device)

    pool = ThreadPoolExecutor(len(devices))
    try:
        yield [pool.submit(run_job, job).result for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)


def _pretrain_step(step: Step, config: Config) -> None:
    for candidate in step.run.candidates:
        candidate.ensure_pretrained()


def _complete_remote_step(step: Step, config: Config) -> tuple[list[str], list[str]]:
    """Complete `step` and its followers. Return the names of the complete runs, and a message for each other run."""
    store = Store(config.output_directory)
    with closing(FitCache()) as cache:
        records, errors = map_steps(
            detach_followers([step]),
            lambda member: complete_step(member, store, cache, keep_weights=config.run.keep_weights),
        )
    return [str(member.run) for member in records], errors
