from pathlib import Path

import openpyxl
import pytest
from helpers import write_samples
from task_files import assert_run_rejects_test_file, load_file_task

from bench import BenchError
from bench.data import excel

WORKBOOK_TASK = {"kind": "coarse", "file": "samples.xlsx"}


def test_workbook_gives_the_same_examples_as_its_csv():
    expected = load_file_task(write_samples("samples.csv")).test
    csv_rows = [line.split(",") for line in Path("samples.csv").read_text().splitlines()]
    workbook = openpyxl.Workbook()
    for row in [["My samples"], [], *csv_rows]:
        workbook.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
    workbook.save("samples.xlsx")
    assert load_file_task(WORKBOOK_TASK).test == expected


def test_workbook_with_a_notes_sheet_gives_its_data_sheet():
    expected = load_file_task(write_samples("samples.csv")).test
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "The post"])
    data_sheet = workbook.create_sheet("data")
    for line in Path("samples.csv").read_text().splitlines():
        data_sheet.append(line.split(","))
    workbook.save("samples.xlsx")
    assert load_file_task(WORKBOOK_TASK).test == expected


@pytest.mark.parametrize(
    ("header", "message"),
    [(["text", "label"], "the sheets 'Sheet', 'more' all have"), (["x"], "none of the sheets 'Sheet', 'more' has")],
)
def test_workbook_without_a_unique_data_sheet_is_rejected(header, message):
    workbook = openpyxl.Workbook()
    workbook.active.append(header)
    workbook.create_sheet("more").append(header)
    workbook.save("samples.xlsx")
    with pytest.raises(BenchError, match=message):
        load_file_task(WORKBOOK_TASK)


def test_corrupt_workbook_is_rejected_before_any_run(run_cli):
    assert_run_rejects_test_file(run_cli, "t.xlsx", b"PK", "Save it as CSV")


def test_workbook_above_the_size_limit_is_rejected(monkeypatch):
    openpyxl.Workbook().save("samples.xlsx")
    monkeypatch.setattr(excel, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(BenchError, match="unpacks to more than the limit"):
        excel.convert_sheets_to_csv(Path("samples.xlsx"))
