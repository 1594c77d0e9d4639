"""Errors that are shown to users as a message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

MAX_LISTED_CHOICES = 40
# Searching for a similar name is slow, and the choices may be the ids of a whole split.
MAX_SEARCHED_CHOICES = 5000


class BenchError(Exception):
    """Invalid usage or input. The message names the cause and, where there is one, the remedy."""


class RunsFailed(BenchError):
    """Some runs of a grid did not finish. The other runs are stored."""


class BudgetExceededError(Exception):
    """A spending limit was reached. The grid stops, and the next `bench run` resumes it."""


@contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Prefix the message of a `BenchError` that is raised in the block with `subject`, such as a model's name."""
    try:
        yield
    except BenchError as error:
        raise BenchError(f"{subject}: {error}") from None


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raise `BenchError` if `module`, which `purpose` needs, is not installed. The message names the pip `extra`."""
    if not find_spec(module):
        raise BenchError(f'{purpose} needs the {module} package. In the msa-bench clone: pip install ".[{extra}]"')


def find_closest_match(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the item of `choices` most similar to `name`, ignoring case, or None if none reaches `cutoff`."""
    spellings = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def describe_unknown_name(category: str, name: str, choices: Iterable[str]) -> str:
    """Return the message that `name` is not a valid `category`. It suggests the closest of `choices`, or lists them."""
    choices = list(choices)
    if match := find_closest_match(name, choices[:MAX_SEARCHED_CHOICES]):
        return f"unknown {category} {name!r}. Did you mean {match!r}?"
    listing = ", ".join(choices[:MAX_LISTED_CHOICES]) + (", ..." if len(choices) > MAX_LISTED_CHOICES else "")
    return f"unknown {category} {name!r}. " + (f"Choose from: {listing}." if choices else "There are none.")
