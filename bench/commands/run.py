"""`bench run`: plans and executes a grid."""

import os
from dataclasses import dataclass
from typing import Any, get_args

from bench.commands.leaderboard import read_cited_results
from bench.commands.leaderboard_files import write_leaderboard
from bench.config.schema import Config
from bench.contracts import ScoredSplit
from bench.errors import BenchError, describe_unknown_name
from bench.execution.renaming import rename_stored_rows
from bench.execution.scheduler import execute_steps
from bench.execution.staleness import detach_stale_runs
from bench.execution.steps import (
    FORCED_REASON,
    Action,
    Step,
    attach_followers,
    force_step,
    prepare_steps,
)
from bench.planning.planner import plan_runs
from bench.report.grouping import build_tables
from bench.report.notes import describe_degenerate_row, suggest_remedy
from bench.report.table import LeaderboardTable
from bench.storage.records import Record
from bench.storage.store import Store
from bench.system.console import log_message
from bench.system.files import write_text
lazy from bench.execution import dispatch


@dataclass(frozen=True)
class PlannedRun:
    """A row of `bench run --dry-run`."""

    task: str
    model: str
    seed: int
    samples: int
    fits: int
    action: Action
    reason: str
    """Why no stored run is reused as it is."""
    estimates: dict[str, float]
    """From `Model.estimate_usage`, such as tokens and cost."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields, with each estimate as a key of its own."""
        return {key: value for key, value in vars(self).items() if key != "estimates"} | self.estimates


@dataclass(frozen=True)
class Grid:
    """A planned grid that has not been executed."""

    config: Config
    on: ScoredSplit
    slurm: bool
    store: Store
    steps: list[Step]

    def describe_runs(self) -> list[PlannedRun]:
        """Return what executing the grid would do for each run."""
        return [
            PlannedRun(
                task=step.run.task.name,
                model=step.run.row_name,
                seed=step.run.seed,
                samples=len(step.run.candidates[0].inputs.scored),
                fits=0 if step.action == "rescore" else len(step.run.candidates),
                action=step.action,
                reason=step.reason,
                estimates=step.estimate_usage(),
            )
            for step in self.steps
        ]

    def check_models(self) -> None:
        """Raise `BenchError` if an adapter's `check` rejects one of the runs."""
        for step in self.steps:
            step.check_model()

    def execute_runs(self) -> tuple[list[Record], list[str]]:
        """Execute the grid and write the leaderboard. Return the complete records, and a message for each other run."""
        self.check_models()
        steps = self.steps
        self.store.create_root()
        rename_stored_rows([step.run for step in steps], self.store)
        detach_stale_runs([step.run for step in steps], self.store)
        for step in steps:
            if step.reason == FORCED_REASON:
                write_text(step.directory.force_marker, "")
        worker_errors: list[str] = []
        if _uses_workers(self.config, self.slurm):
            steps, worker_errors = dispatch.dispatch_steps(attach_followers(steps), self.config, slurm=self.slurm)
        records, errors = execute_steps(steps, self.store, keep_weights=self.config.run.keep_weights)
        if self.on == "test":
            write_leaderboard(self.config, self.store)
        return records, worker_errors + errors


@dataclass(frozen=True)
class GridResult:
    tables: list[LeaderboardTable]
    """The tables of the grid's complete runs, without published results."""
    errors: list[str]
    """A message for each run that did not finish."""


def plan_grid(
    config: Config, on: ScoredSplit = "test", *, refresh: bool = False, slurm: bool = False, force: bool = False
) -> Grid:
    """Return the grid of `config`, scored on the split `on`.

    `refresh` pins checkpoints to their latest revisions, and `slurm` plans the runs as Slurm jobs. `force` repeats
    the stored runs of the models that `config` lists.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise BenchError("`bench run` is one process. Launch `bench pretrain` on several, then `bench run` alone.")
    if on not in get_args(ScoredSplit):
        raise BenchError(describe_unknown_name("split", on, get_args(ScoredSplit)))
    read_cited_results(config)  # an invalid file is reported before the runs, not after them
    if _uses_workers(config, slurm):
        config = dispatch.pin_precision(config, slurm=slurm)
    store = Store(config.output_directory)
    steps = prepare_steps(plan_runs(config, on, refresh=refresh), store, keep_weights=config.run.keep_weights)
    if force:
        steps = [force_step(step) if step.run.model.name in config.run.models else step for step in steps]
    return Grid(config, on, slurm, store, steps)


def run_grid(grid: Grid) -> GridResult:
    """Execute `grid`, warn about degenerate rows, and return its tables and errors."""
    records, errors = grid.execute_runs()
    grid_tables = build_tables(records, grid.store.read_timings(), include_published=False)
    for table in grid_tables:
        for row in table.rows:
            if row.is_degenerate and not row.is_ablated:  # an ablation's degenerate row is a result, not a fault
                subject = f"{table.get_row_name(row)} on {table.title}"
                log_message(f"Warning: {subject}: {describe_degenerate_row(row)} {suggest_remedy(row)}")
    return GridResult(grid_tables, errors)


def _uses_workers(config: Config, slurm: bool) -> bool:
    return slurm or len(config.run.devices) > 1
