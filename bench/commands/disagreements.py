"""`bench compare --disagreements`: the samples that one row gets right and the other gets wrong."""

import statistics
import zlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

from bench.commands.compare import ComparedRow, describe_row
from bench.commands.leaderboard import find_rows
from bench.config.schema import Config
from bench.contracts import Example, Kind, ScoredSplit
from bench.errors import BenchError
from bench.report.row import LeaderboardRow
from bench.scoring.outcomes import Outcome
from bench.storage.records import Record
from bench.storage.run_directory import read_record_outcomes
lazy from bench.planning.datasets import load_scored_examples

Side = Literal["first", "second"]
SIDES: tuple[Side, ...] = get_args(Side)


class MajorityAnswer(NamedTuple):
    """The result of one row on one sample. The field names are keys of the JSON output."""

    predicted: Any
    """The most frequent prediction among the runs of the majority."""
    correct_runs: int
    runs: int


@dataclass(frozen=True)
class Disagreement:
    id: str
    correct: Side
    """The row that is right in more than half of its runs. The other is wrong in more than half of its runs."""
    gold: Any
    first: MajorityAnswer
    second: MajorityAnswer
    seed: int
    """The lowest seed or fold of the first row that scored this sample."""
    example: Example | None = None

    @property
    def margin(self) -> float:
        """The absolute difference between the rows' shares of correct runs."""
        return abs(self.first.correct_runs / self.first.runs - self.second.correct_runs / self.second.runs)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values, with the sample's text and aspect if `example` is set."""
        answers = {"first": self.first._asdict(), "second": self.second._asdict()}
        content = {"text": self.example.text, "aspect": self.example.aspect} if self.example else {}
        return {"id": self.id, "seed": self.seed, "correct": self.correct, "gold": self.gold} | answers | content


@dataclass(frozen=True)
class Disagreements:
    task: str
    kind: Kind
    first: ComparedRow
    second: ComparedRow
    counts: dict[str, int]
    """The number of samples with each result: "first", "second", "both", "neither" and "undecided"."""
    samples: list[Disagreement]
    """Those of the first row and then those of the second, each sorted by decreasing `margin`, then in test order."""

    def to_json(self) -> dict[str, Any]:
        """Return the object of the JSON report."""
        rows = {"first": vars(self.first), "second": vars(self.second)}
        return {"task": self.task, **rows, "counts": self.counts, "samples": [s.to_json() for s in self.samples]}


class _RunOutcomes(NamedTuple):
    record: Record
    outcomes: list[Outcome]


def find_disagreements(
    config: Config,
    first_name: str,
    second_name: str,
    task: str | None,
    on: ScoredSplit = "test",
    *,
    max_samples: int | None = None,
    examples: bool = False,
) -> Disagreements:
    """Return the disagreements of the rows `first_name` and `second_name` on the split `on` of `task`.

    At most `max_samples` are listed for each row. The task's data is read only with `examples`.
    """
    if max_samples is not None and max_samples < 0:
        raise BenchError(f"`max_samples` is {max_samples}, and must be 0 or more")
    table, (first, second) = find_rows(config, config.select_name("task", task), [first_name, second_name], on)
    first_runs, second_runs = _group_runs_by_samples(first), _group_runs_by_samples(second)
    if not (shared_keys := [key for key in first_runs if key in second_runs]):
        raise BenchError(f"{first_name} and {second_name} have no runs on the same samples. Run both with one seed.")
    counts = dict.fromkeys([*SIDES, "both", "neither", "undecided"], 0)
    all_samples = [sample for key in shared_keys for sample in _compare_runs(first_runs[key], second_runs[key], counts)]
    samples = [
        sample
        for side in SIDES
        for sample in _select_samples([sample for sample in all_samples if sample.correct == side], max_samples)
    ]
    if examples:
        records = {run.seed: run for run in first.runs}
        load_examples = cache(lambda seed: load_scored_examples(config, records[seed]))
        samples = [replace(sample, example=load_examples(sample.seed)[sample.id]) for sample in samples]
    first_row, second_row = (describe_row(table, row, table.primary_metric) for row in (first, second))
    return Disagreements(table.latest.task, table.latest.kind, first_row, second_row, counts, samples)


def list_disagreement_columns(*, examples: bool) -> list[str]:
    """Return the keys of `Disagreement.to_json` as flat columns. `examples` adds those of the sample's text."""
    answer_columns = [f"{side}_{name}" for side in SIDES for name in MajorityAnswer._fields]
    return ["id", "seed", "correct", "gold", *answer_columns, *["text", "aspect"] * examples]


def _group_runs_by_samples(row: LeaderboardRow) -> dict[Hashable, list[_RunOutcomes]]:
    """Return the runs of `row` by the ids and gold answers that they scored, which folds and seeds can change."""
    groups: dict[Hashable, list[_RunOutcomes]] = {}
    for record in row.runs:
        outcomes = read_record_outcomes(record)
        key = tuple(outcome.id for outcome in outcomes), tuple(outcome.gold for outcome in outcomes)
        groups.setdefault(key, []).append(_RunOutcomes(record, outcomes))
    return groups


def _compare_runs(
    first_runs: Sequence[_RunOutcomes], second_runs: Sequence[_RunOutcomes], counts: dict[str, int]
) -> Iterator[Disagreement]:
    """Yield the disagreements of runs that scored the same samples, and add each sample's result to `counts`."""
    first_samples, second_samples = (
        zip(*(run.outcomes for run in runs), strict=True) for runs in (first_runs, second_runs)
    )
    for first, second in zip(first_samples, second_samples, strict=True):
        is_first_correct, is_second_correct = _compute_majority(first), _compute_majority(second)
        if is_first_correct is None or is_second_correct is None:
            counts["undecided"] += 1
        elif is_first_correct == is_second_correct:
            counts["both" if is_first_correct else "neither"] += 1
        else:
            side: Side = "first" if is_first_correct else "second"
            counts[side] += 1
            answers = _build_answer(first, is_first_correct), _build_answer(second, is_second_correct)
            yield Disagreement(first[0].id, side, first[0].gold, *answers, seed=first_runs[0].record.seed)


def _compute_majority(outcomes: Sequence[Outcome]) -> bool | None:
    """Return whether more than half of `outcomes` are correct, or None if exactly half are."""
    excess = 2 * sum(outcome.is_correct for outcome in outcomes) - len(outcomes)
    return excess > 0 if excess else None


def _build_answer(outcomes: Sequence[Outcome], is_correct: bool) -> MajorityAnswer:
    predictions = [outcome.predicted for outcome in outcomes if outcome.is_correct == is_correct]
    correct_count = len(predictions) if is_correct else len(outcomes) - len(predictions)
    return MajorityAnswer(statistics.mode(predictions), correct_count, len(outcomes))


def _select_samples(samples: Sequence[Disagreement], max_count: int | None) -> list[Disagreement]:
    """Return the `max_count` of `samples` with the largest margins, sorted by margin and then in their order.

    A hash of the id selects among equal margins, because test files are often sorted by label.
    """

    def get_priority(index: int) -> tuple[float, int]:
        return -samples[index].margin, zlib.crc32(samples[index].id.encode(errors="replace"))

    indices = sorted(sorted(range(len(samples)), key=get_priority)[:max_count])
    return sorted((samples[index] for index in indices), key=lambda sample: -sample.margin)
