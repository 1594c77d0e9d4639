"""The leaderboard's figure of score against time, as an SVG for a file or an HTML page."""

import re

from bench.report.figures.data import FigureOptions, ScoreData, hash_figure_data
from bench.report.figures.files import HASH_PATTERN, render_figure
from bench.report.figures.tradeoff import build_tradeoff_data
from bench.report.table import LeaderboardTable
lazy from bench.report.figures.drawing import draw_figure

_OPTIONS = FigureOptions(width_inches=5)
# The figure's text is sized for print, so a screen shows it enlarged.
_PIXELS_PER_POINT = 2


def build_plot_data(table: LeaderboardTable) -> ScoreData:
    """Return the data of the plot of `table`, which must have a row with a time."""
    return build_tradeoff_data(table, "time")


def render_plot(table: LeaderboardTable) -> str:
    """Return the plot of `table` as an `svg` element, whose ids differ from those of any other table's plot."""
    data = build_plot_data(table)
    document = render_figure(draw_figure(data, _OPTIONS), data, ".svg").decode()
    id_prefix = f"plot-{hash_figure_data(data)[:8]}-"

    def rewrite_tag(match: re.Match[str]) -> str:
        tag = re.sub(r' id="|href="#|url\(#', rf"\g<0>{id_prefix}", match[0])
        return re.sub(r'"([\d.]+)pt"', lambda length: f'"{float(length[1]) * _PIXELS_PER_POINT:.0f}"', tag)

    # Only tags are rewritten, since the text between them is the user's.
    return re.sub(r"<[^>]+>", rewrite_tag, document[document.index("<svg") :])


def replace_plots_with_hashes(page: str) -> str:
    """Return `page` with each plot replaced by the hash of its data, which no Matplotlib version changes."""
    return re.sub(rf"<svg [^>]*>\s*<metadata>.*?{HASH_PATTERN}.*?</svg>", r"\1", page, flags=re.DOTALL)
