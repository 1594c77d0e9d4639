"""The `bench` command. Commands import their dependencies lazily, so that `--help` is fast."""

import io
import sys

import typer

from bench.cli import data, listing, models, plot, reports, runs
from bench.errors import BenchError
from bench.system.console import log_message

data_app = typer.Typer(help="Download, audit or export a task's data.", no_args_is_help=True)
data_app.command("fetch")(data.fetch_data)
data_app.command("export")(data.export_data)
data_app.command("check")(data.check_data)

app = typer.Typer(
    help="Benchmark multimodal (image and text) sentiment models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(runs.run_models)
app.command("time")(runs.time_models)
app.command("leaderboard")(reports.print_leaderboard)
app.command("plot")(plot.plot_figure)
app.command("compare")(reports.compare_models)
app.command("show")(reports.show_run)
app.command("predict")(models.predict_labels)
app.command("score")(data.score_file)
app.command("pretrain")(runs.pretrain_weights)
app.command("list")(listing.list_presets)
app.command("init")(models.init_config)
app.command("new")(models.create_adapter)
app.command("check")(models.check_adapter)
app.add_typer(data_app, name="data")


def main() -> None:
    """Run the command line. The exit code is 2 for invalid input, and 1 for a failed run or an I/O error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe would otherwise use a legacy code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="bench")
    except BenchError as error:
        log_message(f"Error: {error}")
        raise SystemExit(2) from None
    except OSError as error:  # such as a full disk or a read-only directory
        log_message(f"Error: {error}")
        raise SystemExit(1) from None
