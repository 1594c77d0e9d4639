"""`bench plot`, and the leaderboard's plot."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from figure_helpers import draw_axes, find_artists, load_data, read_bars, read_points
from helpers import read_records, write_config, write_samples
from report_helpers import RULE_ADAPTER_SOURCE, read_measured_rows, write_records

PRICES = {2: 0.0, 5: 0.001, 20: 0.05}
"""The price of a sample, by the error period of the row."""
FILE_OPTIONS = ["--file", "f.svg", "--file", "f.pdf", "--file", "new/f.PNG"]


@pytest.fixture
def rows(run_cli, tmp_path_factory):
    """The JSON leaderboard's rows of a numeric sweep, a categorical sweep and priced models, by name."""
    template_directory = tmp_path_factory.getbasetemp() / "plot-project"
    if not template_directory.exists():
        Path("rules.py").write_text(RULE_ADAPTER_SOURCE)
        rule = {"use": "rules.py:Rule"}
        models = {f"paid{period}": rule | {"error_period": period, "price": price} for period, price in PRICES.items()}
        models["curve"] = rule | {"sweep": {"error_period": [3, 30, 9]}}
        models["fixed"] = rule | {"sweep": {"constant": ["yes", "no"]}}
        write_config(models, {"posts": write_samples("posts.csv", 300)})
        run_cli("run")
        run_cli("time", "--model", "paid2")
        shutil.copytree(".", template_directory)
    shutil.copytree(template_directory, ".", dirs_exist_ok=True)
    return {row["model"]: row for row in read_measured_rows(run_cli)}


def assert_plotted(axes, rows, x_values, metric="accuracy"):
    """Assert that `axes` shows the score and interval of each row in `x_values` at its value, and the baseline."""
    assert read_points(axes) == sorted((x, rows[name]["metrics"][metric]) for name, x in x_values.items())
    intervals = [(x, *rows[name]["intervals"][metric]) for name, x in x_values.items()]
    assert read_bars(axes) == sorted((x, low, x, high) for x, low, high in intervals)
    (baseline,) = find_artists(axes, "reference-")
    assert set(baseline.get_ydata()) == {rows["majority"]["metrics"][metric]}


def list_imported_packages(*arguments):
    process = subprocess.run([sys.executable, "-X", "importtime", "-m", "bench", *arguments], capture_output=True)
    assert process.returncode == 0, process.stderr[-999:]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.decode().splitlines()}


def test_time_coordinates_equal_the_leaderboard(rows):
    times = {name: row["seconds_per_500"] for name, row in rows.items() if name != "majority"}
    assert_plotted(draw_axes("time", "posts", metric="macro_f1"), rows, times, "macro_f1")


def test_cost_coordinates_equal_the_leaderboard(rows):
    records = [record for record in read_records() if record["model"].startswith("paid") and "identity" in record]
    costs = {record["model"]: 500 * record["cost"] / record["samples"] for record in records}
    assert costs == pytest.approx({f"paid{period}": 500 * price for period, price in PRICES.items()})
    assert_plotted(draw_axes("cost", "posts"), rows, costs)


def test_curve_coordinates_equal_the_leaderboard(rows):
    periods = {f"curve (error_period={period})": period for period in (3, 9, 30)}
    assert_plotted(draw_axes("sweep", "posts", key="error_period"), rows, periods)


def test_category_coordinates_equal_the_leaderboard(rows):
    axes = draw_axes("sweep", "posts", key="constant")
    labelled_rows = {
        tick.get_position()[1]: rows[f"fixed (constant={tick.get_text()})"] for tick in axes.get_yticklabels()
    }
    assert len(labelled_rows) == 2
    assert read_points(axes) == sorted((row["metrics"]["accuracy"], y) for y, row in labelled_rows.items())
    intervals = [(y, *row["intervals"]["accuracy"]) for y, row in labelled_rows.items()]
    assert read_bars(axes) == sorted((low, y, high, y) for y, low, high in intervals)


def test_svg_coordinates_equal_the_leaderboard(rows):
    (path,) = Path("runs").glob("*/*.svg")
    groups = {group.get("id", "").split("-", 2)[-1]: group for group in ElementTree.parse(path).findall(".//{*}g")}

    def read_axis(name, convert):
        """Return the function from an SVG coordinate to a converted value, fitted to the labelled ticks."""
        ticks = [
            group for key, group in groups.items() if key.startswith(f"{name}tick_") and group.findtext(".//{*}text")
        ]
        positions = [float(tick.find(".//{*}use").get(name)) for tick in ticks]
        values = [convert(float(tick.findtext(".//{*}text").replace(",", ""))) for tick in ticks]
        return np.polynomial.Polynomial.fit(positions, values, 1)

    convert_time = np.log if "(log scale)" in path.read_text() else float
    to_time, to_score = read_axis("x", convert_time), read_axis("y", float)
    markers = [use for key, group in groups.items() if "markers-" in key for use in group.findall(".//{*}use")]
    plotted = [(to_time(float(use.get("x"))), to_score(float(use.get("y")))) for use in markers]
    del rows["majority"]
    expected = [(convert_time(row["seconds_per_500"]), row["metrics"]["accuracy"]) for row in rows.values()]
    assert np.array(sorted(plotted)) == pytest.approx(np.array(sorted(expected)), rel=1e-5)


