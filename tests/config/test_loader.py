from pathlib import Path

from bench.config.loader import load_config

RUN = '[run]\nmodels = ["pf"]\ntasks = ["demo-coarse"]\n'


def test_load_config_reads_a_file_saved_on_windows():
    Path("bench.toml").write_bytes(b"\xef\xbb\xbf" + RUN.replace("\n", "\r\n").encode())
    assert load_config().run.models == ["pf"]


def test_paths_are_relative_to_the_config(run_cli):
    Path("sub").mkdir()
    Path("sub/grid.toml").write_text(RUN)
    run_cli("run", "-c", "sub/grid.toml", "-m", "majority")
    assert Path("sub/runs/LEADERBOARD.md").exists()


def test_options_replace_the_lists_of_the_config(run_cli):
    Path("bench.toml").write_text(RUN)
    rows = run_cli("run", "-m", "majority", "--seed", 3, "--seed", 4, "--format", "json").json
    assert [(row["model"], row["seeds"]) for row in rows] == [("majority", [3, 4])]
