"""Writes the tables of README.md and docs/reproduction.md from the reference records.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`. With `--check`, nothing is written, and the exit code
is 1 if a page is stale.
"""

import argparse
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from bench.commands.leaderboard import load_tables
from bench.config.loader import load_config
from bench.report.row import LeaderboardRow
from bench.report.sections import MISSING_VALUE, format_mean_std, format_seconds
from bench.report.table import LeaderboardTable
from bench.tasks.published import ROWS

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("README.md", "docs/reproduction.md")
TABLE_PATTERN = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
REFERENCE_CONFIG = "results/bench.toml"
DRAWS_CONFIG = "experiments/msap-plus-draws.toml"
CLASSIFICATION_TASKS = ("mvsa-s", "twitter15", "twitter17")
EXTRACTION_TASKS = ("twitter15-mabsa", "twitter17-mabsa")
# The rows of the README's table, the task whose times it shows, and the comparisons of the claims table.
SELECTION = tomllib.loads((ROOT / "results" / "tables.toml").read_text(encoding="utf-8"))

type Cells = dict[str, str]


@cache
def load_task_tables(config_path: str = REFERENCE_CONFIG) -> dict[str, LeaderboardTable]:
    """Return the leaderboard tables of the config at `config_path`, by task."""
    return {table.latest.task: table for table in load_tables(load_config(ROOT / config_path))}


def find_row(task: str, model: str) -> LeaderboardRow | None:
    """Return the reference row with the full name `model` on `task`, or None."""
    table = load_task_tables().get(task)
    return next((row for row in table.current_rows if row.latest.model == model), None) if table else None


def format_measured_scores(task: str, model: str, metrics: Sequence[str]) -> str:
    """Return the mean of each of `metrics` for `model` on `task`, separated by slashes."""
    row = find_row(task, model)
    return " / ".join(f"{row.compute_mean_std(metric).mean:.2f}" for metric in metrics) if row else MISSING_VALUE


def format_published_scores(task: str, model: str, metrics: Sequence[str]) -> str:
    """Return the papers' value of each of `metrics` for `model` on `task`, separated by slashes."""
    result = next((result for result in ROWS[task] if result.model == model and not result.ablation), None)
    return " / ".join(f"{result.metrics[metric]:.2f}" for metric in metrics) if result else MISSING_VALUE


def build_headline_rows() -> Iterator[Cells]:
    """Yield the primary metric of each selected model on the five head-to-head tasks, with its time on one."""
    timed_task = SELECTION["timed_task"]
    tasks = {task: [load_task_tables()[task].primary_metric] for task in (*CLASSIFICATION_TASKS, *EXTRACTION_TASKS)}
    for model, description in SELECTION["headline"].items():
        timing = (row := find_row(timed_task, model)) and row.timing
        yield {
            "Model": f"`{model}`, {description}",
            **{f"`{task}`": format_measured_scores(task, model, metrics) for task, metrics in tasks.items()},
            "s / 500": format_seconds(timing.seconds_per_500) if timing else MISSING_VALUE,
        }


def build_score_rows(tasks: Sequence[str], metrics: Sequence[str]) -> Iterator[Cells]:
    """Yield the published and measured `metrics` on `tasks` of each model that has either. Published ones are first."""
    published = [result.model for task in tasks for result in reversed(ROWS[task]) if not result.ablation]
    tables = [table for task, table in load_task_tables().items() if task in tasks]
    measured = sorted(row.latest.model for table in tables for row in table.current_rows if not row.is_ablated)
    for model in dict.fromkeys([*published, *measured]):
        cells = {"Model": f"`{model}`"}
        for task in tasks:
            row = find_row(task, model)
            cells[f"`{task}`, published"] = format_published_scores(task, model, metrics)
            cells[f"`{task}`, ours"] = format_measured_scores(task, model, metrics) + (
                f" ({len(row.runs)})" if row else ""
            )
        yield cells


