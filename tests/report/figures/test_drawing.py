import random
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import pytest
from figure_helpers import read_points
from matplotlib.text import Text

from bench.report.figures.data import ConfusionData, FigureOptions, Point, Reference, ScoreData, Series
from bench.report.figures.drawing import draw_figure
from bench.report.figures.files import FIGURE_SUFFIXES, render_figure

TEXT = "_$a$<b>&\\x"


def build_data(points, kind="tradeoff", categories=()):
    series = (Series(f"{TEXT}series", tuple(points)),)
    references = (Reference(f"{TEXT}line", 40),)
    return ScoreData(kind, f"{TEXT}title", f"{TEXT}x", "Accuracy", series, references, (f"{TEXT}note",), categories)


SCATTER = build_data([Point(f"{TEXT}label", 1, 50, (45, 55))])
CATEGORIES = build_data([Point("", 0, 50, None)], "categories", (f"{TEXT}label",))
CONFUSION = ConfusionData(f"{TEXT}title", (f"{TEXT}label", "b"), (f"{TEXT}label", "b"), ((3, 1), (0, 0)), ())


@pytest.mark.parametrize("spread", [0, 1])
def test_labels_overlap_nothing_and_markers_stay(spread):
    generator = random.Random(0)
    coordinates = [(10 + spread * generator.random() * 99, 50 + spread * generator.random()) for _ in range(12)]
    points = [Point(f"model-{index}", x, y, (y - 5, y + 5)) for index, (x, y) in enumerate(coordinates)]
    (axes,) = draw_figure(build_data(points), FigureOptions()).axes
    boxes = [label.get_window_extent() for label in axes.texts]
    assert read_points(axes) == sorted(coordinates)
    assert len(boxes) == len(points)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert not any(box.padded(2).count_contains(axes.transData.transform(coordinates)) for box in boxes)
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)
    leaders = [line.get_xydata() for line in axes.lines if not line.get_gid()]
    for (start, end), expected_start, box in zip(leaders, coordinates, boxes, strict=True):
        assert tuple(start) == pytest.approx(expected_start)
        assert box.padded(5.1).contains(*axes.transData.transform(end))


@pytest.mark.parametrize("data", [SCATTER, CATEGORIES, CONFUSION])
def test_text_is_literal_and_within_the_figure(data):
    figure = draw_figure(data, FigureOptions())
    texts = set(ElementTree.fromstring(render_figure(figure, data, ".svg")).itertext())
    expected_names = ["title", "label"] + ["series", "line", "note", "x"] * (data is not CONFUSION)
    assert {TEXT + name for name in expected_names} <= texts
    assert figure.get_figwidth() == pytest.approx(3.25)
    boxes = [
        text.get_window_extent() for text in figure.findobj(Text) if text.get_visible() and TEXT in text.get_text()
    ]
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


@pytest.mark.parametrize("suffix", FIGURE_SUFFIXES)
def test_file_depends_on_neither_the_date_nor_the_rcparams(suffix, monkeypatch):
    expected = render_figure(draw_figure(SCATTER, FigureOptions()), SCATTER, suffix)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight", "text.usetex": True}):
        user_parameters = matplotlib.rcParams.copy()
        assert render_figure(draw_figure(SCATTER, FigureOptions()), SCATTER, suffix) == expected
        assert dict.items(matplotlib.rcParams) == dict.items(user_parameters)


def test_pdf_saved_by_the_user_has_no_type_3_font(tmp_path):
    draw_figure(SCATTER, FigureOptions()).savefig(tmp_path / "figure.pdf")
    content = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
