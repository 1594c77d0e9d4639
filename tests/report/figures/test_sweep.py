import pytest
from figure_helpers import draw_axes, load_data, read_points
from report_helpers import write_records

from bench.errors import BenchError
from bench.system.formatting import format_row_name


def write_row(model, score, variant, **overrides):
    name = format_row_name(model, variant)
    group = "".join(map(str, [model, score, *variant.values()]))
    write_records(name, [score], group=group, model_name=model, variant=variant, preset=model, **overrides)


def list_curves(data):
    return {series.name: [(point.x, point.score) for point in series.points] for series in data.series}


def test_each_model_and_other_value_has_a_curve():
    for shots in (16, 2):
        write_row("plain", 40 + shots, {"shots": shots})
        for size in (10, 9):
            write_row("sized", 50 + size + shots, {"shots": shots, "size": size})
    assert list(list_curves(load_data("sweep", key="shots")).items()) == [
        ("plain", [(2, 42), (16, 56)]),
        ("sized (size=9)", [(2, 61), (16, 75)]),
        ("sized (size=10)", [(2, 62), (16, 76)]),
    ]
    with pytest.raises(BenchError, match="Name one with --key: shots, size"):
        load_data("sweep")


def test_curve_is_split_only_by_inputs_that_differ_at_one_value():
    for shots in (1, 2):
        write_row("m", 50 + shots, {"shots": shots}, training=f"{shots} per class")
        write_row("m", 60 + shots, {"shots": shots}, training=f"{shots} per class", images="unused")
    assert list_curves(load_data("sweep")) == {"m, pictures": [(1, 51), (2, 52)], "m, unused": [(1, 61), (2, 62)]}


@pytest.mark.parametrize(("step", "curves", "references"), [(0, ["m"], ["majority"]), (1, ["m", "majority"], [])])
def test_swept_baseline_is_a_curve_only_if_its_score_changes(step, curves, references):
    for shots in (1, 2):
        write_row("m", 60, {"shots": shots})
        write_row("majority", 30 + step * shots, {"shots": shots})
    data = load_data("sweep")
    assert list(list_curves(data)) == curves
    assert [reference.name for reference in data.references] == references


def test_selected_row_without_the_key_is_a_reference():
    write_row("fixed", 70, {})
    write_row("m", 50, {"shots": 1})
    write_row("m", 60, {"shots": 2})
    assert load_data("sweep").references == ()
    assert [(line.name, line.score) for line in load_data("sweep", models=["m", "fixed"]).references] == [("fixed", 70)]


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0, 1, 4, 16], "symlog"), ([1e-5, 1e-4, 1e-3], "log"), ([0, 10, 20, 30, 40], "linear"), ([-1, 1, 99], "linear")],
)
def test_axis_scale_spaces_the_values(values, scale):
    for value in values:
        write_row("m", 50, {"key": value})
    axes = draw_axes("sweep")
    assert axes.get_xscale() == scale
    assert read_points(axes) == [(value, 50) for value in values]
    assert axes.get_xlim()[0] < values[0] < values[-1] < axes.get_xlim()[1]


@pytest.mark.parametrize(
    ("values", "categories"), [([True, False], ("false", "true")), (["all", 16, 4], ("4", "16", "all"))]
)
def test_key_with_a_non_numeric_value_is_categorical(values, categories):
    for value in values:
        write_row("m", 50, {"key": value})
    assert load_data("sweep").categories == categories


def test_different_test_sets_share_no_figure():
    for size in (1, 2):
        write_row("m", 50, {"size": size}, test_set=f"t{size}", task_variant=f"size={size}")
    with pytest.raises(BenchError, match="other test sets"):
        load_data("sweep")
