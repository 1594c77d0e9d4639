import pytest
from report_helpers import write_records


@pytest.fixture
def sections(run_cli):
    """The leaderboard's text before and after the heading of the published results."""
    write_records("msap", [50])
    write_records("msap (template=P2)", [40])
    write_records("pf", [45], training="full")
    return run_cli("leaderboard").out.split("### Published figures")


def test_measured_rows_show_comparable_published_scores(sections):
    measured_text, _ = sections
    assert "64.87 / 63.97" in measured_text
    assert "64.83 / 63.79" in measured_text
    assert "55.60" not in measured_text  # that score is for few-shot training


def test_published_section_shows_provenance(sections):
    _, published_text = sections
    for expected_text in ("64.87 ± 0.50", "MSAP Table 3", "on the test set", "few1 or few2"):
        assert expected_text in published_text


def test_published_section_lists_only_measured_ablations(sections):
    _, published_text = sections
    assert "template P2" in published_text
    assert "template P3" not in published_text


def test_hardware_legend_follows_rank_order(run_cli):
    write_records("pf", [10])
    write_records("pvlm", [20], hardware="B")
    assert "(a) B; (b) A" in run_cli("leaderboard").out
