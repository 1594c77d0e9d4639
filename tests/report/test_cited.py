from pathlib import Path

import pytest
from helpers import write_config


def test_cited_scores_are_parsed(run_cli, mixed_leaderboard):
    rows = [row for row in run_cli("leaderboard", "--format", "json").json if row["task"] == "posts"]
    assert rows[3]["metrics"] == {"accuracy": 99.5, "weighted_f1": 98}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("demo-corse,A,B,60", "Did you mean 'demo-coarse'"),
        ("demo-coarse,A,B,0.65", "Scores are percentages"),
        ("demo-coarse,A,B,high", "Expected a score such as 64.87"),
        ("demo-coarse,A,,60", "needs a model, a source"),
        ("demo-coarse,A,B,60\nDEMO-coarse,A,B,61", "duplicate row for model 'A'"),
    ],
)
def test_run_rejects_invalid_cited_row(run_cli, rows, message):
    Path("cited.csv").write_text(f"task,model,source,accuracy\n{rows}\n")
    write_config(cited="cited.csv")
    assert message in run_cli("run", code=2).err
