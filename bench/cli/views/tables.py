"""Renders the results that are one Markdown table: those of `--dry-run`, `pretrain`, `score` and `check`."""

from collections.abc import Sequence

from bench.report import markdown
lazy from bench.commands.check import RuleResult
lazy from bench.commands.pretrain import PretrainingResult
lazy from bench.commands.run import PlannedRun
lazy from bench.commands.score import ScoreResult


def render_plan(runs: Sequence[PlannedRun]) -> str:
    """Return a row for each of `runs`, followed by the totals of their estimates if they have any."""
    rows = [run.to_json() for run in runs]
    if names := sorted({name for run in runs for name in run.estimates}):
        rows.append({"task": "Total"} | {name: sum(run.estimates.get(name, 0) for run in runs) for name in names})
    cells = [{key.replace("_", " ").capitalize(): _format_cell(value) for key, value in row.items()} for row in rows]
    return markdown.render_table(cells) + "\n"


def render_pretraining(results: Sequence[PretrainingResult]) -> str:
    """Return the scores of `results`, followed by the path of each weights file."""
    rows = [{"Model": r.model} | {name: f"{score:.4g}" for name, score in r.scores.items()} for r in results]
    return "\n".join([markdown.render_table(rows), *(f"{result.model}: {result.weights}" for result in results)]) + "\n"


def render_scores(result: ScoreResult) -> str:
    """Return the metrics of `result` as a table of one row."""
    scores = {metric: f"{score:.2f}" for metric, score in result.metrics.items()}
    return markdown.render_table([{"Task": result.task, "Samples": str(result.samples)} | scores]) + "\n"


def render_rule_results(results: Sequence[RuleResult]) -> str:
    """Return a row for each of `results`."""
    rows = [{"Task": r.task, "Rule": r.rule, "Result": f"BREACH: {r.breach}" if r.breach else "ok"} for r in results]
    return markdown.render_table(rows) + "\n"


def _format_cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
