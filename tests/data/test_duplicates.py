from pathlib import Path

import pytest
from helpers import read_records, write_config
from task_files import write_overlapping_task

from bench.contracts import Sample
from bench.data.duplicates import find_text_duplicate_ids

ADAPTER = """
from bench.contracts import Model, Needs, Prediction

class Constant(Model):
    def needs(self, brief):
        return Needs(device=False, {needs})

    def fit(self, train, dev, context):
        pass

    def predict(self, samples):
        return [Prediction(sample.id, "yes") for sample in samples]
"""


def write_text_task(**texts_by_split):
    """Configure a task with a row for each character of each split's value in `texts_by_split`."""
    for split, texts in texts_by_split.items():
        rows = (f"{text},{('yes', 'no')[index % 2]}\n" for index, text in enumerate(texts))
        Path(f"{split}.csv").write_text("text,label\n" + "".join(rows))
    write_config(tasks={"custom": {"kind": "coarse"} | {split: f"{split}.csv" for split in texts_by_split}})


def test_run_also_scores_the_test_split_without_duplicates(run_cli):
    write_overlapping_task()
    (row,) = run_cli("run", "--format", "json").json
    assert (row["metrics"]["accuracy"], row["parts"]["not in training"]["accuracy"]) == (50, pytest.approx(100 / 3))


def test_leaderboard_reports_the_duplicate_count(run_cli):
    write_overlapping_task()
    run_cli("run")
    assert "3 of the 6 test rows are also in its training" in run_cli("leaderboard").out


@pytest.mark.parametrize(
    ("needs", "expected"),
    [
        ("images=True, selects_on_dev=False", (2, False)),
        ("images=False, selects_on_dev=False", (3, False)),
        ("images=False, selects_on_dev=True", (4, False)),
        ("images=False, selects_on_dev=False, learns_dev=True", (4, True)),
    ],
)
def test_run_counts_overlap_on_the_inputs_and_splits_that_the_model_reads(run_cli, needs, expected):
    write_overlapping_task()
    Path("dev.csv").write_text("text,label,image\ne,yes,0.png\nf,no,1.png\n")
    Path("mine.py").write_text(ADAPTER.format(needs=needs))
    run_cli("run", "-m", "mine.py:Constant")
    (record,) = (record for record in read_records() if record["model"] != "majority")
    assert (record["seen"], record["trains_on_dev"]) == expected


def test_text_duplicates_exclude_samples_without_text():
    assert not find_text_duplicate_ids([Sample("1", "", Path("a.png"))], [Sample("2", "", Path("b.png"))])


@pytest.mark.parametrize(
    ("dev", "expected"), [("STUVWXYZabcdefghijkl", "8 of the 8 test samples"), ("st", "2 of the 2 dev samples")]
)
def test_run_rejects_a_dev_split_that_repeats_test(run_cli, dev, expected):
    write_text_task(train="mnop", dev=dev, test="stuvwxyz")
    assert expected in run_cli("run", code=2).err


def test_audit_accepts_a_dev_split_that_repeats_test(run_cli):
    write_text_task(train="mnop", dev="st", test="st")
    assert run_cli("data", "check", "custom", "--format", "json").json["overlap"]["dev"]["repeated_rows"] == 2
