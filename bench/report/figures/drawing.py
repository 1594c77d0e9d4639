"""Draws a figure's data with Matplotlib, without pyplot."""

import matplotlib

from bench.errors import BenchError
from bench.report.figures import canvas
from bench.report.figures.canvas import PaperFigure
from bench.report.figures.confusion_drawing import draw_confusion
from bench.report.figures.data import ConfusionData, FigureData, FigureOptions
from bench.report.figures.score_drawing import draw_scores

COLUMN_WIDTH_INCHES = 3.25
MIN_WIDTH_INCHES = 2
MAX_WIDTH_INCHES = 20


def draw_figure(data: FigureData, options: FigureOptions) -> PaperFigure:
    """Return the figure of `data`. An invalid width or font in `options` raises `BenchError`."""
    width_inches = COLUMN_WIDTH_INCHES if options.width_inches is None else options.width_inches
    if not MIN_WIDTH_INCHES <= width_inches <= MAX_WIDTH_INCHES:
        raise BenchError(f"width must be from {MIN_WIDTH_INCHES} to {MAX_WIDTH_INCHES} inches, not {width_inches:g}")
    width = width_inches * canvas.POINTS_PER_INCH
    title = data.title if options.title is None else options.title
    with canvas.use_paper_style(), matplotlib.rc_context({"font.family": canvas.list_font_families(options.font)}):
        if isinstance(data, ConfusionData):
            return draw_confusion(data, width, title)
        return draw_scores(data, width, title)
