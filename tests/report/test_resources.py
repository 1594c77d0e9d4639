import pytest
from report_helpers import parse_tables, read_measured_rows
from study_records import write_variant

from bench.report.resources import RESOURCE_METRICS, format_cost, format_parameter_count
from bench.storage.records import Timing
from bench.storage.store import Store

USAGE = {"cost": 0.816, "counts": {"input_tokens": 408 * 1200, "output_tokens": 612}, "parameter_count": 1_711_376_384}


def read_wide_rows(run_cli, *metrics):
    options = [argument for metric in metrics for argument in ("--metric", metric)]
    rows = parse_tables(run_cli("leaderboard", *options).out)["Models by datasets"]
    return {name: cells for name, *cells in (row.values() for row in rows)}


@pytest.mark.parametrize(("count", "expected"), [(0, "0"), (950, "950"), (355_359_744, "355M"), (999_999_999, "1B")])
def test_parameter_count_has_a_unit(count, expected):
    assert format_parameter_count(count) == expected


@pytest.mark.parametrize(("cost", "expected"), [(0.0, "0"), (0.00001234567, "0.00001235"), (12346.0, "12350")])
def test_cost_has_no_exponent(cost, expected):
    assert format_cost(cost) == expected


def test_leaderboard_has_resource_fields(run_cli):
    write_variant("llm", [50, 50], **USAGE)
    row = read_measured_rows(run_cli)[0]
    assert [row[name] for name in RESOURCE_METRICS] == pytest.approx([2.5, 1, 1200, 1.5, 1_711_376_384])
    cells = parse_tables(run_cli("leaderboard").out)["mvsa-s"][0]
    assert [cells[metric.title] for metric in RESOURCE_METRICS.values()] == ["2.5 (a)", "1", "1,200.0", "1.5", "1.71B"]


def test_tokens_come_from_a_timing_if_the_runs_have_none(run_cli, tmp_path):
    write_variant("llm", [50], group="g")
    unused_fields = dict.fromkeys(["precision", "peak_memory_bytes", "cost", "output_tokens"])
    fields = {"group": "g", "requested": "2027", "task": "mvsa-s", "model": "llm", "seed": 0, "hardware": "A"}
    fields |= {"server": False, "shared": False, "samples": 500, "repeats_s": [1], "latency_s": {}, "fit_s": 0}
    Store(tmp_path / "runs").write_timing(Timing(**fields, **unused_fields, input_tokens=50_000, facts={}))
    assert read_wide_rows(run_cli, "input_tokens_per_sample", "output_tokens_per_sample") == {"llm": ["100.0", "–"]}


def test_wide_table_marks_the_lowest_cost_but_no_parameter_count(run_cli):
    write_variant("large", [70], **USAGE)
    write_variant("small", [60], cost=0.0816, parameter_count=135_000_000)
    write_variant("unknown", [50])
    write_variant("ablated", [50], cost=0.0, test_images="blank")
    assert read_wide_rows(run_cli, "accuracy", "cost_per_500", "parameter_count") == {
        "large": ["**70.00**", "1", "1.71B"],
        "small": ["60.00", "**0.1**", "135M"],
        "unknown": ["50.00", "–", "–"],
        "ablated": ["50.00", "0", "–"],
    }


def test_equal_resource_values_are_not_marked(run_cli):
    write_variant("a", [50], **USAGE)
    write_variant("b", [50], **USAGE)
    assert read_wide_rows(run_cli, "cost_per_500") == {"a": ["1"], "b": ["1"]}


def test_times_are_ranked_only_on_the_same_hardware(run_cli):
    for name, hardware, seconds in (("a", "CPU", 20), ("b", "CPU", 10), ("c", "GPU", 1)):
        write_variant(name, [50], hardware=hardware, seconds_per_500=seconds)
    assert read_wide_rows(run_cli, "seconds_per_500") == {"a": ["20.0 (a)"], "b": ["**10.0 (a)**"], "c": ["1.0 (b)"]}
    assert "(a) CPU; (b) GPU" in run_cli("leaderboard", "--metric", "seconds_per_500").out


def test_resource_metrics_are_not_tested_against_the_baseline(run_cli):
    write_variant("a", [50], seconds_per_500=1)
    write_variant("b", [50], seconds_per_500=100, hardware="B")
    scores = run_cli("leaderboard", "--metric", "seconds_per_500", "--baseline", "a", "--format", "json").json
    assert [(score["mean"], score["p"], score["hardware"]) for score in scores] == [(1, None, "A"), (100, None, "B")]
