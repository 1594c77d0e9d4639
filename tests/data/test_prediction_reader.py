import json
from pathlib import Path

import pytest
from helpers import write_config


def export_examples(run_cli, task):
    return [json.loads(line) for line in run_cli("data", "export", task).out.splitlines()]


def test_predicted_terms_without_positions_are_located(run_cli):
    rows = [
        {"id": example["id"], "aspects": [{"term": a["term"], "label": a["label"]} for a in example["aspects"]]}
        for example in export_examples(run_cli, "demo-mabsa")
    ]
    Path("terms.json").write_text(json.dumps(rows))
    assert run_cli("score", "-t", "demo-mabsa", "terms.json", "--format", "json").json["metrics"]["micro_f1"] == 100


def test_empty_predicted_label_counts_as_incorrect(run_cli):
    examples = export_examples(run_cli, "demo-coarse")
    Path("blank.csv").write_text("id,label\n" + "".join(f"{example['id']},\n" for example in examples))
    assert run_cli("score", "-t", "demo-coarse", "blank.csv", "--format", "json").json["metrics"]["accuracy"] == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("test-1,positive\n", "no prediction for 65 of the 66 samples"),
        ("test-1,positive\ntest-1,neutral\n", "line 3: a second prediction"),
        ("7,positive\n", "line 2: the split has no id '7'"),
        ("test-1,postive\n", "Did you mean 'positive'?"),
    ],
)
def test_invalid_prediction_file_is_rejected(run_cli, rows, message):
    Path("predictions.csv").write_text("id,label\n" + rows)
    assert message in run_cli("score", "-t", "demo-coarse", "predictions.csv", code=2).err


@pytest.mark.parametrize("id_column", ["id", "note"])
@pytest.mark.parametrize("output_format", ["csv", "json"])
def test_predict_output_is_scored(run_cli, id_column, output_format):
    for split in ("train", "test"):
        rows = [f"-{split}{index},@bob {split} {index},{'-' if index % 4 == 0 else '+ve'}\n" for index in range(20)]
        Path(f"{split}.csv").write_text(f"{id_column},text,label\n" + "".join(rows))
    write_config(tasks={"custom": {"kind": "coarse", "train": "train.csv", "test": "test.csv"}})
    output = run_cli("predict", "test.csv", "-m", "majority", "--format", output_format).out
    Path(f"predictions.{output_format}").write_text(output)
    assert run_cli("score", f"predictions.{output_format}", "--format", "json").json["metrics"]["accuracy"] == 75
