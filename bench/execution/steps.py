"""Decides what each planned run needs, given the stored runs, and checks it before anything is executed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from typing import Literal

from bench.contracts import Sample
from bench.errors import prefix_errors
from bench.execution.runner import can_resume
from bench.execution.shared_fit import can_share_fit, find_shared_weights
from bench.execution.staleness import describe_changes
from bench.planning.run_spec import Candidate, RunSpec
from bench.storage.run_directory import RunDirectory
from bench.storage.store import Store

Action = Literal["reuse", "refit", "resume", "run", "rescore", "collect"]
"""A complete run is "refit" for weights that were not kept, and "collect" reads a run that a job has just executed.

"rescore" predicts with the fitted model of a run that differs only in `test_images` or `class_prior`.
"""

FORCED_REASON = "requested with --force"


@dataclass(frozen=True, eq=False)
class Step:
    run: RunSpec
    directory: RunDirectory
    action: Action
    predicted_ids: frozenset[str] = frozenset()
    """The samples whose predictions a resumed run keeps."""
    reason: str = ""
    """Why no stored run is reused as it is."""
    followers: tuple[Step, ...] = ()
    """The steps that a worker completes after this one, because they share its fitted model."""

    def check_model(self) -> None:
        """Call the adapter's `check` for each candidate, so that an invalid run fails before the grid starts."""
        with prefix_errors(str(self.run)):
            for candidate in self._list_pending_candidates():
                samples = self._list_pending_samples(candidate, include_scored=True)
                candidate.create_model().check(candidate.inputs.training.train, samples, candidate.context)

    def estimate_usage(self) -> dict[str, float]:
        """Return the adapter's total estimates for a search on dev, and for scoring the first candidate."""
        totals: defaultdict[str, float] = defaultdict(int)
        with prefix_errors(str(self.run)):
            for index, candidate in enumerate(self._list_pending_candidates()):
                samples = self._list_pending_samples(candidate, include_scored=index == 0)
                train = candidate.inputs.training.train
                for name, amount in candidate.create_model().estimate_usage(train, samples, candidate.context).items():
                    totals[name] += amount
        return dict(totals)

    def _list_pending_candidates(self) -> Sequence[Candidate]:
        return () if self.action == "reuse" else self.run.candidates

    def _list_pending_samples(self, candidate: Candidate, *, include_scored: bool) -> list[Sample]:
        samples: list[Sample] = [*candidate.inputs.training.dev] if len(self.run.candidates) > 1 else []
        if include_scored:
            samples += [*candidate.calibration_examples, *candidate.inputs.prior_samples]
            samples += [example for example in candidate.inputs.scored if example.id not in self.predicted_ids]
        return [sample.strip_gold() for sample in samples]


def prepare_steps(runs: Sequence[RunSpec], store: Store, *, keep_weights: bool = False) -> list[Step]:
    """Return a step for each of `runs`, given the runs in `store`. `keep_weights` refits runs that have no weights."""
    read_records = cache(lambda: list(store.iterate_records()))
    steps: list[Step] = []
    for run in runs:
        directory, record = store.resolve_run_directory(run.task.name, run.row_name, run.seed, run.identity)
        step = Step(run, directory, "run")
        complete_record = record if record and record.status == "complete" else None
        damage = directory.describe_damage(complete_record) if complete_record else None
        if directory.force_marker.exists():
            step = force_step(step)
        elif (complete_record and not damage) or store.find_complete_record(run.identity):
            if keep_weights and lacks_weights(run, directory):
                step = replace(step, action="refit", reason="its weights were not kept")
            else:
                step = replace(step, action="reuse", reason=f"{damage}, and is restored" if damage else "")
        elif damage:
            step = replace(step, reason=damage)
        else:
            predicted_ids = frozenset(directory.read_details() if can_resume(run, directory) else ())
            reason = describe_changes(run, read_records())
            step = Step(run, directory, "resume" if predicted_ids else "run", predicted_ids, reason)
            if not predicted_ids and (_follows_fit(run, steps) or find_shared_weights(run, store)):
                step = replace(step, action="rescore")
        steps.append(step)
    return steps


def _follows_fit(run: RunSpec, earlier_steps: Sequence[Step]) -> bool:
    """Return whether one of the steps directly before `run` leaves its fitted model in memory."""
    siblings = takewhile(lambda step: can_share_fit(step.run, run), reversed(earlier_steps))
    return any(step.action != "reuse" for step in siblings)


def attach_followers(steps: Sequence[Step]) -> list[Step]:
    """Return `steps`, with the pending ones that share a fitted model merged into the `followers` of the first."""
    pending: defaultdict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in steps:
        if step.action != "reuse":
            pending[step.run.task.name, step.run.fit_identity].append(step)
    leaders = {first: replace(first, followers=tuple(others)) for first, *others in pending.values()}
    return [leaders.get(step, step) for step in steps if step in leaders or step.action == "reuse"]


def detach_followers(steps: Sequence[Step]) -> list[Step]:
    """Return each of `steps` and then its followers."""
    return [replace(member, followers=()) for step in steps for member in (step, *step.followers)]


def force_step(step: Step) -> Step:
    """Return `step` as a new run, which uses no stored prediction and no saved server reply."""
    candidates = tuple(
        replace(candidate, context=replace(candidate.context, allow_cache=not candidate.needs.server))
        for candidate in step.run.candidates
    )
    return Step(replace(step.run, candidates=candidates), step.directory, "run", reason=FORCED_REASON)


def lacks_weights(run: RunSpec, directory: RunDirectory) -> bool:
    """Return whether the adapter of `run` supports saving, and `directory` has no saved weights."""
    return run.model.adapter_class.supports_saving() and not directory.find_weights()
