"""Executes one run: fitting, timed prediction, scoring and the record."""

import math
import sys
import time
from dataclasses import replace
from importlib.metadata import version

from bench.contracts import Failure, Prediction
from bench.execution.fitting import FittedModel, apply_class_prior, fit_model, restore_model, save_model
from bench.execution.inference import iterate_predictions, read_facts, require_predictions
from bench.execution.parameters import count_parameters, get_stated_parameter_count
from bench.execution.record_builder import create_record, describe_hardware, score_candidate
from bench.execution.shared_fit import FitCache
from bench.planning.run_spec import RunSpec
from bench.storage.record_scores import count_predictions
from bench.storage.records import Record, get_timestamp
from bench.storage.run_directory import RunDirectory
from bench.system.console import show_progress
from bench.system.timer import Timer

WARM_UP_SAMPLE_COUNT = 4


def execute_run(
    run: RunSpec, directory: RunDirectory, cache: FitCache, weights_source: RunDirectory | None = None
) -> Record:
    """Execute or resume `run` in `directory`, and return its complete record. After an error it stays incomplete.

    The model is not trained if it is in `cache`, or if `weights_source` is the directory of a run that kept it.
    """
    start_s = time.perf_counter()
    record = directory.read_record()
    source_record = weights_source.read_record() if weights_source else None
    if record and can_resume(run, directory):
        fitted = restore_model(run, directory)
        record.requested = get_timestamp()
        record.planned_seeds = run.evaluation.planned_seeds
    elif (entry := cache.entry) and not _is_closer_source(run, source_record, entry.record):
        entry.random_state.restore()
        fitted, record = _adopt_fit(run, directory, entry.fitted, entry.record, start_s)
    elif weights_source and source_record:
        fitted, record = _adopt_fit(run, directory, restore_model(run, weights_source), source_record, start_s)
    else:
        fitted, record = _start_new_fit(run, directory)
    cache.store_fit(fitted, record)

    candidate = fitted.candidate
    gold = candidate.inputs.scored
    predicted, elapsed_s, record.no_time_reason = _predict_timed(run, fitted, directory)
    outcomes = score_candidate(record, run, candidate, predicted)
    record.counts = count_predictions(gold=gold, predicted=predicted)
    costs = [prediction.cost for prediction in predicted.values() if prediction.cost is not None]
    record.cost = math.fsum(costs) if costs else None
    record.facts |= read_facts(fitted.model)
    record.parameter_count = get_stated_parameter_count(record.facts)
    if record.parameter_count is None and not candidate.needs.server:
        record.parameter_count = count_parameters(fitted.model)
    record.seconds_per_500 = None if record.no_time_reason else elapsed_s * 500 / len(outcomes)
    record.hardware = describe_hardware(candidate)
    libraries = ["msa-bench", *(name for name in ("torch", "transformers", "timm") if name in sys.modules)]
    record.versions = {name: version(name) for name in libraries}
    record.status = "complete"
    directory.write_outcomes(outcomes)
    directory.write_record(record)
    return record


def can_resume(run: RunSpec, directory: RunDirectory) -> bool:
    """Return whether the model that made the predictions in `directory` can be restored, so that `run` keeps them."""
    is_restorable = run.model.adapter_class.resumable or bool(directory.find_weights())
    return run.find_selected_candidate(directory.read_record()) is not None and is_restorable


def _is_closer_source(run: RunSpec, kept: Record | None, cached: Record) -> bool:
    """Return whether the run with `kept` weights has the class prior of `run`, and the `cached` run does not."""
    return kept is not None and cached.class_prior != kept.class_prior == run.candidates[0].class_prior


def _adopt_fit(
    run: RunSpec, directory: RunDirectory, fitted: FittedModel, source: Record, start_s: float
) -> tuple[FittedModel, Record]:
    """Return `fitted`, the model of the run `source`, with the inputs of `run`, and the incomplete record of `run`.

    If `run` adds a class prior, the time since `start_s` is added to its `fit_s`.
    """
    fitted = apply_class_prior(replace(fitted, candidate=run.get_candidate(source)))
    record = create_record(run, fitted.candidate)
    record.fit_s = source.fit_s
    if source.fit_s is not None and source.class_prior != record.class_prior:
        record.fit_s = source.fit_s + time.perf_counter() - start_s
    record.search = source.search
    record.pretraining = source.pretraining
    record.facts = dict(source.facts)
    directory.discard_fit()
    directory.write_record(record)
    save_model(fitted, directory)
    return fitted, record


def _start_new_fit(run: RunSpec, directory: RunDirectory) -> tuple[FittedModel, Record]:
    directory.discard_fit()
    directory.write_record(create_record(run, run.candidates[0]))
    for candidate in run.candidates:  # before the timer starts: pre-training is not part of `fit_s`
        candidate.ensure_pretrained()
    resumes_training = any(path.is_file() for path in directory.scratch_directory.rglob("*"))
    start_s = time.perf_counter()
    fitted = fit_model(run.candidates, directory.scratch_directory)
    fit_s = time.perf_counter() - start_s
    record = create_record(run, fitted.candidate)
    record.fit_s = None if resumes_training else fit_s
    record.search = fitted.trials
    record.pretraining = fitted.candidate.ensure_pretrained()
    if run.model.adapter_class.supports_saving():  # a model that is restored by `load` has no training facts
        record.facts = read_facts(fitted.model)
    directory.write_record(record)
    save_model(fitted, directory)
    return fitted, record


def _predict_timed(
    run: RunSpec, fitted: FittedModel, directory: RunDirectory
) -> tuple[dict[str, Prediction], float, str | None]:
    """Return all predictions by id, their time in seconds, and the reason why that time is invalid, if it is."""
    candidate = fitted.candidate
    brief = candidate.context.brief
    saved = directory.read_details()
    pending = [example for example in candidate.inputs.scored if example.id not in saved]
    if pending and not candidate.needs.server:
        list(iterate_predictions(fitted.model, candidate.inputs.training.dev[:WARM_UP_SAMPLE_COUNT], brief))
    results: list[Prediction | Failure] = [*saved.values()]
    with (
        directory.open_details() as append_prediction,
        show_progress(str(run), len(candidate.inputs.scored), len(saved)) as advance,
        Timer(candidate.device, calls_server=candidate.needs.server) as timer,
    ):
        for result in iterate_predictions(fitted.model, pending, brief):
            if isinstance(result, Prediction):
                append_prediction(result)
            results.append(result)
            advance()
    predicted = require_predictions(results)
    if saved:
        return predicted, timer.elapsed_s, "the run was resumed"
    if any(prediction.cached for prediction in predicted.values()):
        return predicted, timer.elapsed_s, "it reused saved answers or features"
    return predicted, timer.elapsed_s, timer.invalid_reason
