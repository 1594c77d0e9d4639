"""Inference batching: grouping by token count, background prefetching, and retrying after out-of-memory errors."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from bench.contracts import Runtime
from bench.errors import BenchError

from .precision import create_autocast

OUT_OF_MEMORY_MESSAGE = (
    "the device is out of memory at batch size 1. Use a smaller `checkpoint`, fewer `shots`,"
    ' `quantization = "4bit"` or `device_map = "auto"`.'
)
# MPS, the CPU allocator and CUDA's libraries raise a plain `RuntimeError`, with one of these in its message.
OUT_OF_MEMORY_MARKERS = ("out of memory", "Invalid buffer size", "can't allocate memory", "_ALLOC_FAILED")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports that torch could not allocate memory, on any device."""
    has_marker = isinstance(error, RuntimeError) and any(marker in str(error) for marker in OUT_OF_MEMORY_MARKERS)
    return has_marker or isinstance(error, torch.OutOfMemoryError)


def get_max_batch_tokens(runtime: Runtime) -> int:
    """Return the maximum number of tokens in an inference batch on `runtime.device`.

    A CPU is fastest on batches that fit in its caches, and a GPU on large batches.
    """
    return 1024 if runtime.device == "cpu" else 8192


def batch_by_token_count[A](items: Sequence[A], count_tokens: Callable[[A], int], max_tokens: int) -> Iterator[list[A]]:
    """Yield batches of `items` with similar `count_tokens`, each with at most `max_tokens` including padding.

    An item above `max_tokens` gets a batch by itself. The longest items come first, so that an out-of-memory error
    occurs early.
    """
    batch: list[A] = []
    for item in sorted(items, key=count_tokens, reverse=True):
        if batch and count_tokens(batch[0]) * (len(batch) + 1) > max_tokens:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def prefetch_results[A, B](prepare: Callable[[A], B], items: Iterable[A], prefetch_count: int = 2) -> Generator[B]:
    """Yield `map(prepare, items)`. A background thread computes up to `prefetch_count` results in advance."""
    with ThreadPoolExecutor(1) as pool:
        pending: deque[Future[B]] = deque()
        for item in items:
            pending.append(pool.submit(prepare, item))
            if len(pending) > prefetch_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class OutOfMemoryRetry:
    """Halves the batch size after each out-of-memory error, and keeps the reduced size for later calls."""

    def __init__(self) -> None:
        self.max_batch_size: int | None = None

    def __call__[A, B](self, process: Callable[[Sequence[A]], Iterable[B]], batch: Sequence[A]) -> list[B]:
        """Return the concatenated results of `process` on chunks of `batch` that fit in device memory."""
        results: list[B] = []
        while batch:
            chunk = batch[: self.max_batch_size]
            try:
                results += list(process(chunk))
                batch = batch[len(chunk) :]
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(chunk) == 1:
                    raise BenchError(OUT_OF_MEMORY_MESSAGE) from None
                self.max_batch_size = len(chunk) // 2
        return results

    def get_facts(self) -> dict[str, int]:
        """Return the reduced batch size for the run record, or an empty dict if it was never reduced."""
        return {"batch_halved_to": self.max_batch_size} if self.max_batch_size else {}


def run_inference[A, B](
    process: Callable[[Sequence[A]], Iterable[B]], batch: Sequence[A], runtime: Runtime, retry: OutOfMemoryRetry
) -> list[B]:
    """Return the results of `process` on `batch`, without gradients, in the precision of `runtime` and with `retry`."""
    with torch.no_grad(), create_autocast(runtime):
        return retry(process, batch)
