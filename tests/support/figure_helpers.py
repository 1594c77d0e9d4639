"""Helpers for the tests of figures: drawing the stored runs, and reading values back from Matplotlib's artists."""

from bench.commands.plot import PlotRequest, create_figure, load_figure_data
from bench.config.loader import load_config
from bench.report.figures.data import FigureOptions


def load_data(kind, task="mvsa-s", **fields):
    return load_figure_data(load_config(None, {"out": "runs"}), PlotRequest(kind, task, **fields))


def draw_axes(kind, task="mvsa-s", **fields):
    """Return the axes of the figure `kind` of the runs in runs/. `fields` are those of `PlotRequest`."""
    config = load_config(None, {"out": "runs"})
    return create_figure(config, PlotRequest(kind, task, **fields), FigureOptions()).axes[0]


def find_artists(axes, gid_part):
    return axes.findobj(lambda artist: gid_part in (artist.get_gid() or ""))


def read_points(axes, gid_part="markers-"):
    """Return the sorted (x, y) of the lines of `axes` whose gid contains `gid_part`."""
    return sorted((x, y) for line in find_artists(axes, gid_part) for x, y in line.get_xydata().tolist())


def read_bars(axes):
    """Return the sorted (x1, y1, x2, y2) of the error bars of `axes`."""
    return sorted(tuple(bar.ravel().tolist()) for bars in find_artists(axes, "bars-") for bar in bars.get_segments())
