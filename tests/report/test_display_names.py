"""Display names, captions and labels."""

import pytest
from report_helpers import parse_tables
from study_records import write_variant

from bench.report.display_names import parse_display_names


@pytest.fixture(autouse=True)
def write_rows(isolate_environment):
    write_variant("pf", [50], train_task="twitter15")
    for prompt in ("a", "b"):
        write_variant("llm", [60], {"prompt": prompt})


def build_options(*assignments):
    return [argument for assignment in assignments for argument in ("--display-name", assignment)]


def test_assignment_splits_at_the_first_equals_sign_outside_parentheses():
    assignments = ["llm (shots=2, prompt=a)=LLM (k=2)", "pf = PF", "a(b=c"]
    assert parse_display_names(assignments) == {"llm (shots=2, prompt=a)": "LLM (k=2)", "pf": "PF", "a(b": "c"}


def test_display_names_apply_to_rows_columns_and_notes(run_cli):
    options = build_options("pf=PF", "llm=LLM", "llm (prompt=b)=Ours", "mvsa-s=MVSA-S", "twitter15=Twitter-15")
    report = run_cli("leaderboard", "-m", "pf", "-m", "llm", "--metric", "accuracy", *options).out
    rows = parse_tables(report)["Models by datasets"]
    assert [row["Model"] for row in rows] == ["PF", "LLM (prompt=a)", "Ours"]
    assert list(rows[0]) == ["Model", "MVSA-S: Accuracy"]
    assert "**PF on MVSA-S**: Transfer: trained on Twitter-15." in report


@pytest.mark.parametrize("layout_options", [[], ["--sensitivity", "prompt"]])
def test_latex_has_escaped_names_and_caption_and_a_label(run_cli, layout_options):
    options = ["--caption", r"50% of \all", "--label", "tab:main_1", *build_options("llm=A&B"), *layout_options]
    source = run_cli("leaderboard", "--format", "latex", *options).out
    assert r"\caption{50\% of \textbackslash{}all}\label{tab:main_1}" in source
    assert r"{}A\&B " in source or r"& A\&B &" in source
    assert "over seeds" in source  # the legend moves below the table


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (build_options("lm=LLM"), "Did you mean 'llm'?"),
        (build_options("llm"), "Expected NAME=TEXT"),
        (build_options("llm="), "Expected a non-empty string"),
        (build_options("pf=X", "llm (prompt=a)=X"), "2 rows have the display name 'X'"),
        (["--format", "latex", "--label", "a}\\input{b"], "only ASCII letters"),
        (["--label", "tab:a"], "--label requires --format latex"),
        (["--format", "csv", "--caption", "Scores"], "do not apply to --format csv"),
    ],
)
def test_invalid_presentation_options_are_rejected(run_cli, options, expected):
    assert expected in run_cli("leaderboard", *options, code=2).err
