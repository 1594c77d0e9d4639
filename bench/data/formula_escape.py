"""The reversible escape that keeps a spreadsheet from evaluating a CSV cell as a formula."""

import re

# Leading apostrophes are included, so that a cell that already looks escaped is restored exactly.
_FORMULA_PREFIX = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
_INERT_CELL = re.compile(r"[+-]?\d+(\.\d+)?|[+-]+")


def escape_formula(cell: str) -> str:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if _FORMULA_PREFIX.match(cell) and not _INERT_CELL.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell
