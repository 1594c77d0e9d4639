"""`bench predict`: applies a run's model to unlabelled samples."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bench import registry
from bench.config.resolver import resolve_tasks
from bench.config.schema import Config
from bench.contracts import Brief, Failure, FileSchema, Kind, Prediction, Sample
from bench.data.aspect_reader import read_aspect_sample, serialize_aspect_span, suffix_shared_ids
from bench.data.images import check_missing_share, scan_images
from bench.data.sample_reader import SampleReader
from bench.data.tabular import InlineRows, read_rows
from bench.errors import BenchError, BudgetExceededError, describe_unknown_name, prefix_errors
from bench.execution.fitting import restore_model
from bench.execution.inference import iterate_predictions, require_predictions
from bench.execution.record_builder import create_record
from bench.execution.scheduler import describe_failure
from bench.execution.shared_fit import find_shared_weights
from bench.execution.steps import lacks_weights, prepare_steps
from bench.planning.datasets import check_fold
from bench.planning.planner import plan_runs
from bench.planning.run_spec import RunSpec
from bench.report.as_json import flatten_row
from bench.report.variants import matches_short_name
from bench.storage.run_directory import get_run_directory
from bench.storage.store import Store, slugify_name
from bench.system.console import log_message, show_progress
from bench.system.formatting import format_row_name
from bench.system.kernels import use_reproducible_kernels


@dataclass(frozen=True)
class LabelledSample:
    sample: Sample
    prediction: Prediction
    kind: Kind

    def to_json(self) -> dict[str, Any]:
        """Return the sample's id, text and aspect, with the prediction's non-empty fields."""
        sample, prediction = self.sample, self.prediction
        row: dict[str, Any] = {"id": sample.id, "text": sample.text}
        row |= {"aspect": sample.aspect} if sample.aspect else {}
        row |= serialize_aspect_span(sample)
        row |= {"aspects": [*map(asdict, prediction.aspects)]} if self.kind == "mabsa" else {"label": prediction.label}
        optional = {
            "probabilities": prediction.probabilities,
            "answer": prediction.answer,
            "reasoning": prediction.reasoning,
        }
        return row | {key: value for key, value in optional.items() if value}

    def to_columns(self) -> dict[str, Any]:
        """Return the JSON row with a column `p_LABEL` for each label's probability."""
        return flatten_row({"p" if key == "probabilities" else key: value for key, value in self.to_json().items()})


def label_samples(
    config: Config,
    source: Path | InlineRows | None,
    model: str | None,
    task: str | None,
    *,
    seed: int | None = None,
    test_ids: Sequence[str] = (),
    images: Path | None = None,
) -> list[LabelledSample]:
    """Return the predictions of `model`, fitted on `task` with `seed`, for the rows of `source` or else `test_ids`.

    `images` is the directory or pattern of the images in `source`.
    """
    run = _plan_run(config, config.select_name("model", model), config.select_name("task", task), seed)
    store = Store(config.output_directory)
    (step,) = prepare_steps([run], store)
    directory = step.directory
    if not directory.find_weights():
        complete_record = store.find_complete_record(run.identity)
        complete_directory = get_run_directory(complete_record) if complete_record else directory
        directory = find_shared_weights(run, store) or complete_directory
    candidate = run.get_candidate(directory.read_record())
    if source:
        samples = _read_samples(source, run.task.create_adapter().get_file_schema(), images, candidate.context.brief)
    else:
        scored = {example.id: example for example in candidate.inputs.scored}
        if unknown_ids := [sample_id for sample_id in test_ids if sample_id not in scored]:
            raise BenchError(describe_unknown_name("test id", unknown_ids[0], scored))
        samples = [scored[sample_id].strip_gold() for sample_id in dict.fromkeys(test_ids)]
    with prefix_errors(str(run)):
        candidate.create_model().check(candidate.inputs.training.train, samples, candidate.context)
    if lacks_weights(run, directory):
        log_message(f"Fitting {run}, since it has no kept weights. `bench run --keep-weights` keeps them.")

    results: list[Prediction | Failure] = []
    try:
        with use_reproducible_kernels(candidate.device):
            fitted = restore_model(run, directory)
            with show_progress("Predicting", len(samples)) as advance:
                for result in iterate_predictions(fitted.model, samples, fitted.candidate.context.brief):
                    results.append(result)
                    advance()
    except BudgetExceededError as error:
        raise BenchError(str(error)) from None
    except Exception as error:
        raise BenchError(f"{run}: {describe_failure(error, step.directory)}") from error
    predicted = require_predictions(results)
    if truncated_count := sum(prediction.post_cut for prediction in predicted.values()):
        log_message(f"{truncated_count} of {len(samples)} samples were truncated to the model's max_length.")
    return [LabelledSample(sample, predicted[sample.id], candidate.context.brief.kind) for sample in samples]


