"""The data that a figure shows. It is built, hashed and compared without Matplotlib."""

from dataclasses import asdict, dataclass
from typing import Literal

from bench.system.hashing import hash_values

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Point:
    """One leaderboard row."""

    label: str
    """The text beside the marker. It is empty if the point has none."""
    x: float
    """The time, cost, parameter count or swept value, or an index into `ScoreData.categories`."""
    score: float
    interval: Interval | None
    is_hollow: bool = False
    is_on_front: bool = False


@dataclass(frozen=True)
class Series:
    """The points of one hardware or one curve, sorted by `x`."""

    name: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Reference:
    """A row that is drawn as a line at its score."""

    name: str
    score: float


@dataclass(frozen=True)
class ScoreData:
    """Scores against a resource ("tradeoff"), a numeric swept key ("curves") or any other key ("categories")."""

    kind: Literal["tradeoff", "curves", "categories"]
    title: str
    x_title: str
    score_title: str
    series: tuple[Series, ...]
    references: tuple[Reference, ...]
    notes: tuple[str, ...]
    categories: tuple[str, ...] = ()

    @property
    def points(self) -> list[Point]:
        return [point for series in self.series for point in series.points]


@dataclass(frozen=True)
class ConfusionData:
    """A confusion matrix. `counts` has a row for each gold label and a column for each predicted label."""

    title: str
    gold_labels: tuple[str, ...]
    predicted_labels: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    notes: tuple[str, ...]


type FigureData = ScoreData | ConfusionData


@dataclass(frozen=True)
class FigureOptions:
    """The appearance of a figure. It is not part of the data hash."""

    width_inches: float | None = None
    """The default is the width of one column of a two-column paper."""
    title: str | None = None
    """It replaces the data's title. An empty string omits the title."""
    font: str | None = None
    """An installed font family. The default is DejaVu Sans, which Matplotlib includes."""


def hash_figure_data(data: FigureData) -> str:
    """Return the hash of every value and text in `data`."""
    return hash_values(asdict(data))
