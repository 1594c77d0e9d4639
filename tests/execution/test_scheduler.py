from pathlib import Path

from adapter_sources import CONSTANT_ADAPTER
from grids import build_constant_table
from helpers import write_config


def test_failed_run_does_not_stop_the_grid(run_cli):
    Path("mine.py").write_text(CONSTANT_ADAPTER)
    Path("crash-neutral").touch()
    write_config(
        {
            "bad": build_constant_table(label="neutral"),
            "wrong": build_constant_table(label="postive"),
            "good": build_constant_table(),
        }
    )
    result = run_cli("run", code=1)
    assert "bad on demo-coarse, seed 1: RuntimeError: boom" in result.err
    assert "unknown label 'postive'" in result.err
    assert {row["model"] for row in run_cli("leaderboard", "--format", "json").json} == {"majority", "good"}
    assert "**bad** is incomplete and unranked" in Path("runs/LEADERBOARD.md").read_text()
