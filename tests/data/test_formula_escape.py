import pytest

from bench.data.formula_escape import escape_formula, unescape_formula


@pytest.mark.parametrize("cell", ["=1+1", "@bob", "'@bob", "''=1", "'tis", "'-", " -x", "'"])
def test_unescape_formula_restores_the_cell(cell):
    assert unescape_formula(escape_formula(cell)) == cell


@pytest.mark.parametrize("cell", ["+", "-", "--", "-1", "+0.5", "'tis"])
def test_escape_formula_keeps_inert_cells(cell):
    assert escape_formula(cell) == cell
