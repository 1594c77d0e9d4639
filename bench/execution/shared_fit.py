"""Lets the runs that differ only in `test_images` or `class_prior` use one fitted model."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, get_args

from filelock import FileLock

from bench.contracts import TestImages
from bench.execution.fitting import FittedModel
from bench.execution.random_state import RandomState
from bench.planning.identity import hash_ablation
from bench.planning.run_spec import RunSpec
from bench.storage.records import Record
from bench.storage.run_directory import LOCK_NAME, RunDirectory, get_run_directory
from bench.storage.store import Store


class SharedFit(NamedTuple):
    """A fitted model, with its record and the random generators as they were before prediction."""

    fitted: FittedModel
    record: Record
    random_state: RandomState


@dataclass
class FitCache:
    """The most recently fitted model."""

    run: RunSpec | None = None
    entry: SharedFit | None = None
    scratch_owner: RunDirectory | None = None
    """The directory of the run that fitted the model, which may still read its `context.scratch`."""

    def select_run(self, run: RunSpec) -> None:
        """Free the model unless `run` can use it."""
        if not (self.run and can_share_fit(self.run, run)):
            self.close()
        self.run = run

    def store_fit(self, fitted: FittedModel, record: Record) -> None:
        """Keep `fitted` and a copy of its `record` for the following runs."""
        self.entry = SharedFit(fitted, record.model_copy(deep=True), RandomState.capture(fitted.candidate.device))

    def close(self) -> None:
        """Free the model, and delete its scratch directory."""
        if directory := self.scratch_owner:
            with FileLock(directory.path / LOCK_NAME):
                if (record := directory.read_record()) and record.status == "complete":
                    directory.remove_scratch()
        self.entry = self.scratch_owner = None


def can_share_fit(first: RunSpec, second: RunSpec) -> bool:
    """Return whether `second` can use the model in memory of `first`. A server's is not shared: it counts requests."""
    if first.calls_server or first.original_identity not in second.fit_sources:
        return False
    # The settings include the transport fields, which an identity omits.
    return [c.settings for c in first.candidates] == [c.settings for c in second.candidates]


def find_shared_weights(run: RunSpec, store: Store) -> RunDirectory | None:
    """Return the directory of a complete run that has the fitted model of `run` and kept weights, or None."""
    sources = run.fit_sources if run.model.adapter_class.supports_saving() else ()
    for source, mode in product(sources, get_args(TestImages)):
        for record in store.iterate_complete_records(hash_ablation(source, mode)):
            if (directory := get_run_directory(record)).find_weights():
                return directory
    return None
