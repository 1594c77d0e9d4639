import pytest
from helpers import read_json_lines, read_leaderboard, read_records, write_config, write_samples


@pytest.fixture
def rerun_with_positive_label(run_cli):
    """Run a grid, set `positive_label`, and return the result of running it again."""
    run_cli("new", "words")
    settings = write_samples("samples.csv", 200)
    write_config(["words"], {"custom": settings})
    run_cli("run")
    write_config(["words"], {"custom": settings | {"positive_label": "NO"}})
    return run_cli("run")


def test_positive_label_reuses_stored_runs(rerun_with_positive_label):
    assert rerun_with_positive_label.err.count("(reused)") == 2


def test_positive_label_adds_binary_scores(rerun_with_positive_label):
    from sklearn.metrics import precision_recall_fscore_support

    rows = read_json_lines("runs/*/words-*/predictions.jsonl")
    gold = [row["gold"] for row in rows]
    predicted = [row["predicted"] for row in rows]
    expected = precision_recall_fscore_support(gold, predicted, pos_label="no", average="binary")[:3]
    metrics = read_records("words")[0]["metrics"]
    assert [metrics[name] / 100 for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert "those of the label no" in read_leaderboard()
