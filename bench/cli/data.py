"""`bench data` and `bench score`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from bench.cli import options
from bench.cli.output import format_json, print_result
from bench.system.console import log_message
lazy from bench.cli.views.audit import render_audit
lazy from bench.cli.views.tables import render_scores
lazy from bench.commands.audit import audit_task
lazy from bench.commands.export import export_split
lazy from bench.commands.fetch import fetch_sources
lazy from bench.commands.score import score_external_predictions
lazy from bench.config.loader import load_config

MAX_PRINTED_ERRORS = 5


def fetch_data(
    names: Annotated[list[str], Argument(metavar="TASK...", help="Tasks or pre-training corpora.")],
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    mirror: Annotated[
        str | None, Option(envvar="BENCH_MIRROR", metavar="URL", help="Download from this server, with the same paths.")
    ] = None,
    all_images: Annotated[
        bool, Option("--all-images", help="Include the training images that a few-shot run does not read.")
    ] = False,
) -> None:
    """Download datasets from pinned URLs and verify their checksums. Run it again to resume."""
    config = load_config(config_path, {"data": data})
    result = fetch_sources(config, names, mirror, all_images=all_images)
    for error in result.errors[:MAX_PRINTED_ERRORS]:
        log_message(f"Error: {error}")
    status = f"{result.file_count - len(result.errors)} of {result.file_count} files are in {config.directories.data}."
    print(status if result.file_count else "There is nothing to download.", *result.hints, sep="\n")
    if result.errors:
        log_message("Run the same command again to fetch the rest.")
        raise typer.Exit(1)


def export_data(
    task: Annotated[str, Argument(metavar="TASK")],
    split: Annotated[Literal["train", "dev", "test"], Option(help="The split to print.")] = "test",
    limit: options.Limit = None,
    seed: options.Seed = None,
    config_path: options.ConfigFile = None,
    data: options.Data = None,
) -> None:
    """Print a split as JSON Lines."""
    for row in export_split(load_config(config_path, {"data": data}), task, split, seed, limit):
        print(json.dumps(row))


def check_data(
    task: Annotated[str, Argument(metavar="TASK")],
    seed: options.Seed = None,
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    output_format: options.Format = "markdown",
) -> None:
    """Audit a task's data: counts, label balance, unreadable images, duplicates, and overlap with the test split."""
    audit = audit_task(load_config(config_path, {"data": data}), task, seed)
    print_result(format_json(audit) if output_format == "json" else render_audit(audit))


def score_file(
    file: Annotated[Path, Argument(help="A table with the columns `id`, and `label` or `aspects`.")],
    task: options.Task = None,
    name: Annotated[str | None, Option(help="Store the predictions as an external run with this model name.")] = None,
    training: Annotated[str | None, Option(help="That model's training data, as the leaderboard shows it.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace that model's stored run for this seed. The old run is kept on disk.")
    ] = False,
    limit: options.Limit = None,
    seed: options.Seed = None,
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    out: options.Out = None,
    output_format: options.Format = "markdown",
) -> None:
    """Score predictions from another program. With --name they appear in every report; pass --seed for each file."""
    config = load_config(config_path, {"data": data, "out": out})
    result = score_external_predictions(
        config, file, task, seed=seed, limit=limit, name=name, training=training, allow_replace=replace
    )
    print_result(format_json(result.to_json()) if output_format == "json" else render_scores(result))