@pytest.mark.parametrize("task", ["demo-coarse", "demo-aspect", "demo-mabsa"])
def test_confusion_cells_equal_show_and_the_leaderboard(run_cli, task):
    write_config(tasks=[task])
    run_cli("run")
    axes = draw_axes("confusion", task, models=["majority"])
    gold, predicted = ([tick.get_text() for tick in axis.get_ticklabels()] for axis in (axes.yaxis, axes.xaxis))
    plotted = {label: {} for label in gold}
    for text in axes.texts:
        column, row = text.get_position()
        plotted[gold[row]][predicted[column]] = int(text.get_text().split()[0])
    summary = run_cli("show", "--format", "json").json
    assert plotted == summary["confusion"]
    (metrics,) = (row["metrics"] for row in read_measured_rows(run_cli))
    gold_count = sum(scores["support"] for scores in summary["classes"].values())
    recall = 100 * sum(plotted[label][label] for label in gold) / gold_count
    assert recall == pytest.approx(metrics["recall" if task == "demo-mabsa" else "accuracy"], abs=1e-3)


def test_check_compares_data_and_not_appearance(run_cli):
    command = ["plot", "time", "--task", "mvsa-s", "--out", "runs", *FILE_OPTIONS]
    write_records("m", [50])
    run_cli(*command, "--check", code=1)
    assert not Path("f.svg").exists()
    run_cli(*command, "--width", 2.5, "--title", "")
    assert [Path(name).read_bytes()[:4] for name in FILE_OPTIONS[1::2]] == [b"<?xm", b"%PDF", b"\x89PNG"]
    run_cli(*command, "--check")
    write_records("m", [50.001])
    assert run_cli(*command, "--check", code=1).err.count("does not match the records") == 3
    run_cli(*command)
    run_cli(*command, "--check")


def test_page_check_compares_the_data_of_its_plot(run_cli):
    command = ["leaderboard", "--out", "runs", "--file", "page.html"]
    write_records("m", [50])
    run_cli(*command)
    page = Path("page.html").read_text()
    assert "#0072b2" in page.partition("<svg")[2]
    Path("page.html").write_text(re.sub(r"(?s)<svg.*", lambda match: match[0].replace("#0072b2", "red"), page))
    run_cli(*command, "--check")
    Path("page.html").write_text(re.sub(r"sha256:\w+", "sha256:" + "0" * 64, page))
    run_cli(*command, "--check", code=1)


def test_leaderboard_plot_is_redrawn_when_its_data_changes(run_cli, rows):
    (path,) = Path("runs").glob("*/*.svg")
    shutil.rmtree(next(Path("runs/posts").glob("paid5*")))
    assert path.name in run_cli("leaderboard", "--check", code=1).err
    run_cli("leaderboard")
    assert "paid20" in path.read_text()
    assert "paid5" not in path.read_text()


def test_only_drawing_imports_matplotlib(rows):
    (path,) = Path("runs").glob("*/*.svg")
    for arguments in (["--help"], ["run"], ["plot", "time", "--file", path, "--check"]):
        packages = list_imported_packages(*arguments)
        assert "typer" in packages
        assert not packages & {"matplotlib", "torch"}
    path.unlink()
    assert list_imported_packages("run") & {"matplotlib", "torch"} == {"matplotlib"}


def test_plot_overwrites_no_other_file(run_cli):
    write_records("m", [50])
    Path("f.pdf").write_bytes(b"%PDF the user's paper")
    result = run_cli("plot", "time", "--task", "mvsa-s", "--out", "runs", *FILE_OPTIONS, code=2)
    assert "refusing to overwrite f.pdf" in result.err
    assert Path("f.pdf").read_bytes() == b"%PDF the user's paper"
    assert not Path("f.svg").exists()


def test_missing_glyph_is_reported(run_cli):
    write_records("猫", [50])
    assert "no glyph for '猫'" in run_cli("plot", "time", "--task", "mvsa-s", "--out", "runs", "--file", "f.pdf").err
    assert load_data("time").points[0].label == "猫"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cost", "no row of mvsa-s has a cost"),
        ("sweep", "stores a swept key"),
        ("time --file f.jpg", "ends in .svg, .pdf, .png"),
        ("time --metric acuracy", "Did you mean 'accuracy'"),
        ("time --model other", "unknown row 'other'"),
        ("time --key shots", "--key applies only"),
        ("time --seed 1", "--seed applies only"),
        ("time --width 0", "width must be from 2 to 20 inches"),
        ("time --font no-such-font", "unknown font"),
        ("confusion --model m --model n", "Pass --model once"),
    ],
)
def test_invalid_request_names_its_cause(run_cli, arguments, message):
    write_records("m", [50])
    command = ["plot", *arguments.split(), "--task", "mvsa-s", "--out", "runs", "--file", "f.svg"]
    assert message in run_cli(*command, code=2).err
    assert not Path("f.svg").exists()
