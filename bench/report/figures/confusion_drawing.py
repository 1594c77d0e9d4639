"""Draws `ConfusionData`. Lengths are in points."""

import numpy as np

from bench.report.figures import canvas
from bench.report.figures.canvas import FONT_SIZE, PaperFigure
from bench.report.figures.data import ConfusionData

_MAX_LABEL_WIDTH = 80.0
_AXIS_TITLE_WIDTH = 28.0
_MAX_CELL_HEIGHT = 40.0
_MIN_PERCENTAGE_CELL_WIDTH = 26.0
# From this share, white text has more contrast than black on the colour map.
_DARK_SHARE = 0.68


def draw_confusion(data: ConfusionData, width: float, title: str) -> PaperFigure:
    """Return the figure of `data` with `title`. It is wider than `width` only if its counts would not fit."""
    counts = np.array(data.counts)  # (gold label count, predicted label count)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    row_count, column_count = counts.shape
    gold_labels, predicted_labels = (
        [canvas.wrap_text(label, _MAX_LABEL_WIDTH) for label in labels]
        for labels in (data.gold_labels, data.predicted_labels)
    )
    margin_width = max(map(canvas.measure_width, gold_labels)) + _AXIS_TITLE_WIDTH
    label_height = 1.25 * FONT_SIZE * max(label.count("\n") + 1 for label in predicted_labels) + 3
    min_cell_width = max(canvas.measure_width(f"{counts.max():,}") + 4, label_height)
    cell_width = max((width - margin_width) / column_count, min_cell_width)

    axes = canvas.create_axes(margin_width + cell_width * column_count)
    axes.pcolormesh(
        np.arange(column_count), np.arange(row_count), shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white", lw=0.5
    )
    has_percentages = cell_width >= _MIN_PERCENTAGE_CELL_WIDTH
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        text = f"{count:,}\n{share:.0%}" if has_percentages and counts[row].any() else f"{count:,}"
        axes.text(column, row, text, color="white" if share >= _DARK_SHARE else "black", ha="center", va="center")
    is_rotated = max(map(canvas.measure_width, predicted_labels)) > cell_width - 3
    axes.set_xticks(range(column_count), predicted_labels, rotation=90 * is_rotated)
    axes.set_yticks(range(row_count), gold_labels)
    axes.set(xlabel="Predicted", ylabel="Gold", ylim=(row_count - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    cell_height = max(min(cell_width, _MAX_CELL_HEIGHT), label_height)
    canvas.arrange_figure(axes, cell_height * row_count, title, (), data.notes)
    return canvas.get_figure(axes)
