"""`bench init`, `bench new`, `bench check` and `bench predict`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from bench.cli import options
from bench.cli.output import format_json, print_result
from bench.errors import BenchError
lazy from bench.cli.views.predict import render_predictions
lazy from bench.cli.views.tables import render_rule_results
lazy from bench.commands import scaffold
lazy from bench.commands.check import check_model
lazy from bench.commands.predict import label_samples
lazy from bench.config.loader import load_config
lazy from bench.data.tabular import InlineRows

ConfigPath = Annotated[Path, Option("--config", "-c", metavar="FILE", help="The config file.")]


def init_config(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[DATA]...", help="One file to split; train and test; or train, dev and test."),
    ] = None,
    config_path: ConfigPath = Path("bench.toml"),
) -> None:
    """Write a commented bench.toml, with a task for the given data files."""
    scaffold.create_config(config_path, files or ())
    print(
        f"Wrote {config_path}. Next: `bench new NAME` for a model, `bench data fetch pretrain-small`, and `bench run`."
    )


def create_adapter(
    name: Annotated[str, Argument(metavar="NAME")],
    is_task: Annotated[bool, Option("--task", help="Write a task adapter instead of a model adapter.")] = False,
    config_path: ConfigPath = Path("bench.toml"),
) -> None:
    """Write a working adapter, NAME.py, and add it to the grid."""
    file, is_in_grid = scaffold.create_adapter(name, "tasks" if is_task else "models", config_path)
    run_command = "bench run" if is_in_grid else f"bench run --{'task' if is_task else 'model'} {file.stem}"
    check_command = f"bench {'data check' if is_task else 'check'} {file.stem}"
    addition = f", and added it to {config_path}" if is_in_grid else ""
    print(f"Wrote {file}{addition}. Edit it, then `{check_command}` and `{run_command}`.")


def check_adapter(
    model: Annotated[str, Argument(metavar="MODEL", help="A model name, or file.py:Class.")],
    tasks: Annotated[
        list[str] | None, Option("--task", "-t", help="Default: the demo task of each supported kind. Repeatable.")
    ] = None,
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    device: options.Device = None,
    output_format: options.Format = "markdown",
) -> None:
    """Verify that a model adapter follows the contract, and report each violation."""
    results = check_model(load_config(config_path, {"data": data, "device": device}), model, tasks or ())
    breach_count = sum(bool(result.breach) for result in results)
    errors = [f"{model} violates {breach_count} of the {len(results)} rules that were checked."] if breach_count else []
    print_result(format_json(results) if output_format == "json" else render_rule_results(results), errors)


def predict_labels(
    file: Annotated[Path | None, Argument(help="A table with the task's columns. It needs no labels.")] = None,
    model: options.Model = None,
    task: options.Task = None,
    text: Annotated[str | None, Option(help="The text of one sample, instead of a file.")] = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="That sample's image.")] = None,
    caption: Annotated[str | None, Option(help='That sample\'s caption, for a task with images = "captions".')] = None,
    aspect: Annotated[str | None, Option(help="That sample's aspect, for the aspect kind.")] = None,
    test_ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="The id of a test sample, instead of a file. Repeatable.")
    ] = None,
    images: Annotated[
        Path | None,
        Option(metavar="DIR", help="The file's image directory, or a pattern such as 'photos/{id}.jpg'."),
    ] = None,
    seed: options.Seed = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="The --limit of the run that kept weights.")] = None,
    config_path: options.ConfigFile = None,
    data: options.Data = None,
    out: options.Out = None,
    device: options.Device = None,
    precision: options.Precision = None,
    output_format: Annotated[Literal["markdown", "json", "csv"], Option("--format", help="The output format.")] = (
        "markdown"
    ),
) -> None:
    """Label new samples with a model that is fitted on a task."""
    row = {"text": text, "image": image, "caption": caption, "aspect": aspect}
    has_inline_row = any(value is not None for value in row.values())
    if [bool(file), has_inline_row, bool(test_ids)].count(True) != 1:
        raise BenchError("pass exactly one of: a file, one sample with --text, or a test sample with --id")
    overrides = {"limit": limit, "data": data, "out": out, "device": device, "precision": precision}
    source = InlineRows.from_mappings([row]) if has_inline_row else file
    samples = label_samples(
        load_config(config_path, overrides), source, model, task, seed=seed, test_ids=test_ids or (), images=images
    )
    print_result(render_predictions(samples, output_format))
