"""The style, text handling and page layout that all figures share. Lengths are in points."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from bench.errors import BenchError, describe_unknown_name

POINTS_PER_INCH = 72
FONT_SIZE = 7.0
SMALL_FONT_SIZE = 6.5
MARGIN = 3.0
_TITLE_FONT_SIZE = 8.0
_LEGEND_HANDLE_WIDTH = 32.0
_DEFAULT_FONT = "DejaVu Sans"
_STYLE: Mapping[str, Any] = {
    "font.size": FONT_SIZE,
    "font.sans-serif": [_DEFAULT_FONT, "Arial"],
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # text then has the same size in every format and resolution
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "grid.linewidth": 0.5,
    **{f"{axis}.major.{name}": value for axis in ("xtick", "ytick") for name, value in (("size", 2.5), ("width", 0.6))},
    "xtick.minor.size": 1.5,
    "xtick.minor.width": 0.4,
    "legend.fontsize": SMALL_FONT_SIZE,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.3,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # TrueType, since publishers reject Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "msa-bench",  # the default gives random ids
    "savefig.dpi": 300,
}


@contextmanager
def use_paper_style() -> Iterator[None]:
    """Replace the user's rcParams within the block. `find_missing_characters` reports what the fonts lack."""
    with matplotlib.style.context(["default", dict(_STYLE)]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class PaperFigure(Figure):
    """A figure that is saved in the paper style, and that a notebook displays without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_paper_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=160)
        return buffer.getvalue()


def list_font_families(font: str | None) -> list[str]:
    """Return `font` and then the default family. If `font` is not installed, raise `BenchError`."""
    installed_fonts = sorted(font_manager.get_font_names())
    if font is not None and font not in installed_fonts:
        raise BenchError(describe_unknown_name("font", font, installed_fonts))
    return [font, "sans-serif"] if font else ["sans-serif"]


def find_missing_characters(figure: Figure, font: str | None) -> str:
    """Return the characters in `figure` for which neither `font` nor the default font has a glyph."""
    characters = {character for text in figure.findobj(Text) for character in text.get_text()} - {"\n"}
    for family in filter(None, (font, _DEFAULT_FONT)):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        characters -= set(map(chr, font_manager.get_font(path).get_charmap()))
    return "".join(sorted(characters))


def create_axes(width: float) -> Axes:
    """Return the axes of a new figure of `width`. One display unit of the figure is one point."""
    figure = PaperFigure(figsize=(width / POINTS_PER_INCH,) * 2, dpi=POINTS_PER_INCH)
    FigureCanvasAgg(figure)
    return figure.add_axes((0.15, 0.15, 0.83, 0.7))


def get_figure(axes: Axes) -> PaperFigure:
    assert isinstance(axes.figure, PaperFigure)
    return axes.figure


def measure_width(text: str, font_size: float = FONT_SIZE, weight: str = "normal") -> float:
    """Return the width of the longest line of `text`."""
    font = font_manager.FontProperties(size=font_size, weight=weight)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))


def wrap_text(text: str, max_width: float, font_size: float = FONT_SIZE, weight: str = "normal") -> str:
    """Return `text` in lines of at most `max_width`. Characters that XML cannot represent become spaces."""
    wrapped = text = re.sub("[\0-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
    line_length = len(text)
    while line_length > 1 and (width := measure_width(wrapped, font_size, weight)) > max_width:
        line_length = max(int(line_length * max_width / width), 1)
        wrapped = textwrap.fill(text, line_length, break_on_hyphens=False)
    return wrapped


def arrange_figure(
    axes: Axes, axes_height: float, title: str, legend_entries: Sequence[tuple[str, Artist]], notes: Sequence[str]
) -> None:
    """Stack `title`, `axes`, the legend and `notes`. The figure keeps its width, and gets the height that they need."""
    figure = get_figure(axes)
    width = figure.bbox.width
    text_width = width - 2 * MARGIN
    inches = figure.dpi_scale_trans
    y = MARGIN
    if notes:
        text = wrap_text(" ".join(notes), text_width, SMALL_FONT_SIZE)
        position = MARGIN / POINTS_PER_INCH, y / POINTS_PER_INCH
        note = figure.text(*position, text, size=SMALL_FONT_SIZE, color="#444444", va="bottom", transform=inches)
        y += note.get_window_extent().height + 4
    if legend_entries:
        names = [wrap_text(name, text_width - _LEGEND_HANDLE_WIDTH, SMALL_FONT_SIZE) for name, _ in legend_entries]
        column_width = max(measure_width(name, SMALL_FONT_SIZE) for name in names) + _LEGEND_HANDLE_WIDTH
        legend = figure.legend(
            [handle for _, handle in legend_entries],
            names,
            loc="lower left",
            bbox_to_anchor=(MARGIN / POINTS_PER_INCH, y / POINTS_PER_INCH),
            bbox_transform=inches,
            ncols=max(int(text_width // column_width), 1),
        )
        y += legend.get_window_extent().height + 4
    title_height = 0.0
    if title:
        text = wrap_text(title, text_width, _TITLE_FONT_SIZE, "bold")
        heading = figure.text(0.5, 1, text, size=_TITLE_FONT_SIZE, weight="bold", ha="center", va="top")
        title_height = heading.get_window_extent().height + 3

    for _ in range(2):  # the tick labels depend on the size of the axes
        inner, outer = axes.get_window_extent(), axes.get_tightbbox(bbox_extra_artists=[], for_layout_only=True)
        assert outer is not None
        left = MARGIN + inner.x0 - outer.x0
        right = width - MARGIN - (outer.x1 - inner.x1)
        bottom = y + inner.y0 - outer.y0
        height = bottom + axes_height + (outer.y1 - inner.y1) + title_height + MARGIN
        figure.set_size_inches(width / POINTS_PER_INCH, height / POINTS_PER_INCH)
        axes.set_position((left / width, bottom / height, (right - left) / width, axes_height / height))
    if title:
        heading.set_y(1 - MARGIN / height)
