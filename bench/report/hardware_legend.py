"""Marks each time in a table with a letter for its hardware, since times compare only on the same hardware."""

from collections.abc import Iterable
from string import ascii_lowercase

from bench.report.row import LeaderboardRow
from bench.report.sections import MISSING_VALUE, NumericCell, SectionNote, format_seconds


class HardwareLegend:
    """The hardware on which `rows` were timed, in order of first occurrence."""

    def __init__(self, rows: Iterable[LeaderboardRow]) -> None:
        self._hardware_names = list(dict.fromkeys(row.hardware for row in rows if row.time_measurements))

    def get_index(self, row: LeaderboardRow) -> int:
        """Return the index in the legend of the hardware of the timed `row`."""
        return self._hardware_names.index(row.hardware)

    def get_mark(self, hardware: str | None) -> str:
        """Return the letter of `hardware`, in parentheses."""
        return _format_mark(self._hardware_names.index(hardware))

    def build_time_cell(self, row: LeaderboardRow) -> NumericCell:
        """Return the seconds per 500 samples of `row`, with the letter of its hardware."""
        if (seconds := row.seconds_per_500) is None:
            return NumericCell(MISSING_VALUE, None)
        return NumericCell(f"{format_seconds(seconds)} {self.get_mark(row.hardware)}", seconds)

    def build_notes(self) -> list[SectionNote]:
        """Return the note that names the hardware of each letter, or no note if no row is timed."""
        entries = "; ".join(f"{_format_mark(index)} {name}" for index, name in enumerate(self._hardware_names))
        return [SectionNote("", f"Times compare only on the same hardware: {entries}.")] if entries else []


def _format_mark(index: int) -> str:
    """Return "(a)" to "(z)" for the first 26 values of `index`, then "(aa)", "(bb)" and so on."""
    cycle, letter_index = divmod(index, len(ascii_lowercase))
    return f"({ascii_lowercase[letter_index] * (cycle + 1)})"
