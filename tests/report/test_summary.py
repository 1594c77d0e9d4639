from pathlib import Path

from helpers import write_config
from report_helpers import RULE_ADAPTER_SOURCE, RULE_MODELS, parse_tables


def test_summary_selects_representative_rows(run_models):
    rows = parse_tables(run_models(*RULE_MODELS).out)["Summary"]
    assert {row["Model"]: row["Family"] for row in rows} == {
        "best-prompt": "prompt",
        "msap": "prompt",
        "good-llm": "LLM",
        "undeclared": "other",
        "majority": "baseline",
    }


def test_summary_difference_equals_compare(run_cli, run_models):
    row = parse_tables(run_models("msap", "good-llm").out)["Summary"][0]
    result = run_cli("compare", "good-llm", "msap", "--format", "json").json[0]
    assert row["Difference"] == "{:+.2f} from msap ({:+.1f} to {:+.1f})".format(
        result["difference"], *result["interval"]
    )


def test_summary_compares_with_baseline_without_reference(run_models):
    assert " from majority (" in parse_tables(run_models("good-llm").out)["Summary"][0]["Difference"]


def test_summary_shows_resources_used(run_cli, run_models):
    row = parse_tables(run_models("good-llm").out)["Summary"][0]
    test_count = len(run_cli("data", "export", "posts").out.splitlines())
    assert (row["Cost / 500"], row["Labelled data"], row["Prior"]) == ("1", f"own: {300 - test_count}", "uniform")


def test_run_prints_only_summary(run_models):
    assert list(parse_tables(run_models("msap").out)) == ["Summary"]


def test_run_rejects_invalid_family(run_cli):
    Path("rules.py").write_text(RULE_ADAPTER_SOURCE)
    write_config(["rules.py:Mistyped"])
    assert "unknown family 'LLM'" in run_cli("run", code=2).err
