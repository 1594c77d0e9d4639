"""Fits a run's model, with any search on dev, or restores it from saved weights."""

import gc
import random
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import torch

from bench.contracts import Context, Model
from bench.execution.inference import predict_samples
from bench.execution.reloaded_model import ReloadedModel
from bench.planning.run_spec import Candidate, RunSpec
from bench.scoring.metrics import get_primary_metric, score_predictions
from bench.storage.records import Trial
from bench.storage.run_directory import RunDirectory
from bench.storage.store import Store
from bench.system.console import log_message
from bench.system.formatting import format_settings
lazy from bench.execution.prior_correction import PriorCorrectedModel, fit_correction, load_correction


@dataclass(frozen=True)
class FittedModel:
    candidate: Candidate
    model: Model[Any]
    trials: list[Trial]
    """The dev score of each candidate. It is empty without a search."""


def fit_model(candidates: Sequence[Candidate], scratch_directory: Path | None = None) -> FittedModel:
    """Return the best of `candidates` on dev, fitted and with any class prior applied.

    With `scratch_directory`, interrupted training resumes from there. Without it, `context.scratch` is temporary.
    """
    return apply_class_prior(_fit_best_candidate(candidates, scratch_directory))


def apply_class_prior(fitted: FittedModel, weights_directory: Path | None = None) -> FittedModel:
    """Return `fitted` with the class prior that its candidate requires, unless it already has it.

    The correction is read from `weights_directory` if that has one, and is fitted otherwise.
    """
    candidate, model = fitted.candidate, fitted.model
    if not candidate.inputs.prior_samples or isinstance(model, PriorCorrectedModel):
        return fitted
    brief = candidate.context.brief
    correction = (weights_directory and load_correction(weights_directory)) or fit_correction(
        model, brief, candidate.calibration_examples, candidate.inputs.prior_samples
    )
    return replace(fitted, model=PriorCorrectedModel(model, brief, correction))


def restore_model(run: RunSpec, directory: RunDirectory, *, allow_cache: bool = True) -> FittedModel:
    """Return the model of `run`, loaded from the weights in `directory`, or else fitted without repeating a search.

    `allow_cache` is passed to the model as `Context.allow_cache`.
    """
    selected = run.find_selected_candidate(directory.read_record())
    candidates = [
        replace(
            candidate, context=replace(candidate.context, allow_cache=allow_cache and candidate.context.allow_cache)
        )
        for candidate in ([selected] if selected else run.candidates)
    ]
    for candidate in candidates:
        candidate.ensure_pretrained()
        if candidate.needs.server and candidate.context.output_directory:  # its replies are saved there
            Store(candidate.context.output_directory).create_root()
    if not (selected and (weights_directory := directory.find_weights())):
        return fit_model(candidates)
    (candidate,) = candidates
    model = create_seeded_model(candidate)
    model.load(weights_directory, candidate.inputs.training.train, add_temporary_scratch(candidate.context, model))
    return apply_class_prior(FittedModel(candidate, model, []), weights_directory)


def save_model(fitted: FittedModel, directory: RunDirectory) -> None:
    """Save `fitted` atomically into the scratch directory of `directory`, if its adapter supports saving."""
    if fitted.candidate.adapter_class.supports_saving():
        temporary_directory = directory.scratch_directory / "saving"
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(parents=True)
        fitted.model.save(temporary_directory)
        temporary_directory.rename(directory.scratch_directory / "weights")


def create_seeded_model(candidate: Candidate) -> Model[Any]:
    """Seed the global random generators with the seed of `candidate`, and return its unfitted model."""
    seed = candidate.context.seed
    if candidate.device:
        gc.collect()
        if candidate.device.startswith("cuda"):
            torch.cuda.set_device(torch.device(candidate.device).index or 0)
            torch.cuda.empty_cache()
        torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    return candidate.create_model()


def add_temporary_scratch(context: Context, model: Model[Any]) -> Context:
    """Return `context` with a temporary `scratch` path, which is deleted with `model` or when the process exits."""
    parent = tempfile.mkdtemp(prefix="bench-scratch-")
    weakref.finalize(model, shutil.rmtree, parent, ignore_errors=True)
    return replace(context, scratch=Path(parent, "scratch"))


def _fit_best_candidate(candidates: Sequence[Candidate], scratch_directory: Path | None) -> FittedModel:
    """Fit each of `candidates`, and return the best on dev. A tie goes to the first.

    A GPU holds one candidate at a time. The best is saved and loaded, or fitted again if its adapter cannot save.
    """
    if len(candidates) == 1:
        return FittedModel(candidates[0], _fit_candidate(candidates[0], 0, scratch_directory), [])
    trials: list[Trial] = []
    best_index = 0
    best_model: Model[Any] | None = None
    for index, candidate in enumerate(candidates):
        model = _fit_candidate(candidate, index, scratch_directory)
        dev, brief = candidate.inputs.training.dev, candidate.context.brief
        scores = score_predictions(brief.kind, gold=dev, predicted=predict_samples(model, dev, brief))
        score = scores[get_primary_metric(brief.kind)]
        log_message(f"  {format_settings(candidate.choice)}: {score:.2f} on dev")
        if all(score > trial.dev_score for trial in trials):
            best_index, best_model = index, model
            if candidate.device not in (None, "cpu") and index < len(candidates) - 1:
                best_model = ReloadedModel(model) if model.supports_saving() else None
        trials.append(Trial(choice=candidate.choice, dev_score=score))
        del model  # free its memory before the next candidate loads
    best = candidates[best_index]
    if isinstance(best_model, ReloadedModel):
        model = create_seeded_model(best)
        best_model.load_into(model, best.inputs.training.train, add_temporary_scratch(best.context, model))
    elif best_model is None:
        best_model = _fit_candidate(best, best_index, scratch_directory)
    return FittedModel(best, best_model, trials)


def _fit_candidate(candidate: Candidate, index: int, scratch_directory: Path | None) -> Model[Any]:
    """Return the fitted model of `candidate`, whose `index` names its subdirectory of `scratch_directory`."""
    model = create_seeded_model(candidate)
    if scratch_directory:
        context = replace(candidate.context, scratch=scratch_directory / str(index))
    else:
        context = add_temporary_scratch(candidate.context, model)
    model.fit(candidate.inputs.training.train, candidate.inputs.training.dev, context)
    return model
