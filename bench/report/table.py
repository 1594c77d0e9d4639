"""A leaderboard table: the ranked rows of one test set, and the paired tests between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bench.contracts import PublishedResult
from bench.errors import BenchError
from bench.report.options import validate_names
from bench.report.row import LeaderboardRow
from bench.report.variants import matches_short_name
from bench.scoring import significance
from bench.scoring.metrics import LABEL_METRICS, METRICS, get_primary_metric
from bench.scoring.significance import Difference
from bench.storage.records import Record
from bench.storage.store import slugify_name
from bench.system.console import log_message

TIE_MARK = "≈"
TOO_FEW_SEEDS_MARK = "too few seeds"


@dataclass(frozen=True)
class LeaderboardTable:
    """The rows that were scored on one test set."""

    latest: Record
    """The most recently requested record. It supplies the task's name, kind and size."""
    rows: list[LeaderboardRow]
    """The complete rows, best first. Ablated rows follow the ranked ones, and degenerate rows come last."""
    incomplete_rows: list[LeaderboardRow]
    published_results: list[PublishedResult]
    is_superseded: bool = False
    """The task has since been scored on another test set."""
    variant: str = ""
    """The swept task settings that give this test set, if other values give a different one."""
    display_names: Mapping[str, str] = field(default_factory=dict)
    """The text to print for a model, row or task, by its name."""

    @property
    def title(self) -> str:
        record = self.latest
        qualifiers = {
            self.variant: self.variant,
            f"a sample of {record.limit if record.folds else record.samples}": record.limit,
            "dev": record.on == "dev",
            f"an earlier test set, {record.test_set[:8]}": self.is_superseded,
        }
        suffix = "".join(f", {text}" for text, applies in qualifiers.items() if applies)
        return _get_display_name(self.display_names, record.task + suffix, [record.task])

    @property
    def metrics(self) -> tuple[str, ...]:
        return METRICS[self.latest.kind] + (LABEL_METRICS if self.positive_label else ())

    @property
    def primary_metric(self) -> str:
        return get_primary_metric(self.latest.kind)

    @property
    def headline_metrics(self) -> tuple[str, ...]:
        """The metrics that papers report."""
        if self.latest.kind == "mabsa":
            return (self.primary_metric,)
        return self.primary_metric, "f1" if self.positive_label else self.metrics[1]

    @cached_property
    def positive_label(self) -> str | None:
        """The task's positive label, if every run has scores for it."""
        label = self.latest.positive_label
        return label if all(run.positive_label == label for row in self.rows for run in row.runs) else None

    @property
    def current_rows(self) -> list[LeaderboardRow]:
        """The rows that no newer row has replaced."""
        return [row for row in self.rows if not row.is_replaced]

    @cached_property
    def ranked_rows(self) -> list[LeaderboardRow]:
        """The rows that take part in the ranking and in its significance tests."""
        return [row for row in self.rows if row.is_ranked]

    @property
    def plot_path(self) -> str | None:
        """The path of the score-time plot in the output directory, or None if `bench time` has timed no row."""
        if not any(row.timing for row in self.rows):
            return None
        return f"{slugify_name(self.latest.task)}/score-time-{self.latest.test_set[:8]}.svg"

    def get_row_name(self, row: LeaderboardRow) -> str:
        """Return the name to print for `row`: its stored name, with any display name applied."""
        return _get_display_name(self.display_names, self.get_stored_name(row), [row.latest.model, row.model_name])

    def get_stored_name(self, row: LeaderboardRow) -> str:
        """Return the model name of `row`, with the fields that distinguish it from other rows of that model."""
        namesakes = [_list_qualifiers(other) for other in self.rows if other.latest.model == row.latest.model]
        return row.latest.model + "".join(
            f", {text}"
            for index, text in enumerate(_list_qualifiers(row))
            if text and len({qualifiers[index] for qualifiers in namesakes}) > 1
        )

    def list_row_names(self) -> list[str]:
        """Return the model names and the stored names of the rows, sorted by name and swept value."""
        rows = sorted(self.rows, key=lambda row: row.sort_key)
        return list(dict.fromkeys(name for row in rows for name in (row.model_name, self.get_stored_name(row))))

    def select_rows(self, name: str, *, include_variants: bool = False) -> list[LeaderboardRow]:
        """Return the current rows with the full name `name`, or else those for which it is a short name.

        With `include_variants`, return both sets.
        """
        rows = self.current_rows
        exact_matches = [row for row in rows if name in (row.latest.model, self.get_stored_name(row))]
        if exact_matches and not include_variants:
            return exact_matches
        return [row for row in rows if row in exact_matches or matches_short_name(row.latest, name)]

    def find_row(self, name: str) -> LeaderboardRow | None:
        """Return the current row that `name` selects, or None.

        Original test images and the task's own training data are preferred. If the remaining rows differ in a swept
        value, `BenchError` is raised. Otherwise the newest is returned.
        """
        matches = self.select_rows(name)
        matches = [row for row in matches if not row.is_ablated] or matches
        matches = [row for row in matches if not row.latest.train_task] or matches
        if len({row.latest.model for row in matches}) > 1:
            names = "; ".join(map(self.get_stored_name, sorted(matches, key=lambda row: row.sort_key)))
            raise BenchError(
                f"{name} matches several rows on {self.title}: {names}. Select one as {matches[0].model_name}:VALUE,"
                " with commas between several values."
            )
        newest = max(matches, key=lambda row: row.latest.requested, default=None)
        if newest and len(matches) > 1:
            log_message(f"{name} has several rows on {self.title}. Using the newest: {self.get_row_name(newest)}.")
        return newest

    def find_published_result(self, row: LeaderboardRow) -> PublishedResult | None:
        """Return the published result with the model and training data of `row` and all headline metrics, or None."""
        if row.is_ablated or row.latest.train_task:
            return None
        for result in self.published_results:
            is_comparable = result.model == row.latest.model and row.latest.training in result.training
            if is_comparable and result.metrics.keys() >= set(self.headline_metrics):
                return result
        return None

    def compute_difference(self, first: LeaderboardRow, second: LeaderboardRow, metric: str) -> Difference:
        """Return the paired test of `first` minus `second` on `metric`. A row without draws raises `BenchError`."""
        first_scores = first.get_bootstrap_scores(metric)
        second_scores = second.get_bootstrap_scores(metric)
        if not (first_scores and second_scores):
            raise BenchError(
                f"{self.get_row_name(second if first_scores else first)} on {self.title} cannot be tested. The test"
                " requires each run's predictions.jsonl in the current format; `bench run` updates it."
            )
        return significance.compute_difference(first_scores, second_scores)

    def get_rank_mark(self, row: LeaderboardRow) -> str:
        """Return "best" if `row` leads other ranked rows, or else its entry of `_undecided_marks`, or else ""."""
        if row is self.rows[0] and len(self.ranked_rows) > 1:
            return "best"
        return self._undecided_marks.get(row, "")

    @cached_property
    def _undecided_marks(self) -> dict[LeaderboardRow, str]:
        """The mark of each row whose difference from the first row is not significant after Holm's correction."""
        if not (best_scores := self.rows[0].get_bootstrap_scores(self.primary_metric)):
            return {}
        differences = {
            row: significance.compute_difference(best_scores, scores)
            for row in self.ranked_rows[1:]
            if (scores := row.get_bootstrap_scores(self.primary_metric))
        }
        p_values = significance.apply_holm_correction([d.p for d in differences.values()])
        posts_only_p_values = significance.apply_holm_correction([d.p_posts_only for d in differences.values()])
        return {
            row: TOO_FEW_SEEDS_MARK if significance.has_too_few_seeds(p, p_posts_only) else TIE_MARK
            for row, p, p_posts_only in zip(differences, p_values, posts_only_p_values, strict=True)
            if p >= significance.ALPHA
        }


