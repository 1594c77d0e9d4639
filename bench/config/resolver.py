"""Resolves the names in a config to adapter classes with validated settings, one for each value of a sweep."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from bench import registry
from bench.config import plugins
from bench.config.adapter_classes import AdapterClass
from bench.config.lookup import check_name, describe_location, find_preset, make_name_relative
from bench.config.overrides import (
    Values,
    apply_task_overrides,
    expand_choices,
    flatten_keys,
    merge_overrides,
    shorten_paths,
)
from bench.config.schema import ClassPriorSettings, Config, ModelKeys, StudySettings, TaskKeys
from bench.config.sweeps import Sweep, get_field_types, parse_sweep
from bench.contracts import ClassPrior, Family, Kind, Model, Source, Task, TestImages
from bench.data.splits import FewShotSettings
from bench.errors import BenchError, describe_unknown_name, prefix_errors
from bench.registry import Group, Preset
from bench.settings import Directories, Settings


@dataclass(frozen=True)
class ResolvedAdapter:
    """A name from the config, with its imported adapter class."""

    name: str
    preset_name: str
    preset: Preset
    adapter_class: Any
    source_hash: str | None
    """The hash of a plug-in's source code. It is None for a built-in adapter, which has a `version` instead."""
    directories: Directories


@dataclass(frozen=True)
class ResolvedTask(ResolvedAdapter):
    """A task or pre-training corpus with its settings."""

    variant: Values
    """The swept settings, with a named value as its name. An image ablation is included even if it is not swept."""
    settings: Settings
    few_shot: FewShotSettings
    alias_keys: frozenset[str] = frozenset()
    """The keys of `variant` that hold a name or an abbreviation."""
    name_indices: dict[str, int] = field(default_factory=dict)
    """The declared index of each named value in `variant`, by key."""
    train_task: ResolvedTask | None = None
    """The task that supplies the training data, with the few-shot settings that apply, if it is another task."""
    test_images: TestImages = "original"
    sweeps_shots: bool = False

    def create_adapter(self) -> Any:
        """Return a new instance of the adapter class."""
        return self.adapter_class(self.settings, self.directories.data)


@dataclass(frozen=True)
class ResolvedModel(ResolvedAdapter):
    """A model with its settings on one task."""

    variant: Values
    """The swept settings, with a named value as its name."""
    alias_keys: frozenset[str]
    """The keys of `variant` that hold a name or an abbreviation."""
    name_indices: dict[str, int]
    """The declared index of each named value in `variant`, by key."""
    candidates: tuple[tuple[Values, Settings], ...]
    """Each combination of the search, with its settings. Without a search there is one."""
    overrides: Values
    """The settings that the config changes from the preset's, except swept and searched ones."""
    class_prior: ClassPrior
    """The prior that the harness applies. It is "uniform" if the adapter has its own `class_prior` setting."""
    explicit_keys: frozenset[str]
    """The keys that the config sets, sweeps or searches, as opposed to the preset's defaults."""
    family: Family | None


def get_model_kinds(config: Config, name: str) -> frozenset[Kind]:
    """Return the task kinds that the model `name` supports. Its settings, which may depend on the task, are unread."""
    preset = find_preset(config, "models", name)[1]
    with prefix_errors(name):
        return frozenset(_load_adapter(config, "models", name, preset, Model)[0].kinds)


def resolve_tasks(config: Config, name: str) -> list[ResolvedTask]:
    """Return the task `name` of `config`, once for each combination of its sweep."""
    base, sweep, overrides = _parse_task_table(config, name)
    tasks = []
    for variant in sweep.iterate_variants():
        values = variant.apply_overrides(merge_overrides({}, overrides))
        task, study = _create_task(
            config, base, variant.apply_overrides(merge_overrides(base.preset.settings, overrides))
        )
        train_task = None
        source_name = study.train_task and make_name_relative(study.train_task, config.directories.config)
        if source_name is not None and source_name != name:
            with prefix_errors(f"{describe_location(config, 'tasks', name)}: train_task"):
                train_task = _resolve_train_task(config, source_name, task, values)
        is_labelled = study.test_images == "original" or "test_images" in variant.overrides
        tasks.append(
            replace(
                task,
                variant=variant.labels | ({} if is_labelled else {"test_images": study.test_images}),
                alias_keys=variant.alias_keys,
                name_indices=variant.name_indices,
                train_task=train_task,
                test_images=study.test_images,
                sweeps_shots="shots" in variant.overrides,
            )
        )
    return tasks


