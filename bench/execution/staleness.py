"""Compares planned runs with stored runs that have another identity."""

from collections import defaultdict
from collections.abc import Sequence

from bench.config.overrides import flatten_keys
from bench.planning.identity import hash_training_set
from bench.planning.run_spec import RunSpec
from bench.storage.records import Record
from bench.storage.run_directory import get_run_directory
from bench.storage.store import Store
from bench.system import hub
from bench.system.hashing import hash_values

NO_STORED_RUN = "no stored run"


def describe_changes(run: RunSpec, records: Sequence[Record]) -> str:
    """Return how `run` differs from the newest of `records` that has its task, row name, seed and scored split."""
    key = run.task.name, run.row_name, run.seed, run.evaluation.on
    matches = [r for r in records if (r.task, r.model, r.seed, r.on) == key and r.source == "measured"]
    if not matches:
        return NO_STORED_RUN
    record = max(matches, key=lambda match: (match.limit == run.evaluation.limit, match.requested))
    if record.identity == run.identity:
        return "the stored run is incomplete"
    if record.limit != run.evaluation.limit:
        return "changed: limit"
    candidate = run.get_candidate(record)
    settings = flatten_keys(candidate.settings.dump_portable(run.model.directories.config))
    stored_settings = flatten_keys(record.settings)
    changes = [f"`{name}`" for name in settings | stored_settings if settings.get(name) != stored_settings.get(name)]
    changes += [
        f"the revision of {name}"
        for name, revision in record.revisions.items()
        if name in candidate.needs.checkpoints and hub.get_revision(name) != revision
    ]
    is_changed = {
        "precision": record.precision != candidate.precision,
        "`class_prior`": record.class_prior != candidate.class_prior,
        "the scored samples": record.test_set != run.test_set,
        "the training data": record.training_set not in ("", hash_training_set(run.evaluation.dataset)),
    }
    changes += [name for name in is_changed if is_changed[name]]
    if changes:
        return f"changed: {', '.join(changes)}"
    # A record has no separate hash of these inputs.
    causes = [f"the content of {path.name}" for path in dict.fromkeys(candidate.input_paths)]
    causes += ["an image"] * candidate.needs.images + ["the search"] * (len(run.candidates) > 1 or bool(record.search))
    return f"changed: {', '.join([*causes, "the task's settings"])} or an adapter's code"


def detach_stale_runs(runs: Sequence[RunSpec], store: Store) -> None:
    """Give another group to the stored runs that share a row with `runs`, but whose data has changed.

    A group omits the images of seed-dependent splits, such as folds. If one seed of a row has a new identity, the row's
    stored runs are detached, except those that `runs` reuse. Reusing a detached run restores its group.
    """
    planned: defaultdict[tuple[str, str, str], dict[int, str]] = defaultdict(dict)
    for run in runs:
        if run.evaluation.dataset.seed_dependent_splits:
            planned[run.task.name, run.row_name, run.group][run.seed] = run.identity
    unconfirmed = defaultdict(list)
    for record in store.iterate_records() if planned else ():
        key = record.task, record.model, record.group
        if key in planned and record.status == "complete" and planned[key].get(record.seed) != record.identity:
            unconfirmed[key].append(record)
    for key, records in unconfirmed.items():
        if any(record.seed in planned[key] for record in records):
            group = hash_values(key, sorted(record.identity for record in records))
            for record in records:
                record.group = group
                get_run_directory(record).write_record(record)
