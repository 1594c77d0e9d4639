"""`bench leaderboard`: loads the stored runs as tables, and renders a report."""

from collections.abc import Mapping, Sequence
from typing import get_args

from bench import registry
from bench.config.schema import Config
from bench.contracts import PublishedResult, ScoredSplit
from bench.errors import BenchError, describe_unknown_name
from bench.report.cited import read_cited_file
from bench.report.formats import ReportFormat
from bench.report.grouping import build_tables
from bench.report.leaderboard import render_leaderboard
from bench.report.notes import describe_incomplete_row
from bench.report.options import ReportOptions, validate_names
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable
from bench.report.variants import matches_short_name
from bench.storage.records import Record
from bench.storage.store import Store
lazy from bench.commands.error_examples import collect_error_examples


def read_cited_results(config: Config) -> Mapping[str, list[PublishedResult]]:
    """Return the results in the `cited` file of `config`, by task."""
    task_names = [*registry.list_preset_names("tasks"), *config.file.tasks, *config.file.run.get("tasks", ())]
    return read_cited_file(config.run.cited, [*task_names, *config.run.tasks]) if config.run.cited else {}


def load_tables(
    config: Config,
    tasks: Sequence[str] = (),
    *,
    on: ScoredSplit = "test",
    include_replaced: bool = False,
    store: Store | None = None,
) -> list[LeaderboardTable]:
    """Return the tables of the stored runs on the split `on`: those of `tasks` in that order, or else all.

    `include_replaced` adds the rows that newer settings have replaced. `store` defaults to that of `config`.
    """
    validate_names("split", [on], get_args(ScoredSplit))
    store = store or Store(config.output_directory)
    if not (records := read_split_records(store, on)):
        raise BenchError(f"{store.root} has no runs{' on dev' * (on == 'dev')}. Start with `bench run`, or pass --out.")
    stored_tasks = sorted({record.task for record in records})
    for name in tasks:
        if name not in stored_tasks:
            raise BenchError(describe_unknown_name("task", name, stored_tasks))
    records = [record for record in records if not tasks or record.task in tasks]
    loaded = build_tables(records, store.read_timings(), read_cited_results(config), include_replaced=include_replaced)
    return sorted(loaded, key=lambda table: tasks.index(table.latest.task)) if tasks else loaded


def find_rows(
    config: Config, task: str, names: Sequence[str], on: ScoredSplit = "test"
) -> tuple[LeaderboardTable, list[LeaderboardRow]]:
    """Return the newest table of `task` with the config's `limit` that has a row for each of `names`, and the rows."""
    task_tables = load_tables(config, [task], on=on)
    limit = config.run.limit
    candidates = [t for t in task_tables if t.latest.limit == limit]
    candidates = candidates or [t for t in task_tables if limit and t.latest.samples <= limit]
    if not candidates:
        limits = ", ".join(f"--limit {t.latest.limit}" if t.latest.limit else "no limit" for t in task_tables)
        raise BenchError(f"{task} has runs only with {limits}")
    for table in candidates:
        if all(rows := [table.find_row(name) for name in names]):
            return table, [row for row in rows if row]
    for name in names:
        if not any(table.find_row(name) for table in candidates):
            for row in (row for table in candidates for row in table.incomplete_rows):
                if row.latest.model == name or matches_short_name(row.latest, name):
                    raise BenchError(row.latest.model + describe_incomplete_row(row))
            row_names = [row_name for table in candidates for row_name in table.list_row_names()]
            raise BenchError(f"{task}: {describe_unknown_name('row', name, row_names)}")
    raise BenchError(
        f"{' and '.join(names)} were scored on different samples of {task}. Only rows of one table can be paired."
    )


def render_report(
    config: Config, tables: Sequence[LeaderboardTable], report_format: ReportFormat, options: ReportOptions
) -> str:
    """Return `tables` in `report_format`: the single table that `options` selects, or else the whole leaderboard.

    Sample text and images, which `config` locates, are included only with `options.examples`.
    """
    options.validate_for_format(report_format)
    examples = collect_error_examples(config, tables) if options.examples else None
    return render_leaderboard(tables, report_format, options, examples)


def read_split_records(store: Store, on: ScoredSplit) -> list[Record]:
    return [record for record in store.iterate_records() if record.on == on]