def _parse_task_table(config: Config, name: str) -> tuple[ResolvedAdapter, Sweep, Values]:
    base = _resolve_adapter(config, "tasks", name, Task)
    table = config.file.tasks.get(name, {})
    location = describe_location(config, "tasks", name)
    _, sweep, overrides = _parse_table(base, table, TaskKeys, [FewShotSettings, StudySettings], location)
    return base, sweep, overrides


def _create_task(config: Config, base: ResolvedAdapter, values: Values) -> tuple[ResolvedTask, StudySettings]:
    location = describe_location(config, "tasks", base.name)
    few_shot = FewShotSettings.parse_values(_pop_keys(values, _list_harness_keys(base, FewShotSettings)), location)
    study = StudySettings.parse_values(_pop_keys(values, _list_harness_keys(base, StudySettings)), location)
    settings = base.adapter_class.settings_type.parse_values(values, location, config.directories)
    return ResolvedTask(**vars(base), variant={}, settings=settings, few_shot=few_shot), study


def _resolve_train_task(config: Config, name: str, target: ResolvedTask, target_values: Values) -> ResolvedTask:
    """Return the task `name` as the source of training data for `target`, whose table sets `target_values`.

    Its own `sweep` and `train_task` are ignored, so two tasks may train on each other.
    """
    base, _, overrides = _parse_task_table(config, name)
    shared_keys = target.adapter_class.training_fields & base.adapter_class.training_fields & target_values.keys()
    values = merge_overrides(base.preset.settings, overrides) | {key: target_values[key] for key in shared_keys}
    source = _create_task(config, base, values)[0]
    return replace(source, few_shot=target.few_shot) if target.few_shot.is_enabled or shared_keys else source


def resolve_sources(config: Config, name: str) -> list[ResolvedTask]:
    """Return the task or pre-training corpus `name`, as `resolve_tasks` does."""
    corpus_names = registry.list_preset_names("corpora")
    check_name(config, "tasks", name, corpus_names)
    if name not in corpus_names:
        return resolve_tasks(config, name)
    base = _resolve_adapter(config, "corpora", name, Source)
    location = describe_location(config, "corpora", name)
    settings = base.adapter_class.settings_type.parse_values(base.preset.settings, location, config.directories)
    return [ResolvedTask(**vars(base), variant={}, settings=settings, few_shot=FewShotSettings())]


def resolve_models(
    config: Config, name: str, task: ResolvedTask | None = None, kind: Kind | None = None
) -> list[ResolvedModel]:
    """Return the model `name` of `config`, once for each combination of its sweep.

    Its settings include the overrides for `task` and for `kind`, where those are given.
    """
    base = _resolve_adapter(config, "models", name, Model)
    location = describe_location(config, "models", name)
    family = base.preset.family or base.adapter_class.family
    if family is not None and family not in get_args(Family):
        raise BenchError(f"{name}: {describe_unknown_name('family', str(family), get_args(Family))}")
    prior_keys = _list_harness_keys(base, ClassPriorSettings)
    keys, sweep, overrides = _parse_table(
        base, config.file.models.get(name, {}), ModelKeys, [ClassPriorSettings], location
    )
    _check_model_keys(config, keys, sweep, prior_keys, location)

    task_names = [task.preset_name, task.name] if task else []
    defaults = merge_overrides(base.preset.settings, base.preset.per_kind.get(str(kind), {}))
    defaults = apply_task_overrides(defaults, base.preset.per_task, task_names)
    overrides = apply_task_overrides(overrides, keys.per_task, task_names)
    changed_keys = [
        key
        for key, value in flatten_keys(overrides).items()
        if key not in sweep.setting_keys | keys.search.keys() and value != flatten_keys(defaults).get(key)
    ]
    settings_type: type[Settings] = base.adapter_class.settings_type
    models = []
    for variant in sweep.iterate_variants():
        values = variant.apply_overrides(merge_overrides(defaults, overrides))
        prior = ClassPriorSettings.parse_values(_pop_keys(values, prior_keys), location)
        candidates = tuple(
            (
                shorten_paths(choice, keys.search),
                settings_type.parse_values(merge_overrides(values, choice), location, config.directories),
            )
            for choice in expand_choices(keys.search)
        )
        portable_values = flatten_keys(candidates[0][1].dump_portable(config.directories.config))
        models.append(
            ResolvedModel(
                **vars(base),
                variant=variant.labels,
                alias_keys=variant.alias_keys,
                name_indices=variant.name_indices,
                candidates=candidates,
                overrides={key: portable_values[key] for key in changed_keys if key in portable_values},
                class_prior=prior.class_prior,
                explicit_keys=frozenset(overrides | variant.overrides | keys.search),
                family=family,
            )
        )
    return models