def build_claim_rows() -> Iterator[Cells]:
    """Yield a paired test of the primary metric for each selected comparison."""
    for claim, comparisons in SELECTION["claims"].items():
        for index, (task, first_name, second_name) in enumerate(comparisons):
            table = load_task_tables()[task]
            first, second = find_row(task, first_name), find_row(task, second_name)
            if not (first and second):
                raise SystemExit(f"tables.toml compares {first_name} and {second_name}, and {task} lacks one of them")
            difference = table.compute_difference(first, second, table.primary_metric)
            yield {
                "Claim": "" if index else claim,
                "Task": f"`{task}`",
                "First": f"`{first_name}`",
                "Second": f"`{second_name}`",
                "Difference": f"{difference.mean:+.2f}",
                "95% interval": "{:+.2f} to {:+.2f}".format(*difference.compute_interval()),
                "p": "below 0.001" if difference.p < 0.001 else f"{difference.p:.3f}",
            }


def build_time_rows() -> Iterator[Cells]:
    """Yield the median and range of each result of `bench time`, and its ratio to that of `msap`."""
    tables = load_task_tables()
    timings = {(row.latest.model, task): row.timing for task in tables for row in tables[task].rows if row.timing}
    timings = {key: timing for key, timing in timings.items() if key[0] != "majority"}
    tasks = sorted({task for _, task in timings})
    for model in dict.fromkeys(model for model, _ in sorted(timings)):
        cells = {"Model": f"`{model}`"}
        for task in tasks:
            timing, reference = timings.get((model, task)), timings.get(("msap", task))
            seconds = ratio = MISSING_VALUE
            if timing:
                seconds = "{} ({}–{})".format(
                    *map(format_seconds, (timing.seconds_per_500, min(timing.repeats_s), max(timing.repeats_s)))
                )
            if timing and reference and timing.hardware == reference.hardware:
                ratio = f"{timing.seconds_per_500 / reference.seconds_per_500:.2f}"
            cells |= {f"`{task}`, s / 500": seconds, f"`{task}`, ÷ `msap`": ratio}
        yield cells


def build_plus_rows() -> Iterator[Cells]:
    """Yield the scores of `msap-plus` on the papers' few-shot split and on drawn ones, and MSAP's published scores."""
    metrics = ("accuracy", "weighted_f1")
    for title, config_path in (("on `few1`", REFERENCE_CONFIG), ("on five draws", DRAWS_CONFIG)):
        cells = {"Model": f"`msap-plus` {title}"}
        for task in CLASSIFICATION_TASKS:
            (row,) = load_task_tables(config_path)[task].select_rows("msap-plus")
            cells[f"`{task}`"] = " / ".join(format_mean_std(row.compute_mean_std(metric)) for metric in metrics)
        yield cells
    published = {f"`{task}`": format_published_scores(task, "msap", metrics) for task in CLASSIFICATION_TASKS}
    yield {"Model": "MSAP, published", **published}


TABLES: dict[str, Callable[[], Iterator[Cells]]] = {
    "headline": build_headline_rows,
    "posts": partial(build_score_rows, ("mvsa-s", "mvsa-m", "tumemo"), ("accuracy", "weighted_f1")),
    "aspects": partial(build_score_rows, ("twitter15", "twitter17", "masad"), ("accuracy", "weighted_f1")),
    "extraction": partial(build_score_rows, EXTRACTION_TASKS, ("micro_f1",)),
    "claims": build_claim_rows,
    "times": build_time_rows,
    "msap-plus": build_plus_rows,
}


def render_table(name: str) -> str:
    """Return the table `name` as Markdown."""
    rows = list(TABLES[name]())
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def update_tables(text: str) -> str:
    """Return the page `text` with each marked table generated again."""
    return TABLE_PATTERN.sub(lambda match: f"{match[1]}\n{render_table(match[2])}\n{match[3]}", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    for page in PAGES:
        text = (ROOT / page).read_text(encoding="utf-8")
        if (updated := update_tables(text)) != text:
            if is_check:
                raise SystemExit(f"{page} is stale. Run: python results/write_tables.py")
            (ROOT / page).write_text(updated, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
