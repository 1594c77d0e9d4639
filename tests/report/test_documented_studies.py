"""The tables and figures of docs/studies.md match the records in experiments/studies."""

import re
import shlex
import shutil

from helpers import PROJECT_ROOT

PAGE = (PROJECT_ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
CONFIG = (PROJECT_ROOT / "experiments" / "studies.toml").read_text(encoding="utf-8")


def list_table_rows(text):
    return [re.sub(r" +", " ", line) for line in text.splitlines() if line.startswith("| ") and "---" not in line]


def test_page_quotes_the_config():
    assert len(CONFIG.splitlines()) < 40
    blocks = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    assert len(blocks) == 4
    assert all(block in CONFIG for block in blocks)


def test_tables_and_figures_match_the_records(run_cli, tmp_path):
    shutil.copytree(PROJECT_ROOT / "experiments", tmp_path, dirs_exist_ok=True)
    run_cli("leaderboard", "-c", "studies.toml", "--check")
    printed_rows = []
    for command in re.findall(r"^bench ((?:plot|compare|leaderboard) .*)", PAGE, re.MULTILINE):
        printed_rows += list_table_rows(run_cli(*shlex.split(command), *["--check"] * command.startswith("plot")).out)
    documented_rows = list_table_rows(PAGE)
    assert documented_rows
    assert [row for row in documented_rows if not any(printed.startswith(row) for printed in printed_rows)] == []