def _resolve_adapter(config: Config, group: Group, name: str, base_class: type) -> ResolvedAdapter:
    preset_name, preset = find_preset(config, group, name)
    with prefix_errors(describe_location(config, group, name) if config.get_tables(group).get(name) else name):
        adapter_class, source_hash = _load_adapter(config, group, name, preset, base_class)
    return ResolvedAdapter(name, preset_name, preset, adapter_class, source_hash, config.directories)


def _load_adapter(config: Config, group: Group, name: str, preset: Preset, base_class: type) -> tuple[Any, str | None]:
    if isinstance(use := config.get_tables(group).get(name, {}).get("use"), AdapterClass):
        plugins.check_adapter_class(use.definition, base_class)
        return use.definition, use.source_hash
    return plugins.load_adapter(preset.adapter, base_class)


def _list_harness_keys(base: ResolvedAdapter, settings_type: type[Settings]) -> list[str]:
    """Return the fields of `settings_type` that the harness handles, because the adapter does not declare them."""
    return [key for key in settings_type.model_fields if key not in base.adapter_class.settings_type.model_fields]


def _parse_table[K: TaskKeys](
    base: ResolvedAdapter, table: Values, keys_type: type[K], harness_types: Sequence[type[Settings]], location: str
) -> tuple[K, Sweep, Values]:
    """Return the `keys_type` fields of `table`, its sweep, and its other values.

    A key that is fixed, or that neither the adapter nor `harness_types` declares, raises `BenchError`.
    """
    overrides = dict(table)
    keys = keys_type.parse_values(_pop_keys(overrides, list(keys_type.model_fields)), location)
    field_types = get_field_types(*harness_types, base.adapter_class.settings_type)
    with prefix_errors(location):
        sweep = parse_sweep(keys.sweep, field_types)
    all_keys = dict.fromkeys([*base.adapter_class.settings_type.model_fields, *keys_type.model_fields, *field_types])
    valid_keys = [key for key in all_keys if key not in base.preset.fixed]
    for key in (*table, *sorted(sweep.setting_keys)):
        if key in base.preset.fixed:
            raise BenchError(
                f"{location}: `{key}` is fixed to {base.preset.settings.get(key)!r} by preset {base.preset_name!r}"
                " and cannot be overridden. Remove it, or use another preset."
            )
        if key.partition(".")[0] not in valid_keys:
            raise BenchError(f"{location}: {describe_unknown_name('key', key, valid_keys)}")
    return keys, sweep, overrides


def _check_model_keys(config: Config, keys: ModelKeys, sweep: Sweep, prior_keys: Sequence[str], location: str) -> None:
    if shared_keys := sweep.setting_keys & keys.search.keys():
        raise BenchError(f"{location}: {', '.join(sorted(shared_keys))} is in both `sweep` and `search`. Keep one.")
    if keys.search.keys() & set(prior_keys):
        raise BenchError(f"{location}: `class_prior` is calibrated on dev, so it cannot be in `search`. Use `sweep`.")
    for pattern in keys.per_task:
        if not fnmatch.filter([*registry.get_presets("tasks"), *config.file.tasks], pattern):
            check_name(config, "tasks", pattern)


def _pop_keys(values: Values, keys: Sequence[str]) -> Values:
    return {key: values.pop(key) for key in keys if key in values}
