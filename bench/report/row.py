"""A leaderboard row: the runs that differ only in seed, and their aggregate scores."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from bench import registry
from bench.contracts import ClassPrior, Family
from bench.report.variants import SortKey, get_variant_sort_key
from bench.scoring import bootstrap
from bench.scoring.outcomes import UNSEEN_PART
from bench.scoring.significance import RowScores
from bench.storage.records import Record, Timing

PAPER_SEED_COUNT = 5
# A row that gives one label more than this share of its predictions is degenerate.
DEGENERATE_SHARE = 0.95
# Records without `trains_on_dev` show it only by this text in the notes of msap-plus.
LEGACY_DEV_TRAINING_NOTE = "fitted on the train and dev rows"


@dataclass(frozen=True)
class MeanStd:
    """The field names are keys of the JSON output."""

    mean: float
    deviation: float | None
    """The sample standard deviation, or None for a single value."""

    @classmethod
    def from_values(cls, values: Sequence[float]) -> MeanStd:
        """Return the mean and the sample standard deviation of `values`."""
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


class DominantLabel(NamedTuple):
    label: str
    predicted_share: float
    gold_share: float


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    """Runs that differ only in seed."""

    runs: tuple[Record, ...]
    """The complete runs, sorted by seed."""
    latest: Record
    """The most recently requested record. It supplies the row's name and settings."""
    missing_seeds: tuple[int, ...]
    is_replaced: bool = False
    """A newer row has the same name."""
    is_outdated: bool = False
    """The training data has been edited since the runs."""
    timing: Timing | None = None
    """The newest result of `bench time`."""
    draws: tuple[bootstrap.Draws, ...] = ()
    """The bootstrap draws of each of `runs`. It is empty if any run has none."""
    display_names: Mapping[str, str] = field(default_factory=dict)
    """The text to print for a model, row or task, by its name."""

    @property
    def model_name(self) -> str:
        """The row's name without swept settings. For a record that lacks `model_name`, it is the whole name."""
        return self.latest.model_name or self.latest.model

    @property
    def variant(self) -> Mapping[str, Any]:
        return self.latest.variant

    @property
    def sort_key(self) -> SortKey:
        """The key that orders rows by name, and the rows of a sweep by value."""
        return self.model_name, get_variant_sort_key(self.variant, self.latest.name_indices)

    def get_value_order(self, key: str) -> SortKey:
        """Return the sort key of the row's value of the swept `key`."""
        return get_variant_sort_key({key: self.variant[key]}, self.latest.name_indices)

    @property
    def has_no_training_data(self) -> bool:
        return self.latest.labelled_sample_count == 0

    @property
    def split_name(self) -> str:
        """The name of the training split, without the prefix that names its task in a transfer run."""
        record = self.latest
        return record.training.removeprefix(f"{record.train_task} ") if record.train_task else record.training

    @property
    def training(self) -> str:
        """The name of the training split, or "none" if the row read no labels."""
        return "none" if self.has_no_training_data else self.split_name + " (earlier)" * self.is_outdated

    @property
    def train_task_name(self) -> str | None:
        """The display name of the task that supplied the training data, if that is another task."""
        task = self.latest.train_task
        return task and self.display_names.get(task, task)

    @property
    def trains_on_dev(self) -> bool | None:
        """Whether the model was fitted on dev too, or None if no record shows it."""
        stated = [run.trains_on_dev for run in self.runs if run.trains_on_dev is not None]
        if stated:
            return any(stated)
        return any(LEGACY_DEV_TRAINING_NOTE in note for note in self.latest.notes) or None

    @property
    def training_description(self) -> str:
        """All that distinguishes the row's training data, such as "few1 + dev (trained on twitter15)"."""
        if self.has_no_training_data:
            return self.training
        transfer_suffix = f" (trained on {self.train_task_name})" if self.train_task_name else ""
        return self.training + " + dev" * bool(self.trains_on_dev) + transfer_suffix

    @property
    def is_ablated(self) -> bool:
        """Whether the test images were shuffled or blank."""
        return self.latest.test_images != "original"

    @property
    def images_description(self) -> str:
        return self.latest.images + f", {self.latest.test_images} in test" * self.is_ablated

    @property
    def is_ranked(self) -> bool:
        """Whether the row competes for the best score."""
        return not (self.is_degenerate or self.is_ablated)

    @property
    def has_single_seed(self) -> bool:
        """Whether the variance between seeds is unknown. A baseline's is negligible."""
        return len(self.runs) == 1 and not (self.is_baseline or self.latest.deterministic)

    @property
    def family(self) -> Family | None:
        return self.latest.family or _get_preset_family(self.latest.preset)

    @property
    def is_baseline(self) -> bool:
        return self.latest.preset in registry.list_baselines()

    @property
    def class_prior(self) -> ClassPrior | None:
        return None if self.is_baseline else self.latest.class_prior

    @cached_property
    def dominant_label(self) -> DominantLabel | None:
        """The most predicted label, with shares that are means over the runs. Runs may favour different labels."""
        per_run = [dominant for run in self.runs if (dominant := _find_dominant_label(run))]
        if not per_run:
            return None
        labels, predicted_shares, gold_shares = zip(*per_run, strict=True)
        return DominantLabel(statistics.mode(labels), statistics.fmean(predicted_shares), statistics.fmean(gold_shares))

    @property
    def is_degenerate(self) -> bool:
        """Whether nearly all predictions have one label, and the test set does not justify that."""
        if self.is_baseline or not (dominant := self.dominant_label):
            return False
        misses_other_labels = 1 - dominant.predicted_share < (1 - dominant.gold_share) / 2
        return dominant.predicted_share > DEGENERATE_SHARE and misses_other_labels

    @property
    def status_suffix(self) -> str:
        """The text that follows the row's name in a table."""
        is_external = self.latest.source == "external"
        return format_status_suffix(external=is_external, replaced=self.is_replaced, degenerate=self.is_degenerate)

    @property
    def sample_count(self) -> int:
        """The number of scored samples. For cross-validation it is the sum over the folds."""
        return sum(run.samples for run in self.runs) if self.latest.folds else self.latest.samples

    @property
    def parts(self) -> list[str]:
        """The names of the parts of the test split that have a score in every run."""
        task_parts = [
            part for part in self.runs[0].parts if part != UNSEEN_PART and all(part in run.parts for run in self.runs)
        ]
        has_unseen_scores = all(UNSEEN_PART in run.parts or not run.seen for run in self.runs)
        return task_parts + [UNSEEN_PART] * (has_unseen_scores and any(run.seen for run in self.runs))

    @property
    def time_measurements(self) -> Sequence[Record | Timing]:
        """The result of `bench time`, or else the timed runs on the same hardware as the newest timed run."""
        if self.timing:
            return [self.timing]
        timed_runs = [run for run in self.runs if run.seconds_per_500 is not None]
        timed_runs.sort(key=lambda run: run.requested)
        return [run for run in timed_runs if run.hardware == timed_runs[-1].hardware]

    @property
    def seconds_per_500(self) -> float | None:
        """The median of `time_measurements`, or None if there are none."""
        measurements = self.time_measurements
        return statistics.median(entry.seconds_per_500 or 0 for entry in measurements) if measurements else None

    @property
    def cost_per_500(self) -> float | None:
        """The mean cost of 500 samples over the runs, in the currency of the prices, or None if it is unknown."""
        costs = [500 * run.cost / run.samples for run in self.runs if run.cost is not None]
        return statistics.fmean(costs) if costs else None

    @property
    def input_tokens_per_sample(self) -> float | None:
        return self._compute_tokens_per_sample("input_tokens")

    @property
    def output_tokens_per_sample(self) -> float | None:
        return self._compute_tokens_per_sample("output_tokens")

    @property
    def parameter_count(self) -> int | None:
        """The largest count of the runs, which a search can make unequal, or None if it is unknown."""
        return max((run.parameter_count for run in self.runs if run.parameter_count is not None), default=None)

    @property
    def no_time_reason(self) -> str | None:
        """Why the row has no time, or None if it has one."""
        if self.time_measurements:
            return None
        if reasons := dict.fromkeys(run.no_time_reason for run in self.runs if run.no_time_reason):
            return "; ".join(reasons)
        if self.latest.source == "external":
            return "the predictions were made elsewhere"
        return "the record is from a version that stored no reason"

    @property
    def hardware(self) -> str | None:
        """The hardware of `time_measurements`, or else that of the latest run."""
        return (self.time_measurements or [self.latest])[-1].hardware

    def get_scores(self, metric: str, part: str | None = None) -> list[float]:
        """Return each run's `metric` on `part`, or on the whole split if `part` is None.

        A run with no test sample in its training data has no `UNSEEN_PART`. Its score on the whole split is used.
        """
        return [run.parts.get(part or "", run.metrics)[metric] for run in self.runs]

    def get_bootstrap_scores(self, metric: str, part: str | None = None) -> RowScores | None:
        """Return the scores and bootstrap draws of `metric` on `part`, or None if any run lacks these draws."""
        if not self.draws:
            return None
        metric_draws = []
        trial_counts = []
        for run, run_draws in zip(self.runs, self.draws, strict=True):
            run_part = part if part and part in run.parts else bootstrap.WHOLE_SPLIT
            if not run_draws.has_metric(metric, run_part):
                return None
            metric_draws.append(run_draws.get_scores(metric, run_part))
            trial_counts.append(run_draws.get_trial_count(metric, run_part))
        post_counts = [run.posts or run.samples for run in self.runs]
        return RowScores(
            seeds=tuple(run.seed for run in self.runs),
            values=np.array(self.get_scores(metric, part)),
            draws=np.array(metric_draws, float),
            post_count=sum(post_counts) if self.latest.folds else post_counts[0],
            trial_count=sum(trial_counts) if self.latest.folds else statistics.fmean(trial_counts),
        )

    def compute_interval(self, metric: str, part: str | None = None) -> tuple[float, float] | None:
        """Return the 95% interval of `metric` on `part`, or None if the row has no draws for it."""
        return scores.compute_interval() if (scores := self.get_bootstrap_scores(metric, part)) else None

    def compute_mean_std(self, metric: str, part: str | None = None) -> MeanStd:
        """Return the mean and standard deviation over the runs of `metric` on `part`."""
        return MeanStd.from_values(self.get_scores(metric, part))

    def compute_middle_three(self, metric: str) -> MeanStd | None:
        """Return the papers' summary of `metric`, without the highest and the lowest of five seeds, or else None."""
        if len(self.runs) != PAPER_SEED_COUNT or self.latest.folds:
            return None
        return MeanStd.from_values(sorted(self.get_scores(metric))[1:-1])

    def sum_count(self, name: str) -> int:
        """Return the sum over the runs of the entry `name` of `Record.counts`."""
        return sum(run.counts.get(name, 0) for run in self.runs)

    def compute_percentage(self, count_name: str) -> float:
        """Return the count `count_name` as a percentage of the samples of all runs."""
        return 100 * self.sum_count(count_name) / sum(run.samples for run in self.runs)

    def _compute_tokens_per_sample(self, name: Literal["input_tokens", "output_tokens"]) -> float | None:
        """Return the mean of the count `name` in the runs that count tokens, or else in `timing`, or else None."""
        # `Record.counts` omits zeros, so a run with only input tokens has generated none.
        if counted_runs := [run for run in self.runs if run.counts.get("input_tokens") or run.counts.get(name)]:
            return sum(run.counts.get(name, 0) for run in counted_runs) / sum(run.samples for run in counted_runs)
        token_count: float | None = getattr(self.timing, name, None)
        return None if token_count is None else token_count / 500


def format_status_suffix(*, external: bool = False, replaced: bool = False, degenerate: bool = False) -> str:
    """Return each of `external`, `replaced` and `degenerate` that is true, in parentheses after a space."""
    statuses = {"external": external, "replaced": replaced, "degenerate": degenerate}
    return "".join(f" ({status})" for status, applies in statuses.items() if applies)


def _find_dominant_label(run: Record) -> DominantLabel | None:
    """Return the label that `run` predicts most often, or None if it predicts none."""
    gold_total = sum(gold for gold, _ in run.label_counts.values())
    predicted_total = sum(predicted for _, predicted in run.label_counts.values())
    if not (gold_total and predicted_total):
        return None
    label, (gold, predicted) = max(run.label_counts.items(), key=lambda item: item[1][1])
    return DominantLabel(label, predicted / predicted_total, gold / gold_total)


def _get_preset_family(preset_name: str) -> Family | None:
    """Return the family of a registered preset, for records that do not state one."""
    preset = registry.get_presets("models").get(preset_name)
    return preset.family if preset else None
