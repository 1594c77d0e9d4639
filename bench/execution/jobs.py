"""Executes work for one run in another process, which plans the run again from the config."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

lazy from submitit.helpers import DelayedSubmission

from bench.config.schema import Config
from bench.contracts import ScoredSplit
from bench.errors import BenchError
from bench.execution.scheduler import describe_failure
from bench.execution.steps import Step, prepare_steps
from bench.planning.planner import plan_runs
from bench.storage.store import Store


@dataclass(frozen=True)
class Job[T]:
    """A picklable call of `function` on one run's step."""

    function: Callable[[Step, Config], T]
    config: Config
    on: ScoredSplit
    name: str
    identity: str
    followers: tuple[tuple[str, str], ...] = ()
    """The name and identity of each run that shares the fitted model."""

    @classmethod
    def from_step(cls, function: Callable[[Step, Config], T], step: Step, config: Config) -> Self:
        """Return the job that calls `function` on `step`, which was planned from `config`."""
        run = step.run
        model_names = [member.run.model.name for member in (step, *step.followers)]
        run_config = config.override_run(models=model_names, tasks=[run.task.name])
        followers = tuple((str(follower.run), follower.run.identity) for follower in step.followers)
        return cls(function, run_config, run.evaluation.on, str(run), run.identity, followers)

    def assign_device(self, device: str) -> Self:
        """Return a copy that runs on `device`."""
        return replace(self, config=self.config.override_run(device=device))

    def __call__(self) -> T | BenchError:
        """Return the function's result. A failure is returned as a `BenchError`: other errors may not be picklable."""
        step = None
        try:
            runs = {(str(run), run.identity): run for run in plan_runs(self.config, self.on)}
            keys = [(self.name, self.identity), *self.followers]
            if not runs.keys() >= set(keys):
                return BenchError("the data, code or checkpoints changed after the grid was planned. Run it again.")
            step, *followers = prepare_steps([runs[key] for key in keys], Store(self.config.output_directory))
            step = replace(step, followers=tuple(followers))
            return self.function(step, self.config)
        except Exception as error:
            return BenchError(describe_failure(error, step.directory) if step else str(error))

    def checkpoint(self) -> Any:
        """Return the job for submitit to requeue after pre-emption or a timeout. Its state is in the run directory."""
        return DelayedSubmission(self)

    def run_in_subprocess(self, default_environment: Mapping[str, str] | None = None) -> T:
        """Return the job's result from a new interpreter, whose unset variables come from `default_environment`.

        Unlike multiprocessing, this does not import the user's main script again.
        """
        python_path = os.pathsep.join(map(os.path.abspath, sys.path))
        environment = {**(default_environment or {}), **os.environ, "PYTHONPATH": python_path}
        with tempfile.TemporaryDirectory() as directory:
            result_file = Path(directory, "result")
            command = [sys.executable, "-P", "-c", f"import {__name__} as jobs; jobs.run_worker()", str(result_file)]
            exit_code = subprocess.run(command, input=pickle.dumps(self), env=environment, check=False).returncode
            if exit_code < 0:
                cause = ", possibly by the out-of-memory killer" if exit_code == -signal.SIGKILL else ""
                raise BenchError(f"the worker process was terminated by signal {-exit_code}{cause}")
            if exit_code or not result_file.exists():
                raise BenchError(f"the worker process exited with code {exit_code} before it wrote a result")
            result: T | BenchError = pickle.loads(result_file.read_bytes())
        return unwrap_result(result)


def unwrap_result[T](result: T | BenchError) -> T:
    """Return a job's `result`, or raise it if it is an error."""
    if isinstance(result, BenchError):
        raise result
    return result


def run_worker() -> None:
    """Call the pickled job on standard input, and write its pickled result to the file in the first argument."""
    os.dup2(2, 1)  # standard output is reserved for the parent's results
    try:
        Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))
    except KeyboardInterrupt:
        raise SystemExit(130) from None
