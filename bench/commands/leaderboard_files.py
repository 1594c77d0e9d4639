"""Writes the leaderboard's files in the output directory, and checks them against the records."""

import errno
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from bench.commands.leaderboard import read_cited_results, read_split_records
from bench.commands.overwrite_guard import check_report_path
from bench.config.schema import Config
from bench.report.figures.files import is_figure_current
from bench.report.formats import ReportFormat
from bench.report.grouping import build_tables
from bench.report.leaderboard import render_leaderboard
from bench.report.plot import build_plot_data, render_plot, replace_plots_with_hashes
from bench.report.table import LeaderboardTable
from bench.storage.store import Store
from bench.system.console import log_message
from bench.system.files import read_text, write_text

LEADERBOARD_FILES: Mapping[ReportFormat, str] = {"markdown": "LEADERBOARD.md", "json": "leaderboard.json"}


def write_leaderboard(config: Config, store: Store) -> list[LeaderboardTable]:
    """Write the leaderboard files of `store`, if it has any runs, and return their tables."""
    if not store.root.is_dir():
        return []
    with FileLock(store.root / ".lock"):  # if two grids finish together, the later one must see the runs of both
        store.create_root()
        written = build_tables(read_split_records(store, "test"), store.read_timings(), read_cited_results(config))
        # Drawing imports Matplotlib, so a plot whose data is unchanged is kept.
        texts = {path: render_plot(table) for path, table in _find_stale_plots(written, store).items()}
        texts |= _render_reports(written, store) if written else {}
        for path in texts:
            check_report_path(config, path, is_generated=True)
        for path, text in texts.items():
            write_text(path, text)
    if written:
        log_message(f"Wrote {store.root / LEADERBOARD_FILES['markdown']}")
    return written


def try_write_leaderboard(config: Config, store: Store) -> list[LeaderboardTable]:
    """Return the result of `write_leaderboard`, or no tables if the directory of `store` is read-only."""
    try:
        return write_leaderboard(config, store)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        log_message(f"The leaderboard files in {store.root} were not updated: {error.strerror}.")
        return []


def find_stale_files(expected_texts: Mapping[Path, str]) -> list[Path]:
    """Return the paths in `expected_texts` whose content differs. A page's plots are compared by their data.

    Line endings are ignored, since git may change them.
    """
    return [
        path
        for path, text in expected_texts.items()
        if not path.exists()
        or replace_plots_with_hashes(read_text(path)) != replace_plots_with_hashes(text.replace("\r\n", "\n"))
    ]


def find_stale_leaderboard_files(tables: Sequence[LeaderboardTable], store: Store) -> list[Path]:
    """Return the leaderboard files and figures in `store` that do not match `tables`."""
    return [*_find_stale_plots(tables, store), *find_stale_files(_render_reports(tables, store))]


def _find_stale_plots(tables: Sequence[LeaderboardTable], store: Store) -> dict[Path, LeaderboardTable]:
    """Return the `tables` whose plot in `store` is missing or shows other data, by the plot's path."""
    plotted = {store.root / table.plot_path: table for table in tables if table.plot_path}
    return {path: table for path, table in plotted.items() if not is_figure_current(path, build_plot_data(table))}


def _render_reports(tables: Sequence[LeaderboardTable], store: Store) -> dict[Path, str]:
    """Return the text of each of `LEADERBOARD_FILES` for `tables`, by its path in `store`."""
    return {
        store.root / name: render_leaderboard(tables, report_format)
        for report_format, name in LEADERBOARD_FILES.items()
    }