def _plan_run(config: Config, row_name: str, task: str, seed: int | None) -> RunSpec:
    model_name = _find_model_name(config, row_name, task)
    seeds = config.run.seeds[:1] if seed is None else [seed]
    runs = plan_runs(config.override_run(models=[model_name], tasks=[task], seeds=seeds))
    runs = [run for run in runs if run.model.name == model_name]
    if seed is not None:
        check_fold(task, seed, runs[0].evaluation.planned_seeds)
    runs = [run for run in runs if (run.is_first_seed if seed is None else run.seed == seed)]
    matches = [run for run in runs if run.row_name == row_name]
    matches = matches or [run for run in runs if matches_short_name(create_record(run, run.candidates[0]), row_name)]
    matches = [run for run in matches if run.task.test_images == "original"] or matches
    matches = [run for run in matches if not run.task.train_task] or matches
    if len(matches) == 1:
        return matches[0]
    raise BenchError(f"a sweep makes several models. Name one of: {'; '.join(run.row_name for run in runs)}")


def _find_model_name(config: Config, row_name: str, task_name: str) -> str:
    """Return the model of the row `row_name`. They differ if the model or the task has a sweep."""
    if row_name in config.file.models:
        return row_name
    # A colon follows the model in a short row name, but it also precedes the class in an adapter's name.
    prefix = row_name.partition(":")[0]
    is_adapter_name = row_name in config.run.models or prefix.endswith(".py")
    if not is_adapter_name and prefix in (*config.file.models, *config.run.models, *registry.get_presets("models")):
        return prefix
    for record in Store(config.output_directory).iterate_records(f"{slugify_name(row_name)}-seed*"):
        if record.model_name and (record.task, record.model) == (task_name, row_name):
            return record.model_name
    # The row has no such record yet. Its name is its model's name, followed by the swept settings.
    swept_models = [name for name, table in config.file.models.items() if "sweep" in table]
    if matches := [name for name in swept_models if row_name.startswith(f"{name} ")]:
        return max(matches, key=len)
    suffixes = (format_row_name("", task.variant) for task in resolve_tasks(config, task_name))
    return min((row_name.removesuffix(suffix) for suffix in suffixes), key=len)


def _read_samples(source: Path | InlineRows, schema: FileSchema, images: Path | None, brief: Brief) -> list[Sample]:
    if isinstance(source, InlineRows):
        schema = replace(schema, columns={}, captions=None)
    # The task's image directory is not searched, since the same name may denote another image there.
    reader = SampleReader(replace(schema, images=images), brief.images)
    aspect_columns = [reader.get_column_name("aspect")] if brief.kind == "aspect" else []
    required_columns = [reader.get_column_name("text"), *reader.list_image_columns(), *aspect_columns]
    rows = read_rows(source, required_columns, schema.encoding)
    row_samples = [reader.read_sample(row, str(ordinal)) for ordinal, row in enumerate(rows, 1)]
    for column in aspect_columns:
        row_samples = [read_aspect_sample(row, sample, column) for row, sample in zip(rows, row_samples, strict=True)]
    samples: dict[str, Sample] = {}
    for row, sample in zip(rows, suffix_shared_ids(row_samples), strict=True):
        if sample.id in samples:
            raise row.create_error(f"a second row has the id {sample.id!r}")
        if brief.images == "captions" and sample.caption is None:
            raise row.create_error("the task's `captions` file has no caption for this image")
        samples[sample.id] = sample

    scan = scan_images(list(samples.values()))
    remedy = "Image paths are relative to the file, or to --images."
    check_missing_share(scan.unreadable, scan.image_count, "images are missing or broken", remedy)
    if brief.images == "pictures" and (blank_count := sum(sample.image is None for sample in scan.samples)):
        has_hint = not (scan.image_count or isinstance(source, InlineRows))
        hint = " --images takes a pattern such as 'photos/{id}.jpg'." if has_hint else ""
        log_message(f"{blank_count} of {len(samples)} samples have no readable image, and get a blank one.{hint}")
    return list(scan.samples)
