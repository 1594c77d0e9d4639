"""Reuses a complete run that has the same identity, and updates its record for the current grid."""

from contextlib import suppress

from bench.contracts import Prediction
from bench.errors import BenchError
from bench.execution.record_builder import build_row_fields, create_record, score_candidate
from bench.planning.identity import hash_training_set
from bench.planning.run_spec import Candidate, RunSpec
from bench.storage.record_scores import has_current_scores
from bench.storage.records import Record, get_timestamp
from bench.storage.run_directory import RunDirectory, get_run_directory
from bench.storage.store import Store

# The fields that a run takes from the current grid when it is copied from a run with another name.
NAMING_FIELDS = {"model", "preset", "family", "changed", "task", "task_preset", "requested", "planned_seeds"}


def reuse_run(run: RunSpec, directory: RunDirectory, store: Store, newest: Record | None) -> Record | None:
    """Return the complete record of `run` in `directory`, or None if `store` has no run with its identity.

    `newest` is the most recently requested record with the same task and row name.
    """
    evaluation = run.evaluation
    stored = directory.read_record()
    if stored and stored.status == "complete":
        record = stored.model_copy()
        # The leaderboard shows the newest request, so it follows a return to earlier settings or to fewer seeds.
        if (newest and newest.group != run.group) or not set(evaluation.planned_seeds) >= set(record.planned_seeds):
            record.requested = get_timestamp()
            record.planned_seeds = evaluation.planned_seeds
    elif source := store.find_complete_record(run.identity):
        record = _copy_run(run, source, directory)
    else:
        return None
    candidate = run.get_candidate(record)
    positive_label = evaluation.dataset.positive_label
    if record.positive_label != positive_label:  # a table takes the positive label of its newest record
        record.requested = get_timestamp()
    if record.posts is None or not has_current_scores(record, positive_label) or directory.describe_damage(record):
        _rescore_record(record, run, candidate, directory)
    if not record.training_set or record.group != run.group:
        record.training_set = hash_training_set(evaluation.dataset)
    record = record.model_copy(update=build_row_fields(run))
    record.group = run.group
    record.test_set = run.test_set
    record.family = run.model.family
    record.labelled_sample_count = candidate.count_labelled_samples()
    record.trains_on_dev = candidate.needs.learns_dev
    record.deterministic = run.is_deterministic
    if record != stored:
        directory.write_record(record)
    return record


def _copy_run(run: RunSpec, source: Record, directory: RunDirectory) -> Record:
    """Copy the predictions of `source` into `directory`, and return its record under the names of `run`."""
    candidate = run.get_candidate(source)
    current = create_record(run, candidate)
    record = source.model_copy(update=current.model_dump(include=NAMING_FIELDS))
    if candidate.settings.transport_fields:  # these may differ from the source's, and they affect the time
        record.seconds_per_500 = None
        record.no_time_reason = "its predictions were copied from a run with another name"
        record.notes = current.notes
    directory.copy_predictions(get_run_directory(source))
    return record


def _rescore_record(record: Record, run: RunSpec, candidate: Candidate, directory: RunDirectory) -> None:
    """Recompute the scores of `record` from its stored predictions, if they are complete. No model is loaded."""
    gold = candidate.inputs.scored
    predicted = directory.read_details()
    if record.kind != "mabsa":  # only details.jsonl has the terms that extraction is scored with
        with suppress(BenchError):
            outcomes = directory.read_outcomes(record.samples)
            predicted = {o.id: Prediction(o.id, o.predicted, probabilities=o.probabilities) for o in outcomes}
    if all(example.id in predicted for example in gold):
        outcomes = score_candidate(record, run, candidate, predicted)
        directory.write_outcomes(outcomes)
