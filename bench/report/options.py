"""What a report of the leaderboard shows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.errors import BenchError, describe_unknown_name
from bench.report.formats import FORMATS_BY_SUFFIX, ReportFormat

# A label is written to the LaTeX source verbatim, because `\ref` must match it.
_LABEL_PATTERN = re.compile(r"[A-Za-z0-9:._/+-]+")


@dataclass(frozen=True)
class ReportOptions:
    """The defaults select the whole leaderboard. Any field but `examples` selects a single table."""

    wide: bool = False
    """Show the wide table. Every other field but `sensitivity` and `examples` implies this."""
    sensitivity: str | None = None
    """Show the sensitivity table of this swept key, instead of the wide table."""
    models: Sequence[str] = ()
    """The rows, in order. The default is every measured, external and cited row."""
    metrics: Sequence[str] = ()
    """The default is each task's headline metrics, or its primary metric in a sensitivity table."""
    baseline: str | None = None
    """The row that the others are tested against."""
    display_names: Mapping[str, str] = field(default_factory=dict)
    """The text to print for a model, row or task, by its name."""
    caption: str | None = None
    label: str | None = None
    """The argument of LaTeX's `\\label`."""
    examples: bool = False
    """Add wrong samples, with their text and images, to the HTML page."""

    @property
    def is_single_table(self) -> bool:
        selections = (self.wide, self.sensitivity, self.models, self.metrics, self.baseline)
        return any((*selections, self.display_names, self.caption, self.label))

    def validate_for_format(self, report_format: ReportFormat) -> None:
        """Raise `BenchError` if `report_format` is unknown, or a field conflicts with it or with another field."""
        validate_names("format", [report_format], FORMATS_BY_SUFFIX.values())
        if self.examples and (report_format != "html" or self.is_single_table):
            raise BenchError("--examples requires --format html, and cannot be combined with a single table")
        if self.sensitivity and (self.wide or self.baseline):
            raise BenchError("--sensitivity cannot be combined with --wide or --baseline")
        if (self.display_names or self.caption) and report_format in ("json", "csv"):
            raise BenchError(f"--display-name and --caption do not apply to --format {report_format}")
        if self.label and report_format != "latex":
            raise BenchError("--label requires --format latex")
        if self.label and not _LABEL_PATTERN.fullmatch(self.label):
            raise BenchError(f"--label is {self.label!r}. It may contain only ASCII letters, digits and : . _ / + -")


def validate_names(category: str, names: Iterable[str], valid_names: Iterable[str]) -> None:
    """Raise `BenchError` if any of `names`, each of which names a `category`, is not in `valid_names`."""
    choices = dict.fromkeys(valid_names)
    for name in names:
        if name not in choices:
            raise BenchError(describe_unknown_name(category, name, choices))
