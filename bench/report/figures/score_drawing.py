"""Draws `ScoreData`. Markers are at their true values, and only labels move. Lengths are in points."""

from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bench.report.figures import canvas, x_axis
from bench.report.figures.canvas import SMALL_FONT_SIZE, PaperFigure
from bench.report.figures.data import ScoreData
from bench.report.figures.label_layout import Scene, build_leaders, place_labels

# Okabe and Ito's colours, without the yellow. Marker shapes and dashes distinguish the series in greyscale.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))
_REFERENCE_DASHES = ((6, 3), (1, 2), (6, 2, 1, 2), (3, 3), (6, 2, 1, 2, 1, 2))
_MARKER_SIZE = 4.2
_LABEL_PADDING = 1.0
_LABEL_GAP = 4.0  # the extra width that keeps two labels on one line from reading as one


class _SeriesStyle(NamedTuple):
    colour: str
    marker: str
    line_style: Any

    @classmethod
    def from_index(cls, index: int) -> _SeriesStyle:
        dashes = _DASHES[index % len(_DASHES)]
        return cls(_COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)], (0, dashes) if dashes else "-")


def draw_scores(data: ScoreData, width: float, title: str) -> PaperFigure:
    """Return the figure of `data`, with `width` and `title`. It is as tall as its labels or categories need."""
    category_labels = [canvas.wrap_text(category, 0.35 * width) for category in data.categories]
    if category_labels:
        line_count = max(label.count("\n") + 1 for label in category_labels)
        axes_height = max(60, len(category_labels) * (8 + max(9 * line_count, 6 * len(data.series))))
    else:
        axes_height = max(int(min(0.6 * width, 200)), 11 * sum(bool(point.label) for point in data.points))
    while True:
        axes = canvas.create_axes(width)
        legend_entries = [*_draw_series(axes, data), *_draw_references(axes, data)]
        _set_up_axes(axes, data, width, category_labels)
        canvas.arrange_figure(axes, axes_height, title, legend_entries, data.notes)
        if _try_draw_labels(axes, data):
            return canvas.get_figure(axes)
        axes_height = int(1.25 * axes_height)


def _draw_series(axes: Axes, data: ScoreData) -> list[tuple[str, Artist]]:
    """Draw the markers, error bars and lines of `data`, and return the legend entries of its series."""
    legend_entries: list[tuple[str, Artist]] = []
    is_transposed = data.kind == "categories"
    for index, series in enumerate(data.series):
        colour, marker, line_style = _SeriesStyle.from_index(index)
        # The series of one category are side by side. That axis has no scale, so no value moves.
        offset = 0.7 * ((index + 0.5) / len(data.series) - 0.5) if is_transposed else 0
        marker_style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": _MARKER_SIZE, "mew": 0.7}
        for is_hollow in (False, True):
            if points := [point for point in series.points if point.is_hollow == is_hollow]:
                coordinates = [point.x + offset for point in points], [point.score for point in points]
                axes.plot(
                    *(coordinates[::-1] if is_transposed else coordinates),
                    linestyle="none",
                    markerfacecolor="white" if is_hollow else colour,
                    zorder=5,
                    clip_on=False,
                    gid=f"{'hollow-' * is_hollow}markers-{index}",
                    **marker_style,
                )
        if bars := [(point.x + offset, *point.interval) for point in series.points if point.interval]:
            positions, lows, highs = zip(*bars, strict=True)
            draw_bars = axes.hlines if is_transposed else axes.vlines
            alpha = 0.45 if data.kind == "tradeoff" else 0.8
            draw_bars(positions, lows, highs, color=colour, linewidth=0.7, alpha=alpha, gid=f"bars-{index}")
            if data.kind == "curves":  # the bars of different curves overlap, so only caps show where each ends
                axes.plot(positions * 2, lows + highs, "_", color=colour, markersize=3.5, mew=0.7, alpha=alpha)
        joined = [point for point in series.points if point.is_on_front or data.kind == "curves"]
        if len(joined) > 1:
            axes.plot(
                [point.x for point in joined],
                [point.score for point in joined],
                color=colour,
                linestyle=line_style,
                linewidth=1.1,
                drawstyle="steps-post" if data.kind == "tradeoff" else "default",
                gid=f"line-{index}",
            )
        if series.name:
            handle = Line2D([], [], linestyle=line_style if len(joined) > 1 else "none", linewidth=1.1, **marker_style)
            legend_entries.append((series.name, handle))
    return legend_entries


