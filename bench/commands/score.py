"""`bench score`: scores predictions that were made outside the harness, and optionally stores them as runs."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bench import registry
from bench.config.schema import Config
from bench.contracts import Example
from bench.data.prediction_reader import read_predictions
from bench.data.splits import subsample_examples
from bench.data.tabular import InlineRows
from bench.errors import BenchError
from bench.execution.record_builder import UNSTATED, create_base_record
from bench.planning.datasets import load_named_task
from bench.planning.identity import hash_external_run, hash_test_set
from bench.planning.inputs import get_effective_limit
from bench.planning.run_spec import Evaluation
from bench.scoring.outcomes import Outcome
from bench.storage.record_scores import count_predictions, score_record
from bench.storage.records import Record
from bench.storage.store import Store
from bench.system.console import log_message
lazy from bench.commands.run import plan_grid


@dataclass(frozen=True)
class ScoreResult:
    """The field names are the keys of the JSON output."""

    task: str
    samples: int
    metrics: dict[str, float]
    """For several folds, their mean."""
    parts: dict[str, dict[str, float]] | None = None
    counts: dict[str, int] | None = None
    folds: int | None = None
    """Set instead of `parts` and `counts` if several folds were scored."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are not None."""
        return {key: value for key, value in asdict(self).items() if value is not None}


def score_external_predictions(
    config: Config,
    source: Path | InlineRows,
    task_name: str | None,
    *,
    seed: int | None,
    limit: int | None,
    name: str | None,
    training: str | None,
    allow_replace: bool = False,
) -> ScoreResult:
    """Return the scores of the predictions in `source` on at most `limit` test samples of `task_name`.

    With `name`, they are stored as that model's run for `seed`, trained on `training`. One file may cover all folds.
    Replacing a stored run raises `BenchError` unless `allow_replace` is set.
    """
    task, datasets = load_named_task(config, config.select_name("task", task_name), seed)
    store = Store(config.output_directory)
    if name is not None:
        limit = limit or config.run.limit
        training = _resolve_training_name(store, task.name, name, training)
    all_test_examples = [example for dataset in datasets.values() for example in dataset.test]
    runs = []
    for run_seed, dataset in datasets.items():
        planned_seeds = list(range(1, dataset.folds + 1)) if dataset.folds else [run_seed]
        evaluation = Evaluation(task, dataset, run_seed, planned_seeds, "test", get_effective_limit(dataset, limit))
        runs.append(_score_run(evaluation, source, all_test_examples, name, training))
    if name is not None:
        _check_replacement(store, [record for record, _ in runs], allow_replace)
        store.create_root()
        for record, outcomes in runs:
            directory = store.resolve_run_directory(record.task, record.model, record.seed, record.identity)[0]
            directory.write_outcomes(outcomes)
            directory.write_record(record)
        baselines = config.override_run(models=registry.list_baselines(), tasks=[task.name], limit=limit, device="cpu")
        plan_grid(baselines).execute_runs()

    records = [record for record, _ in runs]
    sample_count = sum(record.samples for record in records)
    metrics = {metric: statistics.fmean(record.metrics[metric] for record in records) for metric in records[0].metrics}
    if len(records) > 1:
        return ScoreResult(task.name, sample_count, metrics, folds=len(records))
    return ScoreResult(task.name, sample_count, metrics, records[0].parts, records[0].counts)


def _check_replacement(store: Store, records: Sequence[Record], allow_replace: bool) -> None:
    """Raise `BenchError` if `records`, which form one row, would replace stored runs, unless `allow_replace` is set."""
    first = records[0]
    key = first.task, first.model, first.limit
    stored = sorted(
        (r for r in store.iterate_records() if (r.task, r.model, r.limit) == key), key=lambda r: r.requested
    )
    current_runs = {r.seed: r for r in stored if r.group == stored[-1].group}
    identities = {record.seed: record.identity for record in records}
    for run in current_runs.values():
        if run.group != first.group:
            conflict = "other training or test data"
            remedy = "another --name"
        elif identities.get(run.seed, run.identity) != run.identity:
            conflict = "other predictions"
            remedy = "another --seed or --name"
        else:
            continue
        subject = f"{run.model} on {run.task}, seed {run.seed}"
        if not allow_replace:
            raise BenchError(f"{subject} is stored with {conflict}. Pass {remedy} to add a run, or --replace.")
        log_message(f"Replacing {subject}. The previous run is kept in {run.directory}")


def _score_run(
    evaluation: Evaluation,
    source: Path | InlineRows,
    all_test_examples: Sequence[Example],
    name: str | None,
    training: str | None,
) -> tuple[Record, list[Outcome]]:
    dataset = evaluation.dataset
    gold = subsample_examples(dataset.test, evaluation.limit)
    predicted = read_predictions(source, gold, dataset.brief, all_test_examples)
    test_set = hash_test_set(evaluation.task, dataset, gold)
    identity, group = hash_external_run(name, training, evaluation, test_set, predicted.values())
    record = create_base_record(
        evaluation,
        source="external",
        row_name=name or "",
        identity=identity,
        group=group,
        test_set=test_set,
        sample_count=len(gold),
    )
    record.status = "complete"
    record.training = training or UNSTATED
    record.counts = count_predictions(gold=gold, predicted=predicted)
    if training != dataset.training.name:  # the training samples are unknown, so none is marked as seen
        dataset = replace(dataset, training=replace(dataset.training, train=()))
    return record, score_record(record, dataset, gold=gold, predicted=predicted)


def _resolve_training_name(store: Store, task: str, name: str, training: str | None) -> str:
    """Return `training`, or else that of the stored runs of the external model `name` on `task`."""
    if not name.strip():
        raise BenchError("--name is empty")
    earlier = sorted(
        (r for r in store.iterate_records() if (r.task, r.model) == (task, name)), key=lambda r: r.requested
    )
    if name in registry.list_baselines() or any(record.source == "measured" for record in earlier):
        raise BenchError(f"{name} is a measured row of {task}. Choose another --name.")
    return training or (earlier[-1].training if earlier else UNSTATED)
