import pytest
from report_helpers import read_measured_rows, write_records

from bench.system.formatting import format_row_name


def test_run_suggests_remedy_for_degenerate_row(run_models):
    warning = run_models("constant").err.splitlines()[-1]
    assert warning.startswith("Warning: constant on posts: Degenerate: 100.0% of its predictions have one label (yes)")
    assert "To change that: " in warning


@pytest.mark.parametrize("variant", [{}, {"template": "P2"}])
@pytest.mark.parametrize(("model_name", "expected"), [("msap", False), ("msap-large", True)])
def test_notes_name_preset_of_renamed_model(run_cli, model_name, variant, expected):
    write_records(format_row_name(model_name, variant), [50], preset="msap")
    assert ("Based on msap." in read_measured_rows(run_cli)[0]["notes"]) == expected
