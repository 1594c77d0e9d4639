"""Prints results to standard output."""

import json
from collections.abc import Sequence

import typer

from bench.system.console import log_message


def format_json(value: object) -> str:
    """Return `value` as indented JSON with a final newline. A dataclass becomes an object of its fields."""
    return json.dumps(value, indent=2, default=vars) + "\n"


def print_result(text: str, errors: Sequence[str] = ()) -> None:
    """Print `text`. If there are `errors`, print them to standard error and exit with code 1."""
    print(text, end="")
    for error in errors:
        log_message(f"Error: {error}")
    if errors:
        raise typer.Exit(1)
