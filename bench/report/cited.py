"""Reads the `cited` file, which holds the scores that a user quotes from other papers."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from bench.contracts import PublishedResult
from bench.data.tabular import Row, read_rows
from bench.errors import describe_unknown_name
from bench.report.row import MeanStd
from bench.scoring.metrics import METRIC_TITLES

REQUIRED_COLUMNS = ("task", "model", "source")
TEXT_COLUMNS = (*REQUIRED_COLUMNS, "note")
_PERCENTAGE_PATTERN = r"(\d+(?:[.,]\d+)?(?:[Ee][+-]\d+)?)\s*%?"
_SCORE_PATTERN = re.compile(rf"{_PERCENTAGE_PATTERN}(?:\s*(?:±|\+/?-)\s*{_PERCENTAGE_PATTERN})?")


def read_cited_file(path: Path, task_names: Collection[str]) -> Mapping[str, list[PublishedResult]]:
    """Return the results in the file at `path`, by task. A row's task must be in `task_names`, ignoring case."""
    results_by_task: dict[str, list[PublishedResult]] = {}
    names_by_casefold = {name.casefold(): name for name in task_names}
    for row in read_rows(path, REQUIRED_COLUMNS):
        task = row.get_text("task")
        if task.casefold() not in names_by_casefold:
            raise row.create_error(describe_unknown_name("task", task, task_names))
        result = _parse_result(row)
        results = results_by_task.setdefault(task if task in task_names else names_by_casefold[task.casefold()], [])
        if any((other.model, other.table) == (result.model, result.table) for other in results):
            raise row.create_error(
                f"duplicate row for model {result.model!r}, task {task!r} and source {result.table!r}"
            )
        results.append(result)
    return results_by_task


def _parse_result(row: Row) -> PublishedResult:
    model = row.get_text("model")
    source = row.get_text("source")
    scores = {
        _parse_metric_name(row, column): _parse_score(row, column)
        for column in row.cells
        if column not in TEXT_COLUMNS and row.get_text(column)
    }
    if not (model and source and scores):
        raise row.create_error("a row needs a model, a source and at least one score")
    return PublishedResult(
        model=model,
        printed_name=model,
        table=source,
        metrics={metric: scores[metric].mean for metric in METRIC_TITLES if metric in scores},
        deviations={metric: score.deviation for metric, score in scores.items() if score.deviation is not None},
        flags=(note,) if (note := row.get_text("note")) else (),
        cited=True,
    )


def _parse_metric_name(row: Row, column: str) -> str:
    if (metric := re.sub(r"[\s-]+", "_", column)) not in METRIC_TITLES:
        raise row.create_error(describe_unknown_name("column", column, [*METRIC_TITLES, *TEXT_COLUMNS]))
    return metric


def _parse_score(row: Row, column: str) -> MeanStd:
    text = row.get_text(column)
    if not (match := _SCORE_PATTERN.fullmatch(text)):
        raise row.create_error(f"{column!r} is {text[:40]!r}. Expected a score such as 64.87 or 64.87 ± 0.50.")
    mean, *deviation = (float(group.replace(",", ".")) for group in match.groups() if group)
    if mean > 100 or (0 < mean <= 1 and "%" not in text):
        raise row.create_error(
            f"{column!r} is {text}. Scores are percentages, such as 64.87; write a score of at most 1 as 0.6%."
        )
    return MeanStd(mean, deviation[0] if deviation else None)
