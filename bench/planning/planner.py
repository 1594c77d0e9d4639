"""Expands a config's grid into one run for each task, model and seed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench import registry
from bench.config.plugins import hash_class_source
from bench.config.resolver import ResolvedModel, ResolvedTask, get_model_kinds, resolve_models, resolve_tasks
from bench.config.schema import Config
from bench.contracts import Context, Dataset, Model, Needs, Pretraining, Runtime, ScoredSplit
from bench.data.duplicates import check_dev_overlap
from bench.errors import BenchError, prefix_errors
from bench.planning import identity
from bench.planning.ablations import expand_ablations, group_by_training
from bench.planning.datasets import load_datasets_by_seed
from bench.planning.inputs import InputRequest, get_effective_limit, prepare_inputs
from bench.planning.named_files import list_named_paths
from bench.planning.pretraining import CachedPretraining
from bench.planning.run_spec import Candidate, Evaluation, Inputs, RunSpec
from bench.settings import Settings
from bench.system import hub
from bench.system.console import log_message
from bench.system.hardware import check_precision, detect_hardware


def plan_runs(config: Config, on: ScoredSplit = "test", *, refresh: bool = False) -> list[RunSpec]:
    """Return the runs of the grid in `config`, scored on the split `on`, including those of the baselines.

    `refresh` pins each checkpoint to its latest revision first.
    """
    for key, option in (("models", "--model"), ("tasks", "--task")):
        if not getattr(config.run, key):
            raise BenchError(f"no {key} to run. List them under [run] in {config.path}, or pass {option}.")
    hub.set_requested_revisions(config.file.revisions)
    model_names = list(dict.fromkeys(registry.list_baselines() + config.run.models))
    tasks = [task for name in dict.fromkeys(config.run.tasks) for task in resolve_tasks(config, name)]
    # Errors are reported cheapest first: an unknown model, then invalid data, then what needs the network or torch.
    for name in model_names:
        get_model_kinds(config, name)
    task_groups = group_by_training(tasks)
    datasets = [load_datasets_by_seed(group[0], config.run.seeds) for group in task_groups]
    planner = _Planner(config, on, refresh)
    runs = [run for pair in zip(task_groups, datasets, strict=True) for run in planner.plan_task(*pair, model_names)]
    if not any(run.model.name in config.run.models for run in runs):
        if any(task.test_images != "original" for task in tasks) and planner.planned_names & {*config.run.models}:
            raise BenchError(
                f"none of the models ({', '.join(config.run.models)}) receives images, so `test_images` leaves no run."
                ' Add "original" to its values.'
            )
        raise BenchError(
            f"none of the models ({', '.join(config.run.models)}) supports the kind of any of the tasks"
            f" ({', '.join(config.run.tasks)}). `bench list` shows each task's kind."
        )
    checkpoints = {name for run in runs for candidate in run.candidates for name in candidate.needs.checkpoints}
    if checkpoints and (unused_names := sorted(config.file.revisions.keys() - checkpoints)):
        log_message(f"Warning: [revisions] has {', '.join(unused_names)}, which no model of this grid lists.")
    return runs


def select_runtime(config: Config, *, refresh: bool = False) -> Runtime:
    """Return the first device of `config` and its precision, with "auto" resolved. `refresh` probes it again."""
    hardware = detect_hardware(config.run.devices[0], refresh=refresh)
    if config.run.precision == "int8" and hardware.device != "cpu":
        raise BenchError(
            f'precision = "int8" requires a CPU, but the device is {hardware.device}. Set device = "cpu", or choose'
            " another precision."
        )
    precision = hardware.precision if config.run.precision == "auto" else config.run.precision
    check_precision(hardware, precision)
    return Runtime(hardware.device, precision)


def plan_pretraining(step: Pretraining, config: Config, runtime: Runtime) -> CachedPretraining:
    """Return `step`, whose paths are relative to `config`, with the cache key of its weights on `runtime`."""
    named_paths = list_named_paths(step, config) if hash_class_source(type(step)) else []
    runtime = runtime.create_unquantized_copy()  # int8 applies only to inference
    return CachedPretraining(step, runtime, identity.hash_pretraining(step, named_paths, runtime))


class _Planner:
    """Holds the caches and the shared state of one grid."""

    def __init__(self, config: Config, on: ScoredSplit, refresh: bool) -> None:
        self.config = config
        self.on = on
        self.refresh = refresh
        self.planned_names: set[str] = set()
        self.grid_state: dict[object, Any] = {}
        self.settings_cache: dict[tuple[str, Needs], tuple[str, CachedPretraining | None]] = {}
        # For the current task: the inputs and the test set hash. The seed is None if the data does not depend on it.
        self.inputs_cache: dict[tuple[int | None, InputRequest], tuple[Inputs, str]] = {}

    @cached_property
    def runtime(self) -> Runtime:
        return select_runtime(self.config, refresh=self.refresh)

    def plan_task(
        self, tasks: Sequence[ResolvedTask], datasets: Mapping[int, Dataset], model_names: Iterable[str]
    ) -> list[RunSpec]:
        """Return the runs of `model_names` on `tasks`, which share `datasets` and differ only in `test_images`."""
        task = tasks[0]
        first = next(iter(datasets.values()))
        if first.unusable_reason:
            raise BenchError(f"{task.name}: {first.unusable_reason}")
        if first.folds:
            log_message(f"{task.name} runs once for each of its {first.folds} folds, instead of once for each seed.")
        with prefix_errors(task.name):
            for dataset in {id(dataset): dataset for dataset in datasets.values()}.values():
                check_dev_overlap(dataset.training, dataset.test)
        self.inputs_cache.clear()
        evaluations = []
        for seed, dataset in datasets.items():
            limit = self.config.run.limit
            limit = get_effective_limit(dataset, limit) if self.on == "test" else limit
            evaluations.append(Evaluation(task, dataset, seed, sorted(datasets), self.on, limit))
        kind = first.brief.kind
        runs = []
        row_states: dict[str, dict[object, Any]] = {}
        for model in (model for name in model_names for model in resolve_models(self.config, name, task, kind)):
            if kind not in model.adapter_class.kinds:
                log_message(f"Skipping {model.name} on {task.name}: it does not support the {kind} kind.")
                continue
            self.planned_names.add(model.name)
            # Rows that differ only in `class_prior` alternate, so they share this state.
            row_state = row_states.setdefault(repr((model.adapter_class, model.candidates)), {})
            with prefix_errors(f"{model.name} on {task.name}"):
                runs += expand_ablations([self._plan_run(model, e, row_state) for e in evaluations], tasks)
        return _group_by_fit(runs)

    def _plan_run(self, model: ResolvedModel, evaluation: Evaluation, row_state: dict[object, Any]) -> RunSpec:
        planned = [self._plan_candidate(model, *pair, evaluation, row_state) for pair in model.candidates]
        candidates = tuple(candidate for candidate, _ in planned)
        run_identity, group = identity.hash_run(model, evaluation, candidates)
        uncorrected = [replace(candidate, inputs=candidate.inputs.remove_prior_samples()) for candidate in candidates]
        fit_identity, _ = identity.hash_run(model, evaluation, uncorrected)
        return RunSpec(model, evaluation, candidates, run_identity, group, planned[0][1], run_identity, fit_identity)

    def _plan_candidate(
        self,
        model: ResolvedModel,
        choice: dict[str, Any],
        settings: Settings,
        evaluation: Evaluation,
        row_state: dict[object, Any],
    ) -> tuple[Candidate, str]:
        """Return the candidate with `settings`, and the hash of the test set that it is scored on."""
        brief = evaluation.dataset.brief
        settings = _follow_task_shots(model, settings, evaluation)
        adapter = model.adapter_class(settings)
        needs = adapter.needs(brief)
        if choice and needs.learns_dev:
            raise BenchError(
                f"`search` is not supported for model {model.name!r}, which trains on the dev split"
                " (`learns_dev=True`). Use `sweep` with `--on dev`."
            )
        estimates_prior = _should_estimate_prior(model, needs, evaluation.dataset)
        request = InputRequest(
            images=needs.images and (needs.captions or brief.images != "captions"),
            selects_on_dev=needs.selects_on_dev or bool(choice) or estimates_prior,
            unlabelled=needs.unlabelled,
            unlabelled_sample_count=needs.unlabelled_sample_count,
            aspect_training=needs.aspect_training,
            estimates_prior=estimates_prior,
        )
        inputs, test_set = self._get_inputs(evaluation, request)
        # A built-in adapter declares every file that it reads, as an `InputPath` or in `needs.checkpoints`.
        named_paths = list_named_paths(settings, self.config) if model.source_hash else []
        settings_hash, pretraining = self._hash_model(adapter, needs, named_paths)
        runtime = self.runtime if needs.device else Runtime()
        context = Context(
            brief=brief if request.images else replace(brief, images="none"),
            seed=evaluation.seed,
            runtime=runtime if adapter.supports_int8 else runtime.create_unquantized_copy(),
            unlabelled=inputs.unlabelled,
            aspect_training=inputs.aspect_training,
            pretrained_weights=pretraining.weights_file if pretraining else None,
            output_directory=self.config.output_directory,
            grid_state=self.grid_state,
            row_state=row_state,
        )
        input_paths = tuple(dict.fromkeys([*settings.iterate_paths(), *named_paths]))
        candidate = Candidate(
            choice, model.adapter_class, settings, settings_hash, needs, inputs, context, pretraining, input_paths
        )
        return candidate, test_set

    def _get_inputs(self, evaluation: Evaluation, request: InputRequest) -> tuple[Inputs, str]:
        dataset = evaluation.dataset
        key = evaluation.seed if dataset.seed_dependent_splits or dataset.folds else None, request
        if key not in self.inputs_cache:
            inputs = prepare_inputs(evaluation, request)
            self.inputs_cache[key] = inputs, identity.hash_test_set(evaluation.task, dataset, inputs.scored, self.on)
        return self.inputs_cache[key]

    def _hash_model(
        self, adapter: Model[Any], needs: Needs, named_paths: list[Path]
    ) -> tuple[str, CachedPretraining | None]:
        """Return the settings hash of `adapter`, and its pre-training if `needs` includes that."""
        if (key := (repr((type(adapter), adapter.settings)), needs)) not in self.settings_cache:
            for checkpoint in needs.checkpoints if self.refresh else ():
                hub.pin_latest_revision(checkpoint)
            step = adapter.get_pretraining() if needs.pretrained else None
            pretraining = plan_pretraining(step, self.config, self.runtime) if step else None
            settings_hash = identity.hash_model_settings(adapter.settings, needs.checkpoints, named_paths, pretraining)
            self.settings_cache[key] = settings_hash, pretraining
        return self.settings_cache[key]


def _group_by_fit(runs: Sequence[RunSpec]) -> list[RunSpec]:
    """Return `runs` with those that share a fitted model adjacent, and those without a class prior first among them."""
    groups: dict[str, list[RunSpec]] = {}
    for run in runs:
        groups.setdefault(run.fit_identity, []).append(run)
    return [run for group in groups.values() for run in sorted(group, key=lambda run: len(run.fit_sources))]


def _follow_task_shots(model: ResolvedModel, settings: Settings, evaluation: Evaluation) -> Settings:
    """Return `settings` with `shots` set to the size of the train split, if the task sweeps its own `shots`.

    Otherwise a model's default number of demonstrations would flatten its curve. A value in the config is kept.
    """
    task = evaluation.task
    if not (
        task.sweeps_shots
        and task.few_shot.shots
        and "shots" in type(settings).model_fields.keys() - model.explicit_keys
    ):
        return settings
    dataset = evaluation.dataset
    adjusted = settings.model_copy(update={"shots": len(dataset.training.train)})
    count, adjusted_count = (
        model.adapter_class(s).needs(dataset.brief).train_sample_count for s in (settings, adjusted)
    )
    shot_count = dict(settings)["shots"]
    if count is None or adjusted_count is None or shot_count == 0:  # it retrieves demonstrations, or uses none
        return settings
    return settings if shot_count is None and adjusted_count <= count else adjusted  # the default may cover the split


def _should_estimate_prior(model: ResolvedModel, needs: Needs, dataset: Dataset) -> bool:
    """Return whether the harness applies the class prior step. Raise if the config requires it and it cannot apply."""
    if model.class_prior == "uniform" or (dataset.brief.kind == "mabsa" and not needs.aspect_training):
        return False
    if needs.probabilities and dataset.load_unlabelled():
        return True
    if "class_prior" in model.explicit_keys:
        requirement = "unlabelled training samples" if needs.probabilities else "label probabilities"
        raise BenchError(
            f'class_prior = "estimated" requires {requirement}, and this run has none. Set class_prior = "uniform".'
        )
    return False
