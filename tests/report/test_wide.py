import pytest
from helpers import read_leaderboard
from report_helpers import parse_tables

COMMAND = ["leaderboard", "-m", "words", "-m", "Big", "--baseline", "majority", "-t", "posts", "-t", "demo-coarse"]


@pytest.fixture
def wide_scores(run_cli, mixed_leaderboard):
    return run_cli(*COMMAND, "--format", "json").json


def test_wide_scores_follow_selected_models(wide_scores):
    model_names = list(dict.fromkeys(score["model"] for score in wide_scores))
    assert model_names == ["majority", "words", "Big [A paper, Table 2]"]


def test_wide_scores_flag_best_measured_row(wide_scores):
    assert {score["model"] for score in wide_scores if score["best"]} == {"words"}


def test_wide_scores_apply_holm_correction(run_cli, wide_scores):
    raw_p_values = [
        comparison["p"]
        for task in ("posts", "demo-coarse")
        for comparison in run_cli("compare", "words", "majority", "-t", task, "--format", "json").json[:2]
    ]
    corrected_p_values = [score["p"] for score in wide_scores if score["p"] is not None]
    assert min(corrected_p_values) == pytest.approx(4 * min(raw_p_values), rel=1e-3)


def test_wide_table_renders_as_markdown(run_cli, mixed_leaderboard):
    header, _, _, words_line, cited_line = (line for line in run_cli(*COMMAND).out.splitlines() if line.startswith("|"))
    assert header.index("posts: Accuracy") < header.index("demo-coarse: Accuracy")
    assert " ± 0.00** ↑" in words_line
    assert "| 99.50 ± 0.20 " in cited_line


def test_wide_table_rejects_invalid_baseline(run_cli, mixed_leaderboard):
    assert "unknown baseline 'msap'" in run_cli("leaderboard", "--baseline", "msap", code=2).err


def test_leaderboard_has_sorted_wide_table_per_kind(run_models):
    run_models("msap", "best-prompt", "weak-llm", tasks={"demo-mabsa": {}})
    tables = parse_tables(read_leaderboard())
    assert list(tables)[:3] == ["Summary", "Post classification", "Aspect extraction"]
    assert [row["Model"] for row in tables["Post classification"]] == [row["Model"] for row in tables["posts"]]
    assert [list(row) for row in tables["Aspect extraction"]] == [["Model", "demo-mabsa: Micro F1"]]
