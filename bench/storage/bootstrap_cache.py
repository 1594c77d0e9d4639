"""Loads the bootstrap draws of stored runs from the cache, and computes those that are missing."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from bench.errors import BenchError
from bench.scoring.bootstrap import RESAMPLE_COUNT, Draws, PostCounts, resample_scores
from bench.scoring.metrics import METRICS
from bench.storage.records import Record
from bench.storage.run_directory import get_run_directory, read_record_outcomes
from bench.system.console import log_message
from bench.system.files import get_cache_directory, get_file_signature, write_atomically
from bench.system.hashing import hash_values

# Increment this when a change to the bootstrap or to a metric's formula changes the draws.
CACHE_VERSION = 2
# Runs are resampled together, in batches of about this many array elements.
MAX_BATCH_ELEMENTS = 2**24


class _PendingRun(NamedTuple):
    directory: Path | None
    cache_file: Path
    counts: PostCounts


def load_bootstrap_draws(records: Sequence[Record]) -> dict[Path | None, Draws]:
    """Return the draws of each of `records` whose predictions are readable, by run directory."""
    draws: dict[Path | None, Draws] = {}
    pending: list[_PendingRun] = []
    element_count = 0
    cache_directory = get_cache_directory() / "bootstrap"
    for record in records:
        if not (cache_key := _get_cache_key(record)):
            continue
        cache_file = cache_directory / f"{cache_key}.npz"
        with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile):
            draws[record.directory] = _read_draws(cache_file)
            continue
        try:
            counts = PostCounts(record.kind, read_record_outcomes(record), record.positive_label)
        except BenchError as error:
            log_message(f"No interval for this run: {error}")
            continue
        pending.append(_PendingRun(record.directory, cache_file, counts))
        element_count += counts.matrix.size + RESAMPLE_COUNT * counts.matrix[0].size
        if element_count > MAX_BATCH_ELEMENTS:
            draws |= _resample_and_cache(pending)
            pending.clear()
            element_count = 0
    return draws | _resample_and_cache(pending)


def _get_cache_key(record: Record) -> str | None:
    """Return the key of the draws of `record`, or None if it cannot be resampled."""
    # If `posts` is None, the predictions do not say which aspects share a post.
    if not record.directory or (record.kind == "aspect" and record.posts is None):
        return None
    signature = get_file_signature(get_run_directory(record).predictions_file)
    key = CACHE_VERSION, METRICS[record.kind], str(record.directory), signature, record.positive_label
    return signature and hash_values(*key)[:24]


def _resample_and_cache(pending: Sequence[_PendingRun]) -> dict[Path | None, Draws]:
    runs_by_posts: defaultdict[str, list[_PendingRun]] = defaultdict(list)
    for run in pending:
        runs_by_posts[run.counts.posts_hash].append(run)
    draws = {}
    for runs in runs_by_posts.values():
        for run, run_draws in zip(runs, resample_scores([run.counts for run in runs]), strict=True):
            draws[run.directory] = run_draws
            with suppress(OSError):
                _write_draws(run.cache_file, run_draws)
    return draws


def _read_draws(cache_file: Path) -> Draws:
    with cache_file.open("rb") as file, np.load(file) as arrays:
        metric_names, part_indices = json.loads(arrays["names"].tobytes())
        return Draws(metric_names, part_indices, arrays["scores"], arrays["trial_counts"])


def _write_draws(cache_file: Path, draws: Draws) -> None:
    names = np.frombuffer(json.dumps([draws.metric_names, draws.part_indices]).encode(), np.uint8)
    with write_atomically(cache_file) as path, path.open("wb") as file:
        np.savez(file, names=names, scores=draws.scores, trial_counts=draws.trial_counts)
