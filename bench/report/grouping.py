"""Groups run records into rows, and rows into tables."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from bench import registry
from bench.contracts import PublishedResult
from bench.errors import BenchError
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable
from bench.report.variants import SortKey, get_variant_sort_key
from bench.scoring.metrics import LABEL_METRICS, count_labels, get_primary_metric
from bench.storage.bootstrap_cache import load_bootstrap_draws
from bench.storage.record_scores import has_current_scores, update_scores
from bench.storage.records import Record, Timing
from bench.storage.run_directory import read_record_outcomes


def build_tables(
    records: Iterable[Record],
    timings: Iterable[Timing] = (),
    cited_results: Mapping[str, list[PublishedResult]] | None = None,
    *,
    include_replaced: bool = False,
    include_published: bool = True,
) -> list[LeaderboardTable]:
    """Return a table for each test set in `records`, sorted by task, limit and swept value, then newest first.

    Each row gets its newest entry of `timings`. `cited_results` is keyed by task. `include_replaced` adds the rows that
    newer settings have replaced, and `include_published` adds the published results of the task presets.
    """
    rows = _select_rows(_build_rows(records, timings), include_replaced)
    tables = [
        _build_table(table_rows, cited_results or {}, include_published)
        for table_rows in group_by(rows, lambda row: _get_table_key(row.latest))
    ]
    _attach_draws(tables)
    tables.sort(key=lambda table: (table.latest.requested, table.latest.test_set), reverse=True)
    tables.sort(key=lambda table: (table.latest.task, table.latest.limit or 0))
    tables_by_task = group_by(tables, lambda table: (table.latest.task, table.latest.limit))
    return [table for group in tables_by_task for table in sorted(_distinguish_test_sets(group), key=_get_table_order)]


def _build_rows(records: Iterable[Record], timings: Iterable[Timing]) -> list[LeaderboardRow]:
    newest_timings = {(t.task, t.model, t.group): t for t in sorted(timings, key=lambda timing: timing.requested)}
    return [
        _build_row(runs, newest_timings.get((runs[0].task, runs[0].model, runs[0].group)))
        for runs in group_by(records, _get_row_key)
    ]


def _build_row(records: Sequence[Record], timing: Timing | None) -> LeaderboardRow:
    """Return the row of `records`. It is complete if all the planned seeds of any complete run are complete."""
    records = sorted(records, key=_get_request_order)
    complete_runs = [run for run in records if run.status == "complete"]
    runs_by_seed = {run.seed: run for run in complete_runs}
    runs = tuple(runs_by_seed[seed] for seed in sorted(runs_by_seed))
    if any(runs_by_seed.keys() >= set(run.planned_seeds) for run in runs):
        return LeaderboardRow(runs, complete_runs[-1], missing_seeds=(), timing=timing)
    missing_seeds = {seed for run in records for seed in run.planned_seeds} - runs_by_seed.keys()
    return LeaderboardRow(runs, records[-1], tuple(sorted(missing_seeds)), timing=timing)


def _select_rows(rows: Iterable[LeaderboardRow], include_replaced: bool) -> list[LeaderboardRow]:
    """Return the newest complete row of each set of competing `rows`, and the set's newest row if it is incomplete."""
    selected: list[LeaderboardRow] = []
    for competing_rows in group_by(rows, lambda row: _get_replacement_key(row.latest)):
        competing_rows.sort(key=lambda row: _get_request_order(row.latest), reverse=True)
        complete_rows = [row for row in competing_rows if not row.missing_seeds]
        selected += complete_rows[:1]
        if competing_rows[0].missing_seeds:
            selected.append(competing_rows[0])
        if include_replaced:
            selected += [replace(row, is_replaced=True) for row in complete_rows[1:]]
    return selected


def _build_table(
    rows: list[LeaderboardRow], cited_results: Mapping[str, list[PublishedResult]], include_published: bool
) -> LeaderboardTable:
    rows.sort(key=lambda row: _get_request_order(row.latest))
    latest = rows[-1].latest
    newest_training_sets = {_get_training_key(r.latest): r.latest.training_set for r in rows if r.latest.training_set}
    # This order breaks ties in the ranking.
    rows.sort(key=lambda row: (row.sort_key, row.latest.training, row.latest.images, row.latest.group))
    complete_rows = [
        replace(
            row,
            runs=tuple(_complete_scores(run, latest.positive_label) for run in row.runs),
            is_outdated=row.latest.training_set not in ("", newest_training_sets.get(_get_training_key(row.latest))),
        )
        for row in rows
        if not row.missing_seeds
    ]
    primary_metric = get_primary_metric(latest.kind)
    complete_rows.sort(key=lambda row: (row.is_degenerate, row.is_ablated, -row.compute_mean_std(primary_metric).mean))
    published_results: list[PublishedResult] = []
    if latest.on == "test" and not latest.limit:
        if include_published:
            published_results += _load_published_results(latest.task_preset, {r.latest.model for r in complete_rows})
        published_results += cited_results.get(latest.task, [])
    return LeaderboardTable(latest, complete_rows, [row for row in rows if row.missing_seeds], published_results)


