"""`bench plot`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from bench.cli import options
from bench.system.console import log_message
lazy from bench.commands.plot import PlotRequest, create_figure, find_stale_figures
lazy from bench.config.loader import load_config
lazy from bench.report.figures.data import FigureOptions


def plot_figure(
    kind: Annotated[
        Literal["time", "cost", "parameters", "sweep", "confusion"],
        Argument(metavar="KIND", help="time, cost, parameters, sweep or confusion."),
    ],
    files: Annotated[list[Path], Option("--file", metavar="FILE", help="An .svg, .pdf or .png to write. Repeatable.")],
    task: options.Task = None,
    models: Annotated[
        list[str] | None, Option("--model", "-m", help="Draw only this model or row. Repeatable.")
    ] = None,
    metric: Annotated[str | None, Option(help="The score. Default: the task's primary metric.")] = None,
    key: Annotated[str | None, Option(help="For sweep: the swept key. Default: the only one.")] = None,
    seed: Annotated[int | None, Option(help="For confusion: the run's seed. Default: the row's lowest.")] = None,
    width: Annotated[float | None, Option(metavar="INCHES", help="Default: 3.25, one column of a paper.")] = None,
    title: Annotated[str | None, Option(help='Replaces the title. "" omits it.')] = None,
    font: Annotated[str | None, Option(help="An installed font family. Default: DejaVu Sans.")] = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and fail if a --file does not show the current data.")
    ] = False,
    limit: options.Limit = None,
    on: options.On = "test",
    config_path: options.ConfigFile = None,
    out: options.Out = None,
) -> None:
    """Draw score against time, cost, parameters or a swept key, or a confusion matrix."""
    config = load_config(config_path, {"out": out, "limit": limit})
    request = PlotRequest(kind, task, models or (), metric, key, seed, on)
    if check:
        stale_files = find_stale_figures(config, request, files)
        for path in stale_files:
            log_message(f"{path} does not match the records. Run the same command without --check.")
        raise typer.Exit(1 if stale_files else 0)
    create_figure(config, request, FigureOptions(width, title, font), files)
