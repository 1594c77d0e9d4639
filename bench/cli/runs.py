"""`bench run`, `bench time` and `bench pretrain`."""

from typing import Annotated

from typer import Argument, Option

from bench.cli import options
from bench.cli.output import format_json, print_result
lazy from bench.cli.views.tables import render_plan, render_pretraining
lazy from bench.commands.pretrain import pretrain_model
lazy from bench.commands.run import plan_grid, run_grid
lazy from bench.commands.time import time_grid
lazy from bench.config.loader import load_config
lazy from bench.execution.profiler import Workload
lazy from bench.planning.pretraining import is_main_process
lazy from bench.report.leaderboard import render_leaderboard, render_summary
lazy from bench.report.times import render_timings


def run_models(
    config_path: options.ConfigFile = None,
    models: options.Models = None,
    tasks: options.Tasks = None,
    seeds: options.Seeds = None,
    limit: options.Limit = None,
    on: options.On = "test",
    dry_run: Annotated[bool, Option("--dry-run", help="Validate the grid and print the plan. Run nothing.")] = False,
    keep_weights: Annotated[bool, Option("--keep-weights", help="Keep fitted weights for `bench predict`.")] = False,
    slurm: Annotated[
        bool, Option("--slurm", help="Submit each run as a job, with the config's [slurm] table.")
    ] = False,
    refresh: options.Refresh = False,
    force: Annotated[bool, Option("--force", help="Repeat stored runs. The old ones are kept in .replaced/.")] = False,
    data: options.Data = None,
    out: options.Out = None,
    device: Annotated[
        str | None, Option(help="auto, cpu, cuda, cuda:N or mps. A list, such as cuda:0,cuda:1, runs in parallel.")
    ] = None,
    precision: options.Precision = None,
    output_format: options.Format = "markdown",
) -> None:
    """Run the grid, write the leaderboard and print its summary. Finished runs are reused."""
    overrides = {"models": models, "tasks": tasks, "seeds": seeds, "limit": limit, "keep_weights": keep_weights or None}
    config = load_config(config_path, overrides | {"data": data, "out": out, "device": device, "precision": precision})
    grid = plan_grid(config, on, refresh=refresh, slurm=slurm, force=force)
    if dry_run:  # the plan is printed before the check, since users choose a spending limit from its estimates
        runs = grid.describe_runs()
        print_result(format_json([run.to_json() for run in runs]) if output_format == "json" else render_plan(runs))
        grid.check_models()
        return
    result = run_grid(grid)
    if on == "test" and output_format == "markdown":
        print_result(render_summary(result.tables), result.errors)
    else:  # runs on dev are not in the leaderboard file, so their rows are printed in full
        print_result(render_leaderboard(result.tables, output_format), result.errors)


def time_models(
    config_path: options.ConfigFile = None,
    models: options.Models = None,
    tasks: options.Tasks = None,
    seed: options.Seed = None,
    limit: options.Limit = None,
    samples: Annotated[
        int, Option(min=1, metavar="N", help="Samples in each repeat. A timing of fewer than 500 is not stored.")
    ] = 500,
    repeats: Annotated[int, Option(min=1, metavar="N", help="The number of repeats. The median is reported.")] = 3,
    singles: Annotated[int, Option(min=0, metavar="N", help="Samples sent one at a time, to measure latency.")] = 40,
    data: options.Data = None,
    out: options.Out = None,
    device: options.Device = None,
    precision: options.Precision = None,
    output_format: options.Format = "markdown",
) -> None:
    """Time the grid's models on the same samples. An API model is timed only if --model names it."""
    overrides = {"models": models, "tasks": tasks, "seeds": None if seed is None else [seed], "limit": limit}
    config = load_config(config_path, overrides | {"data": data, "out": out, "device": device, "precision": precision})
    timings, errors = time_grid(config, Workload(samples, repeats, singles), include_servers=bool(models))
    print_result(render_timings(timings, output_format), errors)


def pretrain_weights(
    model: Annotated[str, Argument(metavar="MODEL")],
    config_path: options.ConfigFile = None,
    refresh: options.Refresh = False,
    data: options.Data = None,
    device: options.Device = None,
    precision: options.Precision = None,
    output_format: options.Format = "markdown",
) -> None:
    """Run only a model's pre-training, and print the path of the weights. Run it again to resume."""
    config = load_config(config_path, {"data": data, "device": device, "precision": precision})
    results = pretrain_model(config, model, refresh=refresh)
    if is_main_process():
        print_result(format_json(results) if output_format == "json" else render_pretraining(results))
