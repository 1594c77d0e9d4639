"""`bench leaderboard`, `bench compare` and `bench show`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from bench.cli import options
from bench.cli.output import format_json, print_result
from bench.errors import BenchError
from bench.report.formats import ReportFormat, select_format
from bench.system.console import log_message
lazy from bench.cli.views.compare import render_comparisons
lazy from bench.cli.views.disagreements import render_disagreements
lazy from bench.cli.views.show import render_run_summary, render_sample
lazy from bench.commands import leaderboard, leaderboard_files, show
lazy from bench.commands.compare import compare_rows
lazy from bench.commands.disagreements import find_disagreements
lazy from bench.commands.overwrite_guard import check_report_path
lazy from bench.config.loader import load_config
lazy from bench.report.display_names import parse_display_names
lazy from bench.report.options import ReportOptions
lazy from bench.storage.store import Store
lazy from bench.system.files import write_text

DEFAULT_MAX_SAMPLES = 20
FORMAT_HELP = "Default: inferred from the suffix of --file, else markdown."
ReportFile = Annotated[
    Path | None, Option("--file", metavar="FILE", help="Write the report to this file instead of printing it.")
]


def print_leaderboard(
    config_path: options.ConfigFile = None,
    out: options.Out = None,
    tasks: Annotated[list[str] | None, Option("--task", "-t", help="Print only this task. Repeatable.")] = None,
    include_replaced: Annotated[bool, Option("--all", help="Include rows that newer settings have replaced.")] = False,
    wide: Annotated[bool, Option("--wide", help="Print only the wide table, of models by datasets.")] = False,
    sensitivity: Annotated[
        str | None, Option(metavar="KEY", help="Print only the mean, range and worst case over this swept key.")
    ] = None,
    models: Annotated[list[str] | None, Option("--model", "-m", help="A row of a single table. Repeatable.")] = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metric", help="A metric of a single table, such as accuracy or seconds_per_500. Repeatable."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="In the wide table, mark significant differences from this row.")
    ] = None,
    display_names: Annotated[
        list[str] | None,
        Option("--display-name", metavar="NAME=TEXT", help="Print a model or task as TEXT. Repeatable."),
    ] = None,
    caption: Annotated[str | None, Option(metavar="TEXT", help="The caption of a single table.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="The LaTeX label of a single table.")] = None,
    examples: Annotated[
        bool, Option("--examples", help="Include wrong samples, with their text and images, in the HTML page.")
    ] = False,
    file: ReportFile = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and fail if --file, or else the leaderboard, is out of date.")
    ] = False,
    data: options.Data = None,
    output_format: Annotated[ReportFormat | None, Option("--format", help=FORMAT_HELP)] = None,
) -> None:
    """Rebuild the leaderboard from the run records, and print it."""
    report_format = select_format(output_format, file)
    report_options = ReportOptions(
        wide=wide,
        sensitivity=sensitivity,
        models=models or (),
        metrics=metrics or (),
        baseline=baseline,
        display_names=parse_display_names(display_names or ()),
        caption=caption,
        label=label,
        examples=examples,
    )
    config = load_config(config_path, {"out": out, "data": data})
    if file and not check:
        check_report_path(config, file)
    store = Store(config.output_directory)
    is_filtered = tasks or include_replaced
    tables = [] if check or file else leaderboard_files.try_write_leaderboard(config, store)
    if is_filtered or not tables:
        tables = leaderboard.load_tables(config, tasks or (), include_replaced=include_replaced, store=store)
    text = leaderboard.render_report(config, tables, report_format, report_options)
    if check:
        if file:
            stale_files = leaderboard_files.find_stale_files({file: text})
        else:
            all_tables = leaderboard.load_tables(config, store=store) if is_filtered else tables
            stale_files = leaderboard_files.find_stale_leaderboard_files(all_tables, store)
        for path in stale_files:
            log_message(f"{path} does not match the records. Run the same command without --check.")
        raise typer.Exit(1 if stale_files else 0)
    _emit_report(text, report_format, file)


def compare_models(
    first: Annotated[str, Argument(metavar="A", help="A row of the leaderboard, such as msap or msap:shots=8.")],
    second: Annotated[str, Argument(metavar="B", help="Another row of the same table.")],
    task: options.Task = None,
    disagreements: Annotated[
        bool, Option("--disagreements", help="List the samples that one row gets right and the other wrong.")
    ] = False,
    max_samples: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help=f"The disagreements to list for each row. Default: {DEFAULT_MAX_SAMPLES}, or all in JSON.",
        ),
    ] = None,
    examples: Annotated[
        bool, Option("--examples", help="Include the text of the disagreements, and their images in an HTML page.")
    ] = False,
    file: ReportFile = None,
    limit: options.Limit = None,
    on: options.On = "test",
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    out: options.Out = None,
    output_format: Annotated[Literal["markdown", "json", "html"] | None, Option("--format", help=FORMAT_HELP)] = None,
) -> None:
    """Test whether two models differ, with a paired test over posts and seeds, or list their disagreements."""
    report_format = select_format(output_format, file)
    if report_format in ("csv", "latex"):
        raise BenchError(f"`bench compare` writes .md, .json or .html, and --file is {file}")
    if not disagreements and (examples or max_samples is not None):
        raise BenchError("--examples and --max-samples require --disagreements")
    config = load_config(config_path, {"out": out, "limit": limit, "data": data})
    if file:
        check_report_path(config, file)
    is_json = report_format == "json"
    if disagreements:
        if max_samples is None and not is_json:
            max_samples = DEFAULT_MAX_SAMPLES
        result = find_disagreements(config, first, second, task, on, max_samples=max_samples, examples=examples)
        text = format_json(result.to_json()) if is_json else render_disagreements(result, report_format)
    else:
        comparisons = compare_rows(config, first, second, task, on)
        text = format_json(comparisons) if is_json else render_comparisons(comparisons, report_format)
    _emit_report(text, report_format, file)


def show_run(
    model: options.Model = None,
    task: options.Task = None,
    seed: Annotated[int | None, Option(help="The run's seed. Default: the row's lowest.")] = None,
    sample_id: Annotated[str | None, Option("--id", metavar="ID", help="Show this sample's prompt and answer.")] = None,
    error_count: Annotated[int, Option("--errors", min=0, metavar="N", help="The number of errors to list.")] = 10,
    limit: options.Limit = None,
    on: options.On = "test",
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    out: options.Out = None,
    output_format: options.Format = "markdown",
) -> None:
    """Show one run's scores by class, confusion matrix and errors, or one sample's prompt and answer."""
    config = load_config(config_path, {"data": data, "out": out, "limit": limit})
    record = show.find_record(config, model, task, seed, on)
    if sample_id is not None:
        sample = show.find_sample(config, record, sample_id)
        print_result(format_json(sample) if output_format == "json" else render_sample(sample))
    elif output_format == "json":
        print_result(format_json(show.summarize_run(record).to_json()))
    else:
        print_result(render_run_summary(show.summarize_run(record), show.select_errors(config, record, error_count)))


def _emit_report(text: str, report_format: ReportFormat, file: Path | None) -> None:
    """Write `text`, which is in `report_format`, to `file`, or print it if `file` is None."""
    if file:
        write_text(file, "\ufeff" * (report_format == "csv") + text)  # Excel needs a byte-order mark to read UTF-8
        log_message(f"Wrote {file}")
    else:
        print_result(text)
