"""Messages and progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

lazy from rich import progress
lazy from rich.console import Console


def log_message(message: str) -> None:
    """Print `message` to standard error."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def show_progress(description: str, total: int | None, completed: int = 0) -> Iterator[Callable[[], None]]:
    """Show a bar that counts from `completed` to `total`, and yield the function that advances it by one.

    The bar is labelled with `description` and is shown only on a terminal. Bars may be nested.
    """
    if not sys.stderr.isatty():
        yield lambda: None
        return
    display = _get_display()
    task = display.add_task(description, total=total, completed=completed)
    display.start()
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


@cache
def _get_display() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
    )
