"""Rows with training data from another task, with none, or with ablated test images."""

import pytest
from report_helpers import parse_tables, read_measured_rows
from study_records import write_predictions, write_variant

GOLD = ["a", "b"] * 30
MOSTLY_CORRECT = ["c"] * 6 + GOLD[6:]
HALF_CORRECT = ["c"] * 30 + GOLD[30:]


def write_ablation(model_name, original, shuffled):
    for test_images, predictions in (("original", original), ("shuffled", shuffled)):
        write_predictions(model_name, GOLD, [predictions], {"test_images": test_images})


@pytest.mark.parametrize("layout_options", [[], ["--wide"]])
@pytest.mark.parametrize("report_format", ["markdown", "json", "csv", "latex", "html"])
def test_every_format_states_the_conditions(run_cli, report_format, layout_options):
    write_variant("transfer", [50], train_task="twitter15", seconds_per_500=None)
    write_variant("ablated", [50], test_images="shuffled", seconds_per_500=None)
    write_variant("zero-shot", [50], labelled_sample_count=0, seconds_per_500=None)
    report = run_cli("leaderboard", "--format", report_format, *layout_options).out
    expected = ["trained on twitter15", "test images were shuffled", "No training data"]
    assert [text for text in expected if text not in report] == []


def test_training_columns_show_transfer_and_no_training(run_cli):
    write_variant("transfer", [60], train_task="twitter15", labelled_sample_count=36, family="prompt")
    write_variant("zero-shot", [50], labelled_sample_count=0, family="llm")
    tables = parse_tables(run_cli("leaderboard").out)
    assert [row["Training"] for row in tables["mvsa-s"]] == ["few1 (trained on twitter15)", "none"]
    assert [row["Labelled data"] for row in tables["Summary"]] == ["few1 (trained on twitter15): 36", "none"]


@pytest.mark.parametrize("transfer_day", [1, 3])
def test_transfer_row_neither_replaces_nor_outdates_in_domain_row(run_cli, transfer_day):
    write_variant("pf", [60], training_set="own", day=2)
    write_variant("pf", [50], training="twitter15 few1", training_set="other", train_task="twitter15", day=transfer_day)
    rows = read_measured_rows(run_cli)
    assert [(row["training"], row["train_task"]) for row in rows] == [("few1", None), ("few1", "twitter15")]
    assert "few1 for pf; few1 (trained on twitter15) for pf, trained on" in run_cli("leaderboard", "--wide").out


def test_compare_states_that_transfer_data_differs(run_cli):
    write_predictions("pf", GOLD, [GOLD])
    write_predictions("pf", GOLD, [HALF_CORRECT], train_task="twitter15")
    report = run_cli("compare", "pf", "pf:twitter15", "-t", "mvsa-s").out
    assert "Their training data differs: few1, and few1 (trained on twitter15)." in report


@pytest.mark.parametrize("fields", [{"train_task": "twitter15"}, {"test_images": "blank"}])
def test_row_has_no_published_counterpart_under_other_conditions(run_cli, fields):
    write_variant("msap", [60], task_preset="mvsa-s")
    write_variant("msap", [50], task_preset="mvsa-s", **fields)
    rows = parse_tables(run_cli("leaderboard").out.partition("### ")[0])["mvsa-s"]
    assert [bool(row["Published: Accuracy / Weighted F1"]) for row in rows] == [True, False]


def test_ablated_row_is_never_best(run_cli):
    write_ablation("pf", MOSTLY_CORRECT, GOLD)
    write_ablation("msap", HALF_CORRECT, GOLD)
    tables = parse_tables(run_cli("leaderboard").out)
    assert [(row["Best"], row["Images"]) for row in tables["mvsa-s"]] == [
        ("best", "pictures"),
        ("", "pictures"),
        *[("", "pictures, shuffled in test")] * 2,
    ]
    assert [row["tied_with_best"] for row in read_measured_rows(run_cli)] == [True, False, None, None]
    scores = run_cli("leaderboard", "--wide", "--format", "json").json
    assert {score["model"] for score in scores if score["best"]} == {"pf (test_images=original)"}
    assert [row["Model"] for row in tables["Summary"]] == ["pf (test_images=original)", "msap (test_images=original)"]
    assert tables["Summary"][0]["Difference"].startswith("+40.00 from msap (test_images=original)")


def test_summary_compares_rows_with_equal_task_settings(run_cli):
    write_predictions("pf", GOLD, [GOLD], {"shots": 2})
    write_predictions("msap", GOLD, [HALF_CORRECT], {"shots": 2})
    write_predictions("msap", GOLD, [MOSTLY_CORRECT], {"shots": 8}, day=2)
    assert parse_tables(run_cli("leaderboard").out)["Summary"][0]["Difference"].startswith("+50.00 from msap (shots=2)")


@pytest.mark.parametrize("shuffled", [HALF_CORRECT, ["a"] * 60], ids=["ranked", "degenerate"])
def test_compare_tests_the_drop_of_an_ablation(run_cli, shuffled):
    write_ablation("pf", GOLD, shuffled)
    command = ["compare", "pf", "pf:shuffled", "-t", "mvsa-s"]
    result = run_cli(*command, "--format", "json").json[0]
    assert (result["difference"], result["different"], result["ablation"]) == (50, True, True)
    report = run_cli(*command).out
    assert "the effect of its test images: original, and shuffled" in report
    assert "differs" not in report
    assert "not tested" not in report


def test_compare_of_two_models_states_unequal_test_images(run_cli):
    write_ablation("pf", GOLD, HALF_CORRECT)
    write_ablation("msap", GOLD, HALF_CORRECT)
    assert "Their test images differ" in run_cli("compare", "msap", "pf:shuffled", "-t", "mvsa-s").out


def test_summary_compares_a_zero_shot_baseline_with_majority(run_cli):
    write_predictions("majority", GOLD, [["a"] * 60], family="baseline")
    write_predictions("zero-shot-nli", GOLD, [GOLD], family="baseline", labelled_sample_count=0)
    zero_shot, majority = parse_tables(run_cli("leaderboard").out)["Summary"]
    assert (zero_shot["Labelled data"], majority["Model"]) == ("none", "majority")
    assert zero_shot["Difference"].startswith("+50.00 from majority")
