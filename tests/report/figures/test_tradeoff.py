import pytest
from figure_helpers import draw_axes, load_data, read_points
from report_helpers import write_records

from bench.report.figures.tradeoff import MAX_LABEL_COUNT


def write_row(name, score, seconds, **overrides):
    write_records(name, [score], group=name, seconds_per_500=seconds, **overrides)


def list_fronts(data):
    return {series.name: [point.label for point in series.points if point.is_on_front] for series in data.series}


def test_front_has_only_undominated_rows():
    rows = {"fast": (50, 1), "same-time": (49, 1), "good": (70, 5), "twin": (70, 5), "same-score": (70, 6)}
    for name, (score, seconds) in rows.items():
        write_row(name, score, seconds)
    assert list_fronts(load_data("time")) == {"A": ["fast", "good", "twin"]}
    assert read_points(draw_axes("time"), "line-") == [(1, 50), (5, 70), (5, 70)]


def test_times_of_different_hardware_share_no_front():
    write_row("gpu", 80, 1, hardware="B", cost=1.0)
    write_row("cpu", 60, 9, cost=2.0)
    assert list_fronts(load_data("time")) == {"A": ["cpu"], "B": ["gpu"]}
    assert list_fronts(load_data("cost")) == {"": ["gpu"]}


def test_baseline_bounds_the_front_of_any_hardware():
    write_row("majority", 60, 0.001, hardware="B")
    write_row("worse", 55, 1)
    write_row("equal", 60, 2)
    write_row("better", 61, 3)
    data = load_data("time")
    assert list_fronts(data) == {"A": ["better"]}
    assert [(reference.name, reference.score) for reference in data.references] == [("majority", 60)]


def test_baseline_alone_is_a_point():
    write_row("majority", 60, 0.001)
    assert read_points(draw_axes("time")) == [(0.001, 60)]


def test_degenerate_and_control_rows_are_hollow_and_dominate_nothing():
    write_row("constant", 90, 1, label_counts={"yes": (200, 408), "no": (208, 0)})
    write_row("control", 80, 2, test_images="shuffled")
    write_row("model", 70, 3)
    data = load_data("time")
    assert list_fronts(data) == {"A": ["model"]}
    assert "degenerate" in data.points[0].label
    assert "shuffled" in data.points[1].label
    assert read_points(draw_axes("time"), "hollow-") == [(1, 90), (2, 80)]


def test_notes_state_unequal_conditions_and_omitted_rows():
    write_row("first", 70, 1)
    write_row("second", 60, 2)
    write_row("more-data", 80, 3, trains_on_dev=True, class_prior="estimated")
    write_row("untimed", 90, None)
    data = load_data("time")
    assert [point.label for point in data.points] == ["first", "second", "more-data*†"]
    assert {"*Training data: few1 + dev.", "†Estimated class prior.", "Rows without a time: 1."} <= set(data.notes)
    assert "Rows not selected: 3." in load_data("time", models=["first"]).notes


def test_crowded_figure_labels_the_front_first():
    for index in range(MAX_LABEL_COUNT + 2):
        write_row(f"m{index}", 40 if index == 0 else 90 - index, 1 + index)
    assert [point.score for point in load_data("time").points if not point.label] == [60, 59]


@pytest.mark.parametrize(
    ("counts", "scale"), [([0], "linear"), ([3, 8], "linear"), ([10**6, 10**9], "log"), ([0, 5, 5000], "symlog")]
)
def test_every_value_is_within_the_axis(counts, scale):
    for count in counts:
        write_row(f"m{count}", 50, 1, parameter_count=count)
    axes = draw_axes("parameters")
    assert read_points(axes) == [(count, 50) for count in counts]
    assert axes.get_xscale() == scale
    assert axes.get_xlim()[0] < counts[0] <= counts[-1] < axes.get_xlim()[1]
