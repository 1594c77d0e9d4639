"""The items that a network is trained on."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSource[T]:
    """The training items, and how they become batches."""

    item_count: int
    iterate_epoch: Callable[[int], Iterable[T]]
    """Returns the items of the given epoch, in an order that depends only on the seed and the epoch."""
    collate: Callable[[Sequence[T], int], object]
    """Returns the network's input for the given items and epoch. It runs in a background thread."""
    count_loss_terms: Callable[[Sequence[T]], int] | None = None
    """Returns the number of independent terms, such as samples or tokens, whose mean is the loss of the given items.

    It weights the micro-batches of gradient accumulation. None means that the loss is no such mean.
    """


def create_shuffled_source[T](
    items: Sequence[T],
    seed: int,
    collate: Callable[[Sequence[T], int], object],
    count_loss_terms: Callable[[Sequence[T]], int] | None = None,
) -> TrainingSource[T]:
    """Return a source that shuffles `items` in each epoch, determined by `seed`, and batches them with `collate`."""
    return TrainingSource(
        len(items), lambda epoch: random.Random(f"{seed} {epoch}").sample(items, len(items)), collate, count_loss_terms
    )
