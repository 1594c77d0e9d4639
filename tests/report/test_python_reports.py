"""The tables of a paper, through `Bench`."""

from pathlib import Path

import pytest
from figure_helpers import read_points
from study_records import write_predictions, write_variant

from bench import Bench, BenchError
from bench.report.figures.files import read_data_hash


def test_frame_has_a_numeric_column_for_a_swept_key():
    for shots in (16, 2):
        write_variant("llm", [50], {"shots": shots})
    assert Bench().leaderboard()["variant_shots"].tolist() == [2, 16]


def test_report_takes_a_sensitivity_key_names_caption_and_label():
    for prompt in ("a", "b"):
        write_variant("llm", [50], {"prompt": prompt})
    source = Bench().report("latex", sensitivity="prompt", display_names={"llm": "A&B"}, caption="1%", label="tab:a")
    assert r"\caption{1\%}\label{tab:a}" in source
    assert r"& A\&B &" in source


def test_disagreements_returns_a_row_for_each_sample():
    write_predictions("one", "abc", ["abb"])
    write_predictions("two", "abc", ["acc"])
    frame = Bench().disagreements("one", "two", task="mvsa-s")
    assert frame[["id", "correct", "second_predicted"]].to_numpy().tolist() == [
        ["s1", "first", "c"],
        ["s2", "second", "c"],
    ]


def test_frame_without_disagreements_has_the_same_columns():
    write_predictions("one", "abc", ["abb"])
    write_predictions("two", "abc", ["acc"])
    empty_frame, frame = (Bench().disagreements("one", name, task="mvsa-s") for name in ("one", "two"))
    assert (len(empty_frame), list(empty_frame)) == (0, list(frame))


def test_plot_writes_each_file_and_returns_the_figure():
    for shots, score in ((16, 60), (2, 50)):
        write_variant("llm", [score], {"shots": shots})
    figure = Bench().plot("sweep", task="mvsa-s", file=["a.svg", Path("b.svg")])
    assert read_points(figure.axes[0]) == [(2, 50), (16, 60)]
    assert read_data_hash(Path("a.svg")) == read_data_hash(Path("b.svg")) is not None


def test_plot_rejects_an_unknown_split():
    write_variant("llm", [50])
    with pytest.raises(BenchError, match="unknown split 'train'"):
        Bench().plot("time", task="mvsa-s", on="train")
