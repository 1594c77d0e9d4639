from types import SimpleNamespace

import tabulate

from bench.report import markdown


def test_table_pads_columns_to_longest_cell():
    rows = [{"Model": "a", "N": "07", "Empty": "", "Score": "1.50"}, {"Model": "longer", "N": "", "Score": "1e3"}]
    assert markdown.render_table(rows).splitlines() == [
        "| Model  | N   | Score |",
        "| ------ | --- | ----- |",
        "| a      | 07  | 1.50  |",
        "| longer |     | 1e3   |",
    ]


def test_table_does_not_depend_on_wcwidth(monkeypatch):
    monkeypatch.setattr(tabulate, "wcwidth", SimpleNamespace(wcswidth=lambda text: len(text) + text.count("猫")))
    monkeypatch.setattr(tabulate, "WIDE_CHARS_MODE", True)
    assert markdown.render_table([{"Model": "猫"}]).splitlines()[-1] == "| 猫     |"


def test_table_restores_tabulate_settings(monkeypatch):
    monkeypatch.setattr(tabulate, "MIN_PADDING", 5)
    monkeypatch.setattr(tabulate, "WIDE_CHARS_MODE", True)
    markdown.render_table([{"Model": "a"}])
    assert (tabulate.MIN_PADDING, tabulate.WIDE_CHARS_MODE) == (5, True)
