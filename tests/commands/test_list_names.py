"""`bench list`."""

from helpers import write_config


def test_list_models_includes_configured_names(run_cli):
    write_config({"mine": {"use": "pf"}})
    assert {"mine", "msap", "smollm2"} <= {row["name"] for row in run_cli("list", "models", "--format", "json").json}


def test_list_tasks_includes_presets(run_cli):
    write_config()
    assert "twitter17-mabsa" in run_cli("list", "tasks").out
