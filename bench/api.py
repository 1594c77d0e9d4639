"""The Python API. It has a method for each command, and returns tables as pandas frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd
lazy from matplotlib.figure import Figure

from bench.commands import show
from bench.commands.audit import audit_task
from bench.commands.check import check_model
from bench.commands.compare import compare_rows
from bench.commands.disagreements import find_disagreements, list_disagreement_columns
from bench.commands.export import export_split
from bench.commands.fetch import fetch_sources
from bench.commands.leaderboard import load_tables, render_report
from bench.commands.plot import PlotKind, PlotRequest, create_figure
from bench.commands.predict import label_samples
from bench.commands.pretrain import pretrain_model
from bench.commands.run import plan_grid, run_grid
from bench.commands.score import score_external_predictions
from bench.commands.time import time_grid
from bench.config.adapter_classes import ignore_side_effects
from bench.config.loader import add_adapter_class, load_config
from bench.config.schema import Config, PrecisionChoice
from bench.contracts import Model, ScoredSplit, Task
from bench.data.tabular import InlineRows
from bench.errors import BenchError, RunsFailed
from bench.execution.profiler import Workload
from bench.registry import Group
from bench.report.as_json import build_json_rows, flatten_row
from bench.report.figures.data import FigureOptions
from bench.report.formats import ReportFormat
from bench.report.options import ReportOptions
from bench.report.times import build_timing_rows

Names = str | Sequence[str]
Adapter = str | type[Model[Any]] | type[Task[Any]]
"""A model or a task: its name, or its adapter class."""
Adapters = Adapter | Sequence[Adapter]
Rows = Path | str | pd.DataFrame | Sequence[Mapping[str, Any]]
"""A file, or its rows."""


class Bench:
    """A config file or dict, with keyword arguments that override its [run] table. Each call reads it again."""

    def __init__(
        self,
        config: Path | str | Mapping[str, Any] | None = None,
        *,
        models: Adapters = (),
        tasks: Adapters = (),
        seeds: int | Sequence[int] = (),
        limit: int | None = None,
        data: Path | str | None = None,
        out: Path | str | None = None,
        device: str | None = None,
        precision: PrecisionChoice | None = None,
    ) -> None:
        self._source = (Path(config) if config else None) if isinstance(config, str) else config
        self._limit = limit
        self._options = {
            "models": _list_adapters(models),
            "tasks": _list_adapters(tasks),
            "seeds": [seeds] if isinstance(seeds, int) else list(seeds),
            "limit": limit,
            "data": data,
            "out": out,
            "device": device,
            "precision": precision,
        }
        self._load_config()  # report an invalid config here, not at the first call

    @ignore_side_effects()
    def plan(self, *, on: ScoredSplit = "test", force: bool = False) -> pd.DataFrame:
        """Return a row for each run that `run` would execute or reuse, given `on` and `force`."""
        grid = plan_grid(self._load_config(), on, force=force)
        runs = grid.describe_runs()
        grid.check_models()
        return _build_frame(run.to_json() for run in runs)

    @ignore_side_effects()
    def run(
        self,
        *,
        on: ScoredSplit = "test",
        keep_weights: bool = False,
        refresh: bool = False,
        slurm: bool = False,
        force: bool = False,
    ) -> pd.DataFrame:
        """Run the grid on the split `on`, write the leaderboard, and return the grid's rows.

        `keep_weights`, `refresh`, `slurm` and `force` are the options of `bench run`. If a run fails, the others
        finish, and then `RunsFailed` is raised.
        """
        config = self._load_config()
        if keep_weights:
            config = config.override_run(keep_weights=True)
        result = run_grid(plan_grid(config, on, refresh=refresh, slurm=slurm, force=force))
        _raise_on_errors(result.errors)
        return _build_frame(build_json_rows(result.tables))

    @ignore_side_effects()
    def time(self, *, samples: int = 500, repeats: int = 3, singles: int = 40) -> pd.DataFrame:
        """Return a timing for each model and task: `repeats` batches of `samples`, and `singles` single samples.

        An API model is timed only if the `models` argument of `Bench` names it.
        """
        if min(samples, repeats, singles + 1) < 1:
            raise BenchError("`samples` and `repeats` must be 1 or more, and `singles` 0 or more")
        workload = Workload(samples, repeats, singles)
        timings, errors = time_grid(self._load_config(), workload, include_servers=bool(self._options["models"]))
        _raise_on_errors(errors)
        return _build_frame(build_timing_rows(timings))

    @ignore_side_effects()
    def pretrain(self, model: Adapter) -> pd.DataFrame:
        """Run the pre-training of `model`, and return its scores and the path of its weights."""
        config = self._load_config()
        return _build_frame(map(asdict, pretrain_model(config, _resolve_name(config, "models", model))))

    def leaderboard(self, tasks: Adapters = (), *, everything: bool = False) -> pd.DataFrame:
        """Return the stored rows of `tasks`, or of all tasks. `everything` includes replaced rows."""
        config = self._load_config()
        tables = load_tables(config, _resolve_names(config, "tasks", tasks), include_replaced=everything)
        return _build_frame(build_json_rows(tables))

    @ignore_side_effects()
    def report(
        self,
        form: ReportFormat = "markdown",
        *,
        tasks: Adapters = (),
        wide_table: bool = False,
        sensitivity: str | None = None,
        models: Adapters = (),
        metrics: Names = (),
        baseline: Adapter | None = None,
        display_names: Mapping[str, str] | None = None,
        caption: str | None = None,
        label: str | None = None,
        examples: bool = False,
    ) -> str:
        """Return the report of `tasks` that `bench leaderboard` prints, in the format `form`.

        `sensitivity` selects the sensitivity table of that swept key. Otherwise, any of `wide_table`, `models`,
        `metrics`, `baseline`, `display_names`, `caption` and `label` selects the wide table. `examples` adds wrong
        samples to the HTML page.
        """
        config = self._load_config()
        options = ReportOptions(
            wide=wide_table,
            sensitivity=sensitivity,
            models=_resolve_names(config, "models", models),
            metrics=_list_names(metrics),
            baseline=_resolve_name(config, "models", baseline),
            display_names=display_names or {},
            caption=caption,
            label=label,
            examples=examples,
        )
        return render_report(config, load_tables(config, _resolve_names(config, "tasks", tasks)), form, options)

    def plot(
        self,
        kind: PlotKind,
        *,
        task: Adapter | None = None,
        models: Adapters = (),
        metric: str | None = None,
        key: str | None = None,
        seed: int | None = None,
        on: ScoredSplit = "test",
        file: Path | str | Sequence[Path | str] | None = None,
        width: float | None = None,
        title: str | None = None,
        font: str | None = None,
    ) -> Figure:
        """Return the figure `kind` of `task`, and write it to each `file`. The options are those of `bench plot`."""
        config = self._load_config()
        task, models = _resolve_name(config, "tasks", task), _resolve_names(config, "models", models)
        request = PlotRequest(kind, task, models, metric, key, seed, on)
        files = [file] if isinstance(file, Path | str) else file or ()
        return create_figure(config, request, FigureOptions(width, title, font), [*map(Path, files)])

    def compare(
        self, first: Adapter, second: Adapter, *, task: Adapter | None = None, on: ScoredSplit = "test"
    ) -> pd.DataFrame:
        """Return a paired test of the rows `first` and `second` on the split `on` of `task`, for each metric."""
        config = self._load_config()
        first, second = _resolve_names(config, "models", [first, second])
        return _build_frame(map(asdict, compare_rows(config, first, second, _resolve_name(config, "tasks", task), on)))

    @ignore_side_effects()
    def disagreements(
        self,
        first: Adapter,
        second: Adapter,
        *,
        task: Adapter | None = None,
        on: ScoredSplit = "test",
        examples: bool = False,
    ) -> pd.DataFrame:
        """Return a row for each sample of the split `on` of `task` that only one of `first` and `second` gets right.

        `examples` adds each sample's text and aspect.
        """
        config = self._load_config()
        first, second = _resolve_names(config, "models", [first, second])
        result = find_disagreements(config, first, second, _resolve_name(config, "tasks", task), on, examples=examples)
        if not result.samples:
            return pd.DataFrame(columns=list_disagreement_columns(examples=examples))
        return _build_frame(sample.to_json() for sample in result.samples)

    @ignore_side_effects()
    def show(
        self,
        model: Adapter | None = None,
        *,
        task: Adapter | None = None,
        seed: int | None = None,
        on: ScoredSplit = "test",
    ) -> dict[str, pd.DataFrame]:
        """Return the frames "classes", "confusion" and "samples" of the run of `model` on `task` with `seed`.

        Extraction also has "errors", the number of errors of each type.
        """
        config = self._load_config()
        model, task = _resolve_name(config, "models", model), _resolve_name(config, "tasks", task)
        record = show.find_record(config, model, task, seed, on)
        summary = show.summarize_run(record)
        frames = {
            "classes": pd.DataFrame.from_dict(summary.classes, orient="index"),
            "confusion": pd.DataFrame.from_dict(summary.confusion, orient="index"),
        }
        if summary.errors is not None:
            frames["errors"] = pd.Series(summary.errors).to_frame("count")
        return frames | {"samples": pd.DataFrame([*map(vars, show.list_samples(config, record))])}

    @ignore_side_effects()
    def predict(
        self,
        posts: Path | pd.DataFrame | Sequence[str | Mapping[str, Any]],
        model: Adapter | None = None,
        *,
        task: Adapter | None = None,
        seed: int | None = None,
        images: Path | str | None = None,
    ) -> pd.DataFrame:
        """Return the predictions of `model`, fitted on `task` with `seed`, for `posts`.

        `posts` is a `Path`, a frame, or a list of texts or rows. `images` is their image directory or pattern.
        """
        if isinstance(posts, str):
            raise BenchError("`posts` is a string, which could be a text or a file name. Pass [text] or Path(name).")
        config = self._load_config()
        model, task = _resolve_name(config, "models", model), _resolve_name(config, "tasks", task)
        samples = label_samples(
            config, _convert_rows(posts), model, task, seed=seed, images=Path(images) if images else None
        )
        return pd.DataFrame([sample.to_columns() for sample in samples])

    @ignore_side_effects()
    def score(
        self,
        predictions: Rows,
        *,
        task: Adapter | None = None,
        name: str | None = None,
        seed: int | None = None,
        training: str | None = None,
        replace: bool = False,
    ) -> dict[str, float]:
        """Return the metrics of external `predictions` on `task`.

        With `name`, they are stored as that model's run for `seed`, trained on `training`. `replace` allows that
        to replace a stored run.
        """
        config = self._load_config()
        return score_external_predictions(
            config,
            _convert_rows(predictions),
            _resolve_name(config, "tasks", task),
            seed=seed,
            limit=self._limit,
            name=name,
            training=training,
            allow_replace=replace,
        ).metrics

    @ignore_side_effects()
    def check(self, model: Adapter, tasks: Adapters = ()) -> pd.DataFrame:
        """Return a row for each contract rule of `model` on `tasks`. `breach` is empty where the rule holds."""
        config = self._load_config()
        results = check_model(config, _resolve_name(config, "models", model), _resolve_names(config, "tasks", tasks))
        return _build_frame(map(asdict, results))

    @ignore_side_effects()
    def data(
        self, task: Adapter, split: Literal["train", "dev", "test"] = "test", *, seed: int | None = None
    ) -> pd.DataFrame:
        """Return a row for each sample of the `split` that `task` has for `seed`."""
        limit = self._limit if split == "test" else None
        config = self._load_config()
        return pd.DataFrame(export_split(config, _resolve_name(config, "tasks", task), split, seed, limit))

    @ignore_side_effects()
    def check_data(self, task: Adapter, *, seed: int | None = None) -> pd.DataFrame:
        """Return a row for each split that `task` has for `seed`, with its statistics and its overlap with test."""
        config = self._load_config()
        audit = audit_task(config, _resolve_name(config, "tasks", task), seed)
        return _build_frame(
            {"split": name, **asdict(split), **(asdict(audit.overlap[name]) if name in audit.overlap else {})}
            for name, split in audit.splits.items()
        )

    def fetch(self, *names: Adapter, mirror: str | None = None, all_images: bool = False) -> None:
        """Download the tasks and corpora in `names`. `mirror` and `all_images` are those of `bench data fetch`."""
        config = self._load_config()
        result = fetch_sources(config, _resolve_names(config, "tasks", names), mirror, all_images=all_images)
        if errors := result.errors:
            raise BenchError(f"{len(errors)} of {result.file_count} files could not be fetched, such as {errors[0]}")

    def _load_config(self) -> Config:
        return load_config(self._source, self._options)


def _list_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _list_adapters(adapters: Adapters) -> list[Adapter]:
    if isinstance(adapters, Model | Task):
        raise BenchError(f"pass the class {type(adapters).__name__}, not an instance of it")
    return [adapters] if isinstance(adapters, str | type) else list(adapters)


@overload
def _resolve_name(config: Config, group: Group, adapter: Adapter) -> str: ...
@overload
def _resolve_name(config: Config, group: Group, adapter: None) -> None: ...
def _resolve_name(config: Config, group: Group, adapter: Adapter | None) -> str | None:
    return add_adapter_class(config, group, adapter) if isinstance(adapter, type) else adapter


def _resolve_names(config: Config, group: Group, adapters: Adapters) -> list[str]:
    return [_resolve_name(config, group, adapter) for adapter in _list_adapters(adapters)]


def _convert_rows(rows: Any) -> Path | InlineRows:
    if isinstance(rows, Path | str):
        return Path(rows)
    if isinstance(rows, Mapping):
        raise BenchError("a dict could be one row or several columns. Pass [row], or a pandas frame.")
    if isinstance(rows, pd.DataFrame):
        rows = rows.astype(object).where(rows.notna()).to_dict("records")
    return InlineRows.from_mappings(row if isinstance(row, Mapping) else {"text": row} for row in rows)


def _build_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame([*map(flatten_row, rows)])


def _raise_on_errors(errors: Sequence[str]) -> None:
    if errors:
        raise RunsFailed("\n".join(errors))