def _draw_references(axes: Axes, data: ScoreData) -> list[tuple[str, Artist]]:
    draw_line = axes.axvline if data.kind == "categories" else axes.axhline
    return [
        (reference.name, draw_line(reference.score, color="#666666", lw=0.7, dashes=dashes, gid=f"reference-{index}"))
        for index, (reference, dashes) in enumerate(zip(data.references, cycle(_REFERENCE_DASHES), strict=False))
    ]


def _set_up_axes(axes: Axes, data: ScoreData, width: float, category_labels: Sequence[str]) -> None:
    scores = [score for point in data.points for score in (point.score, *(point.interval or ()))]
    scores += [reference.score for reference in data.references]
    padding = max(0.06 * (max(scores) - min(scores)), 0.5)
    score_limits = max(min(scores) - padding, -padding / 2), min(max(scores) + padding, 100 + padding / 2)
    score_axis = axes.xaxis if data.kind == "categories" else axes.yaxis
    score_axis.set_label_text(data.score_title)
    score_axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    score_axis.grid(visible=True)
    if data.kind == "categories":
        axes.set_xlim(score_limits)
        axes.set_ylim(len(data.categories) - 0.5, -0.5)
        axes.set_yticks(range(len(data.categories)), category_labels)
        axes.set_ylabel(canvas.wrap_text(data.x_title, 0.4 * width))
        return
    axes.set_ylim(score_limits)
    scale_axis = x_axis.scale_resource_axis if data.kind == "tradeoff" else x_axis.scale_sweep_axis
    scale_axis(axes, [point.x for point in data.points])
    scale_note = " (log scale)" * (axes.get_xscale() != "linear")
    axes.set_xlabel(canvas.wrap_text(data.x_title + scale_note, 0.75 * width))


def _try_draw_labels(axes: Axes, data: ScoreData) -> bool:
    """Draw the label of each point with a leader line, and return whether the axes have room for all of them."""
    points = [point for point in data.points if point.label]
    if not points:
        return True
    area = axes.get_window_extent()

    def to_scene(coordinates: Sequence[tuple[float, float]]) -> Any:
        return axes.transData.transform(np.reshape(coordinates, (-1, 2))) - area.p0

    labels = []
    sizes = []
    for point in points:
        weight = "bold" if point.is_on_front else "normal"
        label = axes.annotate(
            canvas.wrap_text(point.label, 0.5 * area.width, SMALL_FONT_SIZE, weight),
            (point.x, point.score),
            (0, 0),
            textcoords="offset points",
            size=SMALL_FONT_SIZE,
            weight=weight,
            va="center",
            zorder=4,
            bbox={"boxstyle": "square,pad=0.05", "facecolor": "white", "edgecolor": "none", "alpha": 0.75},
        )
        labels.append(label)
        extent = label.get_window_extent().padded(_LABEL_PADDING)
        sizes.append((extent.width + _LABEL_GAP, extent.height))
    markers = to_scene([(point.x, point.score) for point in data.points])
    lines = to_scene(_list_line_ends(data, axes.get_xlim())).reshape(-1, 4)
    anchors = to_scene([(point.x, point.score) for point in points])
    boxes = place_labels(Scene(area.width, area.height, markers, lines), anchors, np.array(sizes))
    if boxes is None:
        return False
    for label, (left, bottom, right, top), leader in zip(labels, boxes, build_leaders(anchors, boxes), strict=True):
        x, y = leader[:2]
        # Text is aligned to its leader, so they stay joined if an SVG viewer substitutes a narrower font.
        is_right_of_marker = left + right > 2 * x
        label.set_horizontalalignment("left" if is_right_of_marker else "right")
        text_x = left + _LABEL_PADDING if is_right_of_marker else right - _LABEL_PADDING
        label.xyann = text_x - x, (bottom + top) / 2 - y
        ends = axes.transData.inverted().transform(leader.reshape(2, 2) + area.p0)
        axes.add_artist(Line2D(*ends.T, color="#555555", linewidth=0.35, zorder=3))
    return True


def _list_line_ends(data: ScoreData, x_limits: tuple[float, float]) -> list[tuple[float, float]]:
    """Return both ends of each error bar, reference line and segment of a front, in data coordinates."""
    ends = [(point.x, bound) for point in data.points for bound in point.interval or ()]
    ends += [(x, reference.score) for reference in data.references for x in x_limits]
    for series in data.series:
        for first, second in pairwise(point for point in series.points if point.is_on_front):
            corner = second.x, first.score
            # Each segment occurs twice, which doubles the cost of covering it.
            ends += 2 * [(first.x, first.score), corner, corner, (second.x, second.score)]
    return ends
