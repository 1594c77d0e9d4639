"""The input of the parsers in `FORMATS`: a decoded file with the settings that affect parsing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.contracts import Kind
from bench.data.tabular import check_row_length, normalize_label
from bench.errors import BenchError

DETECTION_CHARACTERS = 20_000
POLARITY_TAGS = {"NEG": "negative", "NEU": "neutral", "POS": "positive"}
POLARITY_CODES = {"-1": "negative", "0": "neutral", "1": "positive"}


class NumberedLine(NamedTuple):
    line_number: int
    text: str


@dataclass(frozen=True)
class DataFile:
    path: Path
    text: str
    encoding: str | None
    kind: Kind
    label_map: Mapping[str, str]
    """The `labels` setting. It is empty if labels are inferred."""

    @cached_property
    def has_label_map(self) -> bool:
        """Whether `labels` maps values to other labels, in which case a parser must not translate label codes."""
        return any(value != label for value, label in self.label_map.items())

    @cached_property
    def head(self) -> list[str]:
        """The first non-empty lines, stripped, for detection. A blank file gives one empty string."""
        return [line.strip() for line in self.text[:DETECTION_CHARACTERS].split("\n") if line.strip()] or [""]

    @property
    def is_json(self) -> bool:
        """Whether the text starts like a JSON object, or an array of objects."""
        return bool(re.match(r'\s*(\[\s*)?\{\s*"', self.text))

    def create_error(self, line_number: int, cause: str) -> BenchError:
        """Return an error whose message is the file and `line_number`, followed by `cause`."""
        return BenchError(f"{self.path}, line {line_number}: {cause}")

    def split_lines(self) -> list[NumberedLine]:
        """Return all non-empty lines, stripped. A line that exceeds the row limit raises `BenchError`."""
        lines = [NumberedLine(n, line.strip()) for n, line in enumerate(self.text.split("\n"), 1) if line.strip()]
        for line_number, line in lines:
            check_row_length(self.path, line_number, len(line))
        return lines

    def decode_polarity_code(self, line_number: int, code: str) -> str:
        """Return the label for `code`, which is -1, 0 or 1. With a label map, `code` is returned unchanged."""
        if self.has_label_map:
            return code
        if code not in POLARITY_CODES:
            raise self.create_error(
                line_number, f"the label {code[:80]!r} is not -1, 0 or 1. Map other values to labels with `labels`."
            )
        return POLARITY_CODES[code]

    def parse_polarity(self, line_number: int, value: str) -> str:
        """Return the label for `value`: a code such as -1, a tag such as NEG, or a word, which is normalised."""
        label = normalize_label(value)
        if re.fullmatch(r"-?\d+", label):
            return self.decode_polarity_code(line_number, label)
        # These characters indicate a misaligned line, or quotes and delimiters that a spreadsheet added.
        if not re.fullmatch(r"""[^"',;|.\t]{1,40}""", label):
            raise self.create_error(line_number, f"expected a label such as Positive, found {value[:80]!r}")
        return label if label in map(normalize_label, self.label_map) else POLARITY_TAGS.get(label.upper(), label)