def _complete_scores(record: Record, positive_label: str | None) -> Record:
    """Return `record` with label counts, every metric of its kind, and the `LABEL_METRICS` of `positive_label`.

    Missing values are computed from predictions.jsonl, if it is readable. Stored metrics are kept, because old outcomes
    do not determine all of them: without `string_hits`, `string_f1` would be 0.
    """
    positive_label = positive_label or record.positive_label
    if has_current_scores(record, positive_label) or not record.directory:
        return record
    try:
        outcomes = read_record_outcomes(record)
    except BenchError:
        return record
    record = record.model_copy(update={"label_counts": count_labels(outcomes)})
    if has_current_scores(record, positive_label):  # the usual case for version 0.3, and cheaper than rescoring
        return record
    stale_metrics = () if positive_label == record.positive_label else LABEL_METRICS

    def merge_scores(computed: dict[str, float], stored: Mapping[str, float]) -> dict[str, float]:
        return computed | {metric: score for metric, score in stored.items() if metric not in stale_metrics}

    rescored = update_scores(record.model_copy(), outcomes, positive_label)
    rescored.metrics = merge_scores(rescored.metrics, record.metrics)
    rescored.parts = {part: merge_scores(scores, record.parts.get(part, {})) for part, scores in rescored.parts.items()}
    return rescored


def _load_published_results(task_preset: str, model_names: set[str]) -> list[PublishedResult]:
    """Return the published results of `task_preset`. An ablation is included only if it is in `model_names`."""
    preset = registry.get_presets("tasks").get(task_preset)
    if not (preset and preset.published):
        return []
    results: list[PublishedResult] = registry.import_object(preset.published).get(task_preset, [])
    return [result for result in results if not result.ablation or result.model in model_names]


def _attach_draws(tables: Sequence[LeaderboardTable]) -> None:
    """Set the bootstrap draws of the rows of `tables`. They are loaded in one call, which resamples runs in batches."""
    draws = load_bootstrap_draws([run for table in tables for row in table.rows for run in row.runs])
    for table in tables:
        for index, row in enumerate(table.rows):
            if all(run.directory in draws for run in row.runs):
                table.rows[index] = replace(row, draws=tuple(draws[run.directory] for run in row.runs))


def _distinguish_test_sets(tables: Sequence[LeaderboardTable]) -> Iterator[LeaderboardTable]:
    """Yield the `tables` of one task, which are sorted newest first, with `is_superseded` and `variant` set.

    A task has several test sets if its data has been edited, or if a sweep changes its test split.
    """
    newer_variants: set[str] = set()
    for table in tables:
        variants = {row.latest.task_variant for row in (*table.rows, *table.incomplete_rows)}
        is_superseded = bool(newer_variants) and (variants <= newer_variants or "" in variants | newer_variants)
        variant = "; ".join(sorted(filter(None, variants))) if len(tables) > 1 and not is_superseded else ""
        yield replace(table, is_superseded=is_superseded, variant=variant)
        newer_variants |= variants


def _get_request_order(record: Record) -> tuple[str, str]:
    return record.requested, record.identity


def _get_table_order(table: LeaderboardTable) -> tuple[bool, SortKey]:
    """Return the key that orders the tables of one task by the values of the swept settings that distinguish them."""
    records = [row.latest for row in (*table.rows, *table.incomplete_rows)] if table.variant else []
    sort_keys = (
        get_variant_sort_key({k: v for k, v in r.variant.items() if f"{k}=" in r.task_variant}, r.name_indices)
        for r in records
    )
    return table.is_superseded, min(sort_keys, default=())


def _get_row_key(run: Record) -> Hashable:
    return run.task, run.model, run.training, run.train_task, run.test_images, run.group, run.test_set


def _get_replacement_key(record: Record) -> Hashable:
    """Return the key of competing rows, of which the newest replaces the others."""
    inputs = () if record.source == "external" else (record.training, record.images)
    return record.task, record.model, *inputs, record.train_task, record.test_images, record.on, record.limit


def _get_table_key(record: Record) -> Hashable:
    return record.task, record.on, record.limit, record.test_set


def _get_training_key(record: Record) -> Hashable:
    return record.training, record.train_task, record.task_variant


def group_by[T](items: Iterable[T], get_key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the lists of `items` for which `get_key` is equal, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return list(groups.values())
