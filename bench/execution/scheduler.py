"""Executes a grid's steps in this process. A failed run does not stop the others."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock

from bench.errors import BenchError, BudgetExceededError
from bench.execution.fitting import apply_class_prior, restore_model, save_model
from bench.execution.reuse import reuse_run
from bench.execution.runner import execute_run
from bench.execution.shared_fit import FitCache, find_shared_weights
from bench.execution.staleness import NO_STORED_RUN
from bench.execution.steps import Step, lacks_weights
from bench.planning.named_files import read_file_signatures
from bench.planning.run_spec import RunSpec
from bench.scoring.metrics import get_primary_metric
from bench.storage.records import Record
from bench.storage.run_directory import LOCK_NAME, RunDirectory
from bench.storage.store import Store
from bench.system.console import log_message
from bench.system.kernels import use_reproducible_kernels
from bench.system.model_cache import release_model, share_models


def map_steps[T](steps: Sequence[Step], function: Callable[[Step], T]) -> tuple[dict[Step, T], list[str]]:
    """Return the result of `function` for each of `steps` that succeeds, and an error message for each that fails.

    A `BudgetExceededError` skips the remaining steps.
    """
    results = {}
    errors = []
    for ordinal, step in enumerate(steps, 1):
        try:
            results[step] = function(step)
        except BudgetExceededError as error:
            errors.append(f"{step.run}: {error} {len(steps) - ordinal} later runs were not started.")
            break
        except Exception as error:
            errors.append(f"{step.run}: {describe_failure(error, step.directory)}")
            log_message(f"  failed: {errors[-1]}")
    return results, errors


def format_step_headings(steps: Sequence[Step]) -> dict[Step, str]:
    """Return the progress heading of each of `steps`, such as "[2/6] pf on mvsa-s, seed 13"."""
    return {step: f"[{ordinal}/{len(steps)}] {step.run}" for ordinal, step in enumerate(steps, 1)}


def execute_steps(steps: Sequence[Step], store: Store, *, keep_weights: bool) -> tuple[list[Record], list[str]]:
    """Complete `steps` in `store`. Return the records of the complete runs, and a message for each other run."""
    stored_records = sorted(store.iterate_records(), key=lambda record: record.requested)
    newest_records = {(record.task, record.model): record for record in stored_records}
    ordered_steps = _group_by_model(steps)
    headings = format_step_headings(ordered_steps)
    row_state: dict[object, Any] = {}
    cache = FitCache()

    def execute_step(step: Step) -> Record:
        nonlocal row_state
        run = step.run
        if step.action != "reuse":
            log_message(headings[step])
        if step.reason not in ("", NO_STORED_RUN) and step.action != "collect":
            log_message(
                f"{headings[step]}: {step.reason}" if step.action == "reuse" else f"  not reused ({step.reason})"
            )
        if run.candidates[0].context.row_state is not row_state:
            row_state.clear()  # free the previous row's shared features
            row_state = run.candidates[0].context.row_state
        if step.action != "reuse":
            release_model(keep=run.candidates[0].needs.checkpoints)
        newest = newest_records.get((run.task.name, run.row_name))
        record = complete_step(step, store, cache, keep_weights=keep_weights, newest=newest)
        metric = get_primary_metric(record.kind)
        score = f"{metric} {record.metrics[metric]:.2f}"
        log_message(f"{headings[step]}: {score} (reused)" if step.action == "reuse" else f"  {score}")
        return record

    with share_models(), closing(cache):
        records, errors = map_steps(ordered_steps, execute_step)
    return [records[step] for step in steps if step in records], errors


def _group_by_model(steps: Sequence[Step]) -> list[Step]:
    """Return `steps` with those of one model adjacent, so that it stays loaded for all its tasks.

    A step that shares the fitted model of an earlier one stays with that one.
    """
    leader_names: dict[str, str] = {}
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(leader_names.setdefault(step.run.fit_identity, step.run.model.name), []).append(step)
    return [step for group in groups.values() for step in group]


def complete_step(
    step: Step, store: Store, cache: FitCache, *, keep_weights: bool, newest: Record | None = None
) -> Record:
    """Reuse or execute the run of `step`, and return its record.

    `newest` is passed to `reuse_run`. `cache` passes a fitted model from one call to the next.
    """
    cache.select_run(step.run)
    run, directory = step.run, step.directory
    directory.path.mkdir(parents=True, exist_ok=True)
    # Another process may be executing the same run. A reused run must not import torch.
    device = None if step.action in ("reuse", "collect") else run.candidates[0].device
    with FileLock(directory.path / LOCK_NAME), use_reproducible_kernels(device):
        is_forced = directory.force_marker.exists()
        stored = directory.read_record()
        if is_forced or (stored and stored.status == "complete" and not directory.is_recoverable(stored)):
            store.archive_run(directory)
            directory.force_marker.unlink(missing_ok=True)
        reused = None if is_forced else reuse_run(run, directory, store, newest)
        is_restored = step.action in ("rescore", "refit") and not is_forced
        weights_source = find_shared_weights(run, store) if is_restored else None
        record = reused or _execute_and_check_inputs(run, directory, cache, weights_source)
        if keep_weights and lacks_weights(run, directory):
            fitted = cache.entry.fitted if cache.entry else restore_model(run, weights_source or directory)
            fitted = apply_class_prior(replace(fitted, candidate=run.get_candidate(record)))
            cache.store_fit(fitted, record)
            save_model(fitted, directory)
        if keep_weights:
            directory.keep_weights()
        if cache.entry and not cache.scratch_owner:
            cache.scratch_owner = directory
        else:
            directory.remove_scratch()
    return record


def _execute_and_check_inputs(
    run: RunSpec, directory: RunDirectory, cache: FitCache, weights_source: RunDirectory | None
) -> Record:
    """Execute `run`, and warn if a file that its settings name changed meanwhile, which changes its identity."""
    input_paths = list(dict.fromkeys(path for candidate in run.candidates for path in candidate.input_paths))
    signatures = read_file_signatures(input_paths)
    record = execute_run(run, directory, cache, weights_source)
    if changed := sorted({path for path, _ in signatures.items() ^ read_file_signatures(input_paths).items()}):
        log_message(
            f"Warning: {changed[0]} changed during the run, and a setting names it as an input, so this run will not"
            " be reused. Write output under `context.scratch`, or list its setting in `transport_fields`."
        )
    return record


def describe_failure(error: BaseException, directory: RunDirectory) -> str:
    """Return a one-line message for `error`. The traceback of an unexpected error is written into `directory`."""
    if isinstance(error, BenchError):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    with suppress(OSError):  # the error may be a full disk
        log_file = directory.path / "error.log"
        directory.path.mkdir(parents=True, exist_ok=True)
        log_file.write_text("".join(traceback.format_exception(error)), encoding="utf-8", errors="backslashreplace")
        message += f" (traceback in {log_file})"
    return message
