"""Creates run records from planned runs, and scores them."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal
from urllib.parse import urlsplit

lazy import torch

from bench.contracts import Prediction
from bench.planning.identity import hash_training_set
from bench.planning.run_spec import Candidate, Evaluation, RunSpec
from bench.scoring.outcomes import Outcome
from bench.storage.record_scores import score_record
from bench.storage.records import SERVER_HARDWARE, Record, get_timestamp
from bench.system import hub
from bench.system.formatting import format_settings
from bench.system.hardware import detect_hardware, get_cpu_name

UNSTATED: Literal["unstated"] = "unstated"
# The transport fields that are named in `hardware`.
SPEED_FIELDS = ("concurrency", "batch_size")


def create_base_record(
    evaluation: Evaluation,
    *,
    source: Literal["measured", "external"],
    row_name: str,
    identity: str,
    group: str,
    test_set: str,
    sample_count: int,
) -> Record:
    """Return an incomplete record of a run on `evaluation`, with the fields that measured and external runs share."""
    dataset = evaluation.dataset
    return Record(
        source=source,
        identity=identity,
        group=group,
        requested=get_timestamp(),
        model=row_name,
        preset="",
        settings={},
        task=evaluation.task.name,
        task_preset=PurePath(evaluation.task.preset_name).name,  # a shared record names no directory
        kind=dataset.brief.kind,
        labels=list(dataset.brief.labels),
        training=UNSTATED,
        images=UNSTATED,
        on=evaluation.on,
        limit=evaluation.limit,
        test_set=test_set,
        samples=sample_count,
        seed=evaluation.seed,
        planned_seeds=evaluation.planned_seeds,
        folds=dataset.folds,
    )


def build_row_fields(run: RunSpec) -> dict[str, Any]:
    """Return the fields of a record that name the row of `run`. They can change while its identity does not."""
    return {
        "model": run.row_name,
        "model_name": run.model.name,
        "variant": run.variant,
        "name_indices": run.name_indices,
        "task_variant": format_settings(run.task.variant),
    }


def create_record(run: RunSpec, candidate: Candidate) -> Record:
    """Return the incomplete record of `run`, with the settings of `candidate`."""
    record = create_base_record(
        run.evaluation,
        source="measured",
        row_name=run.row_name,
        identity=run.identity,
        group=run.group,
        test_set=run.test_set,
        sample_count=len(candidate.inputs.scored),
    )
    hub_checkpoints = [name for name in candidate.needs.checkpoints if not hub.is_local_checkpoint(name)]
    record = record.model_copy(update=build_row_fields(run))
    record.preset = PurePath(run.model.preset_name).name
    record.settings = candidate.settings.dump_portable(run.model.directories.config)
    record.changed = dict(run.model.overrides)
    record.family = run.model.family
    record.class_prior = candidate.class_prior
    record.labelled_sample_count = candidate.count_labelled_samples()
    record.trains_on_dev = candidate.needs.learns_dev
    record.deterministic = run.is_deterministic
    record.notes = list(candidate.create_model().notes(candidate.context))
    record.revisions = {name: str(hub.get_revision(name)) for name in hub_checkpoints}
    record.chosen = dict(candidate.choice)
    record.training = candidate.inputs.training.name
    record.images = candidate.context.brief.images if candidate.needs.images else "unused"
    record.training_set = hash_training_set(run.evaluation.dataset)
    record.train_task = run.task.train_task.name if run.task.train_task else None
    record.test_images = run.task.test_images
    record.missing_images = dict(candidate.inputs.missing_images)
    record.precision = candidate.precision
    return Record.model_validate(record.model_dump(warnings=False))  # `notes` comes from the adapter


def score_candidate(
    record: Record, run: RunSpec, candidate: Candidate, predicted: Mapping[str, Prediction]
) -> list[Outcome]:
    """Set the scores of `record` for `predicted`, which `candidate` of `run` produced, and return the outcomes."""
    needs = candidate.needs
    record.trains_on_dev = needs.learns_dev
    return score_record(
        record,
        run.evaluation.dataset,
        gold=candidate.inputs.scored,
        predicted=predicted,
        trained_on_dev=needs.learns_dev,
        selected_on_dev=bool(needs.selects_on_dev or candidate.choice or candidate.calibration_examples),
    )


def describe_hardware(candidate: Candidate) -> str:
    """Return the `hardware` of a run or timing of `candidate`. Times are compared only if this is equal."""
    settings = candidate.settings
    name = _describe_server(candidate) if candidate.needs.server else _describe_device(candidate.device)
    # A transport field is not part of the identity, so the times of one row could otherwise mix its values.
    speed_settings = [
        f"{field.replace('_', ' ')} {value}"
        for field in SPEED_FIELDS
        if field in settings.transport_fields and (value := getattr(settings, field)) is not None
    ]
    return ", ".join([name, *speed_settings])


def _describe_server(candidate: Candidate) -> str:
    if not (base_url := getattr(candidate.settings, "base_url", None)):
        return f"{SERVER_HARDWARE} of {candidate.adapter_class.__name__} {candidate.settings_hash[:6]}"
    url = urlsplit(str(base_url))
    return f"{SERVER_HARDWARE} at {url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"  # without credentials


def _describe_device(device: str | None) -> str:
    if not device:
        return get_cpu_name()
    name = detect_hardware(device).name
    thread_count = torch.get_num_threads()
    return f"{name}, {thread_count} thread{'s' * (thread_count > 1)}" if device == "cpu" else name
