"""Rows from different data are never presented as comparable, however a task changes between commands."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from helpers import load_datasets, read_leaderboard, write_config, write_samples


@pytest.fixture(autouse=True)
def write_starter_adapter(run_cli, isolate_environment):
    run_cli("new", "words")


def read_leaderboard_rows(run_cli):
    return run_cli("leaderboard", "--format", "json").json


def test_edited_test_file_of_one_seed_starts_a_new_table(run_cli):
    write_samples("train.csv")
    for seed in (1, 2):
        write_samples(f"test{seed}.csv", 20 + seed)
    write_config(
        ["words"], {"reviews": {"kind": "coarse", "train": "train.csv", "test": "test{seed}.csv"}}, seeds=[1, 2]
    )
    run_cli("run")
    write_samples("test2.csv", 30)
    run_cli("run", "--model", "majority")
    assert len({row["test_set"] for row in read_leaderboard_rows(run_cli)}) == 2
    assert "scored on different samples" in run_cli("compare", "words", "majority", code=2).err


@pytest.mark.parametrize("few_shot", [{}, {"shots": 3}])
def test_row_with_edited_training_data_is_marked(run_cli, few_shot):
    write_samples("train.csv")
    write_samples("test.csv", 20)
    write_config(["words"], {"reviews": {"kind": "coarse", "train": "train.csv", "test": "test.csv"} | few_shot})
    run_cli("run")
    write_samples("train.csv", 90)
    run_cli("run", "--model", "majority")
    assert {row["model"] for row in read_leaderboard_rows(run_cli) if row["training"].endswith("(earlier)")} == {
        "words"
    }
    assert "Their training data differs" in run_cli("compare", "words", "majority").out
    run_cli("run")
    assert "(earlier)" not in run_cli("leaderboard").out


def test_new_positive_label_rescores_stored_rows(run_cli):
    task = write_samples("samples.csv")
    write_config(["words"], {"reviews": task})
    Path("gold.jsonl").write_text(run_cli("data", "export", "reviews").out)
    run_cli("score", "gold.jsonl", "--name", "oracle")
    write_config(["words"], {"reviews": task | {"positive_label": "no"}})
    run_cli("run")
    assert [(row["model"], row["intervals"]["f1"][1]) for row in read_leaderboard_rows(run_cli)][::2] == [
        ("oracle", 100),
        ("majority", pytest.approx(84.19, abs=0.01)),
    ]


def test_sweep_over_test_splits_gives_a_current_table_for_each(run_cli):
    write_config(["words"], {"reviews": write_samples("samples.csv") | {"sweep": {"split_seed": [1, 2]}}})
    run_cli("run")
    assert sorted(re.findall("## (reviews.*)", read_leaderboard())) == [
        "reviews, split_seed=1",
        "reviews, split_seed=2",
    ]
    assert len({cell["task"] for cell in run_cli("leaderboard", "--wide", "--format", "json").json}) == 2
    assert "several test splits" in run_cli("data", "export", "reviews", code=2).err


def test_unqualified_name_selects_the_latest_row(run_cli):
    task = write_samples("samples.csv")
    for few_shot in ({}, {"shots": 3}):
        write_config(["words"], {"reviews": task | few_shot})
        run_cli("run")
    assert (
        run_cli("compare", "words", "words, own", "--format", "json").json[0]["first"]["model"] == "words, 3 per class"
    )


def test_score_rejects_predictions_for_a_reordered_test_file(run_cli):
    write_samples("train.csv")
    write_samples("test.csv", 9, "text,label")
    write_config(tasks={"reviews": {"kind": "coarse", "train": "train.csv", "test": "test.csv"}})
    Path("gold.jsonl").write_text(run_cli("data", "export", "reviews").out)
    header, *rows = Path("test.csv").read_text().splitlines()
    Path("test.csv").write_text("\n".join([header, *rows[::-1]]))
    assert "belongs to another text" in run_cli("score", "gold.jsonl", code=2).err


def test_score_accepts_one_file_for_every_fold(run_cli):
    write_config(["words"], {"reviews": write_samples("samples.csv") | {"folds": 3}}, seeds=[2], limit=50)
    assert run_cli("score", "samples.csv", "--name", "oracle", "--format", "json").json["samples"] == 60
    rows = [row for row in read_leaderboard_rows(run_cli) if row["model"] == "oracle"]
    assert [(row["training"], row["seeds"], row["samples"]) for row in rows] == [("unstated", [1, 2, 3], 60)]


def test_score_of_a_later_seed_inherits_the_training_name(run_cli):
    write_config(["words"], seeds=[2], limit=50)
    Path("gold.jsonl").write_text(run_cli("data", "export", "demo-coarse").out)
    for options in (["--training", "demo"], ["--seed", 3]):
        run_cli("score", "gold.jsonl", "--name", "oracle", *options)
    rows = [row for row in read_leaderboard_rows(run_cli) if row["model"] == "oracle"]
    assert [(row["training"], row["seeds"], row["samples"]) for row in rows] == [("demo", [2, 3], 50)]


def test_workbook_is_read_past_its_declared_dimensions():
    workbook = openpyxl.Workbook()
    for row in [("text", "label"), *((f"sample {n}", n % 2) for n in range(40))]:
        workbook.active.append(row)
    workbook.save("original.xlsx")
    with zipfile.ZipFile("original.xlsx") as original, zipfile.ZipFile("stale.xlsx", "w") as stale:
        for name in original.namelist():
            stale.writestr(name, original.read(name).replace(b"A1:B41", b"A1:B11"))
    assert len(load_datasets({"reviews": {"kind": "coarse", "file": "stale.xlsx"}})[1].test) == 8
