"""`bench compare`: a paired test between two rows of one table."""

from dataclasses import dataclass

from bench.commands.leaderboard import find_rows
from bench.config.schema import Config
from bench.contracts import ClassPrior, ScoredSplit, TestImages
from bench.report.caveats import list_caveats
from bench.report.row import LeaderboardRow
from bench.report.table import LeaderboardTable
from bench.scoring.significance import ALPHA, has_too_few_seeds
lazy from bench.planning.identity import hash_ablation


@dataclass(frozen=True)
class ComparedRow:
    model: str
    training: str
    class_prior: ClassPrior | None
    degenerate: bool
    mean: float
    deviation: float | None
    seeds: list[int]
    trains_on_dev: bool | None
    caveats: list[str]
    train_task: str | None
    training_description: str
    """`training`, with any training on dev or on another task."""
    test_images: TestImages


@dataclass(frozen=True)
class Comparison:
    """The test of one metric. The field names are the keys of the JSON output."""

    task: str
    metric: str
    first: ComparedRow
    second: ComparedRow
    difference: float
    """The first mean minus the second."""
    interval: tuple[float, float]
    p: float
    p_posts_only: float
    different: bool
    """The difference is significant, and `tested` is true."""
    too_few_seeds: bool
    """These runs differ significantly, but their seeds vary too much to confirm that the methods do."""
    single_seed_test: bool
    """A row has one seed, so `p` omits its variance between seeds."""
    ablation: bool
    """The rows are the same model, and differ only in their test images."""
    tested: bool
    """Neither row is degenerate, unless an ablation made it so."""


def compare_rows(
    config: Config, first_name: str, second_name: str, task: str | None, on: ScoredSplit = "test"
) -> list[Comparison]:
    """Return a comparison for each metric of the rows `first_name` and `second_name` on the split `on` of `task`."""
    table, (first, second) = find_rows(config, config.select_name("task", task), [first_name, second_name], on)
    is_ablation = _is_ablation_pair(first, second)
    # A model that depends on the image may give every blank image one label. That is the effect being measured.
    is_testable = not any(row.is_degenerate and not (is_ablation and row.is_ablated) for row in (first, second))
    comparisons = []
    for metric in table.metrics:
        if metric != table.primary_metric and not (
            first.get_bootstrap_scores(metric) and second.get_bootstrap_scores(metric)
        ):
            continue
        difference = table.compute_difference(first, second, metric)
        comparisons.append(
            Comparison(
                task=table.latest.task,
                metric=metric,
                first=describe_row(table, first, metric),
                second=describe_row(table, second, metric),
                difference=difference.mean,
                interval=difference.compute_interval(),
                p=difference.p,
                p_posts_only=difference.p_posts_only,
                different=difference.p < ALPHA and is_testable,
                too_few_seeds=has_too_few_seeds(difference.p, difference.p_posts_only) and is_testable,
                single_seed_test=first.has_single_seed or second.has_single_seed,
                ablation=is_ablation,
                tested=is_testable,
            )
        )
    return comparisons


def describe_row(table: LeaderboardTable, row: LeaderboardRow, metric: str) -> ComparedRow:
    """Return the score on `metric` of `row`, which belongs to `table`, and the conditions of its runs."""
    score = row.compute_mean_std(metric)
    return ComparedRow(
        model=table.get_row_name(row),
        training=row.training,
        class_prior=row.class_prior,
        degenerate=row.is_degenerate,
        mean=score.mean,
        deviation=score.deviation,
        seeds=[record.seed for record in row.runs],
        trains_on_dev=row.trains_on_dev,
        caveats=list_caveats(row),
        train_task=row.latest.train_task,
        training_description=row.training_description,
        test_images=row.latest.test_images,
    )


def _is_ablation_pair(first: LeaderboardRow, second: LeaderboardRow) -> bool:
    """Return whether one of `first` and `second` differs from the other only in its ablated test images."""
    return any(
        ablated.is_ablated and ablated.latest.group == hash_ablation(original.latest.group, ablated.latest.test_images)
        for original, ablated in ((first, second), (second, first))
    )
