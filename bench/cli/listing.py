"""`bench list`."""

from typing import Annotated, Literal

from typer import Argument

from bench.cli import options
from bench.cli.output import format_json, print_result
lazy from bench.commands.list_names import list_names


def list_presets(
    group: Annotated[Literal["models", "tasks", "corpora"] | None, Argument(help="Default: all three.")] = None,
    config_path: options.ConfigFile = None,
    output_format: options.Format = "markdown",
) -> None:
    """List the models, tasks and pre-training corpora, including those that the config defines."""
    groups = {name: list_names(name, config_path) for name in ((group,) if group else ("models", "tasks", "corpora"))}
    if output_format == "json":
        print_result(format_json([item for items in groups.values() for item in items]))
        return
    for name, items in groups.items():
        width = max((len(item.name) for item in items), default=0)
        print(f"{name}:", *(f"  {item.name:{width}}  {item.summary}" for item in items), sep="\n")
