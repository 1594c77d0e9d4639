import csv
import io

import pytest
from report_helpers import SPECIAL_NAME


def read_csv_rows(run_cli, *options):
    return list(csv.DictReader(io.StringIO(run_cli("leaderboard", "--format", "csv", *options).out)))


@pytest.mark.parametrize("options", [[], ["--wide"]])
def test_csv_escapes_formulas(run_cli, mixed_leaderboard, options):
    assert "'" + SPECIAL_NAME in [row["model"] for row in read_csv_rows(run_cli, *options)]


def test_csv_has_numeric_score_columns(run_cli, mixed_leaderboard):
    row = read_csv_rows(run_cli)[0]
    assert [float(row[column]) for column in ("accuracy_low", "accuracy", "accuracy_high")] == [94.5641, 100, 100]
