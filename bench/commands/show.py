"""`bench show`: one run's scores by class, its errors, and each sample's prompt and answer."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bench.commands.leaderboard import find_rows
from bench.config.schema import Config
from bench.contracts import Example, Prediction, Sample, ScoredSplit
from bench.errors import BenchError, describe_unknown_name
from bench.planning.datasets import load_scored_examples
from bench.report.notes import describe_degenerate_row
from bench.scoring import metrics
from bench.scoring.error_analysis import build_confusion_matrix, count_span_errors
from bench.scoring.outcomes import Outcome
from bench.storage.records import Record
from bench.storage.run_directory import get_run_directory, read_record_outcomes
from bench.system.console import log_message


@dataclass(frozen=True)
class RunSummary:
    """The field names are the keys of the JSON output."""

    task: str
    model: str
    seed: int
    metrics: dict[str, float]
    classes: dict[str, dict[str, Any]]
    errors: dict[str, int] | None
    """For extraction: the number of errors of each type."""
    confusion: dict[str, dict[str, int]]
    wrong: list[str]
    """The ids of the samples with a wrong prediction."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are not None."""
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class SampleDetails:
    """One sample of a run. The field names are the keys of the JSON output. Unavailable values are None."""

    id: str
    text: str | None
    aspect: str | None
    caption: str | None
    image: str | None
    gold: Any
    predicted: Any
    right: bool
    probabilities: Mapping[str, float] | None
    prompt: str | None
    answer: str | None
    finish_reason: str | None
    reasoning: str | None


def find_record(
    config: Config, model: str | None, task: str | None, seed: int | None, on: ScoredSplit = "test"
) -> Record:
    """Return the run of `model` on the split `on` of `task`. `seed` defaults to the row's lowest."""
    model = config.select_name("model", model)
    task = config.select_name("task", task)
    _, (row,) = find_rows(config, task, [model], on)
    if row.is_degenerate:
        log_message(f"Warning: {model} on {task}: {describe_degenerate_row(row)}")
    records = {record.seed: record for record in row.runs}
    if seed is not None and seed not in records:
        raise BenchError(f"{model} has no run on {task} with seed {seed}. It has {', '.join(map(str, records))}.")
    return row.runs[0] if seed is None else records[seed]


def summarize_run(record: Record) -> RunSummary:
    """Return the scores by class and the errors of `record`."""
    outcomes = read_record_outcomes(record)
    counts = metrics.sum_counts(outcomes)
    return RunSummary(
        task=record.task,
        model=record.model,
        seed=record.seed,
        metrics=record.metrics,
        classes={label: metrics.compute_label_scores(counts, label) for label in record.labels},
        errors=count_span_errors(outcomes) if record.kind == "mabsa" else None,
        confusion=build_confusion_matrix(record.kind, record.labels, outcomes),
        wrong=[outcome.id for outcome in outcomes if not outcome.is_correct],
    )


def select_errors(config: Config, record: Record, count: int) -> list[tuple[Outcome, Example | None]]:
    """Return at most `count` evenly spaced wrong outcomes of `record`, each with its example if that is available."""
    wrong = [outcome for outcome in read_record_outcomes(record) if not outcome.is_correct] if count else []
    if not wrong:
        return []
    examples = _try_load_examples(config, record)
    return [(outcome, examples.get(outcome.id)) for outcome in wrong[:: max(len(wrong) // count, 1)][:count]]


def list_samples(config: Config, record: Record) -> list[SampleDetails]:
    """Return the details of each sample of `record`. Their text comes from the task in `config`."""
    examples = _try_load_examples(config, record)
    predictions = get_run_directory(record).read_details()
    samples = []
    for outcome in read_record_outcomes(record):
        example = examples.get(outcome.id)
        sample = example or Sample(outcome.id, "")
        prediction = predictions.get(outcome.id) or Prediction(outcome.id)
        samples.append(
            SampleDetails(
                id=outcome.id,
                text=example.text if example else None,
                aspect=sample.aspect,
                caption=sample.caption,
                image=str(sample.image) if sample.image else None,
                gold=outcome.gold,
                predicted=outcome.predicted,
                right=outcome.is_correct,
                probabilities=outcome.probabilities,
                prompt=prediction.prompt,
                answer=prediction.answer,
                finish_reason=prediction.finish_reason,
                reasoning=prediction.reasoning,
            )
        )
    return samples


def find_sample(config: Config, record: Record, sample_id: str) -> SampleDetails:
    """Return the details of the sample `sample_id` of `record`."""
    samples = {sample.id: sample for sample in list_samples(config, record)}
    if sample_id not in samples:
        raise BenchError(describe_unknown_name("id", sample_id, samples))
    return samples[sample_id]


def _try_load_examples(config: Config, record: Record) -> Mapping[str, Example]:
    try:
        return load_scored_examples(config, record)
    except BenchError as error:
        log_message(f"Sample text is not shown: {error}")
        return {}
