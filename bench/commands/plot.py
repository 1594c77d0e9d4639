"""`bench plot`: draws a figure from the stored runs, and writes or checks its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from bench.commands.leaderboard import find_rows
from bench.commands.overwrite_guard import check_report_path
from bench.commands.show import find_record
from bench.config.schema import Config
from bench.contracts import ScoredSplit
from bench.errors import BenchError, describe_unknown_name
from bench.report.figures.confusion import build_confusion_data
from bench.report.figures.data import FigureData, FigureOptions
from bench.report.figures.files import FIGURE_SUFFIXES, is_figure_current, read_data_hash, render_figure
from bench.report.figures.sweep import build_sweep_data
from bench.report.figures.tradeoff import build_tradeoff_data
from bench.storage.run_directory import read_record_outcomes
from bench.system.console import log_message
from bench.system.files import write_atomically
lazy from bench.report.figures.canvas import PaperFigure, find_missing_characters
lazy from bench.report.figures.drawing import draw_figure

PlotKind = Literal["time", "cost", "parameters", "sweep", "confusion"]


@dataclass(frozen=True)
class PlotRequest:
    """Selects the data of a figure."""

    kind: PlotKind
    task: str | None = None
    """The default is the config's only task."""
    models: Sequence[str] = ()
    """Model names or row names. The default is every row, or the config's only model for "confusion"."""
    metric: str | None = None
    """The default is the task's primary metric."""
    key: str | None = None
    """The swept key of "sweep". The default is the only one."""
    seed: int | None = None
    """The run of "confusion". The default is the row's lowest seed."""
    on: ScoredSplit = "test"


def load_figure_data(config: Config, request: PlotRequest) -> FigureData:
    """Return the data that `request` selects from the stored runs of `config`."""
    _validate_request(request)
    task = config.select_name("task", request.task)
    if request.kind == "confusion":
        record = find_record(config, next(iter(request.models), None), task, request.seed, request.on)
        return build_confusion_data(record, read_record_outcomes(record))
    table, _ = find_rows(config, task, (), request.on)
    if request.kind == "sweep":
        return build_sweep_data(table, request.key, request.metric, request.models)
    return build_tradeoff_data(table, request.kind, request.metric, request.models)


def create_figure(
    config: Config, request: PlotRequest, options: FigureOptions, paths: Sequence[Path] = ()
) -> PaperFigure:
    """Return the figure of `request`, and write it to each of `paths` in the format of the path's suffix."""
    _validate_paths(paths)
    for path in paths:
        check_report_path(config, path)
        # A task's table can name an image that the config does not, so the file's content decides.
        if path.is_file() and path.stat().st_size and not read_data_hash(path):
            raise BenchError(f"refusing to overwrite {path}: bench did not draw it. Delete it, or use another path.")
    data = load_figure_data(config, request)
    figure = draw_figure(data, options)
    for path in paths:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(render_figure(figure, data, path.suffix.lower()))
        log_message(f"Wrote {path}")
    if missing_characters := find_missing_characters(figure, options.font):
        log_message(
            f"Warning: the font has no glyph for {missing_characters!r}, so PDF and PNG show boxes. Name an installed"
            " font with --font."
        )
    return figure


def find_stale_figures(config: Config, request: PlotRequest, paths: Sequence[Path]) -> list[Path]:
    """Return the `paths` that are missing, or were not drawn from the current data of `request`."""
    _validate_paths(paths)
    data = load_figure_data(config, request)
    return [path for path in paths if not is_figure_current(path, data)]


def _validate_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_dir() or path.suffix.lower() not in FIGURE_SUFFIXES:
            raise BenchError(f"--file must name a file that ends in {', '.join(FIGURE_SUFFIXES)}, not {path}")


def _validate_request(request: PlotRequest) -> None:
    if request.kind not in get_args(PlotKind):
        raise BenchError(describe_unknown_name("figure", request.kind, get_args(PlotKind)))
    is_confusion = request.kind == "confusion"
    errors = {
        "--key applies only to `bench plot sweep`": request.key is not None and request.kind != "sweep",
        "--seed applies only to `bench plot confusion`": request.seed is not None and not is_confusion,
        "--metric does not apply to `bench plot confusion`": request.metric is not None and is_confusion,
        "a confusion matrix shows one run. Pass --model once.": len(request.models) > 1 and is_confusion,
    }
    for message, applies in errors.items():
        if applies:
            raise BenchError(message)