def _list_qualifiers(row: LeaderboardRow) -> list[str]:
    """Return the texts that can distinguish `row` from another of the same name. A default condition has no text."""
    record = row.latest
    transfer = f"trained on {record.train_task}" if record.train_task else ""
    return [
        record.source,
        row.split_name,
        record.images,
        transfer,
        f"{record.test_images} test images" * row.is_ablated,
    ]


def _get_display_name(display_names: Mapping[str, str], name: str, prefixes: Sequence[str]) -> str:
    """Return `name`, replacing either all of it or the first of its `prefixes` that is in `display_names`."""
    prefix = next((prefix for prefix in (name, *prefixes) if prefix in display_names), None)
    return name if prefix is None else display_names[prefix] + name.removeprefix(prefix)


def validate_row_names(
    tables: Sequence[LeaderboardTable], category: str, names: Sequence[str], other_valid_names: Sequence[str] = ()
) -> None:
    """Raise `BenchError` if any of `names`, each a `category`, is no row of `tables` and not in `other_valid_names`."""
    unmatched_names = [name for name in names if not any(table.select_rows(name) for table in tables)]
    row_names = [name for table in tables for name in table.list_row_names()]
    validate_names(category, unmatched_names, [*row_names, *other_valid_names])


def select_current_tables(tables: Sequence[LeaderboardTable]) -> list[LeaderboardTable]:
    """Return the `tables` with rows on a current test set, without the `--limit` tables of a task with full runs."""
    fully_scored_tasks = {table.latest.task for table in tables if not table.latest.limit}
    return [
        table
        for table in tables
        if table.rows
        and not table.is_superseded
        and not (table.latest.limit and table.latest.task in fully_scored_tasks)
    ]
