"""Parses the file formats of published datasets into rows that have the standard column names.

To add a format, write a function that detects it and one that parses it, and add them to `FORMATS` at the end of this
module. A file that matches no format is read as a table by `bench.data.tabular`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, get_args

from bench.data.sample_reader import ASPECT_PLACEHOLDER
from bench.data.tabular import Row, parse_rows
from bench.errors import BenchError
from bench.system.files import read_text

from . import pyabsa_formats as pyabsa
from .data_file import DETECTION_CHARACTERS, POLARITY_TAGS, DataFile
from .file_settings import Column
from .semeval_format import detect_semeval, parse_semeval

MISSING_TEXT_COLUMN = "lacks text"
"""In a row whose text is in a separate file that does not exist, this column holds that file's path."""
FOUR_LINE_COLUMNS = ("text", "aspect", "label", "image")


@dataclass(frozen=True)
class FileFormat:
    detect: Callable[[DataFile], bool]
    parse: Callable[[DataFile], Iterable[Row]]


def parse_data_file(file: DataFile, required_columns: Collection[str]) -> list[Row]:
    """Return the rows of `file`, in the first of `FORMATS` that matches, or as a table with `required_columns`."""
    for file_format in FORMATS:
        if file_format.detect(file):
            if not (rows := list(file_format.parse(file))):
                raise BenchError(f"{file.path}: has no rows")
            return rows
    return parse_rows(file.path, file.text, required_columns)


def _detect_conll(file: DataFile) -> bool:
    return file.head[0].startswith("IMGID:")


def _parse_conll(file: DataFile) -> Iterator[Row]:
    """Parse CMMT's format: each sample is an IMGID line, then a line for each word with its BIO tag."""
    lines = file.split_lines()
    header_indices = [index for index, line in enumerate(lines) if line.text.startswith("IMGID:")]
    for start, end in zip(header_indices, [*header_indices[1:], len(lines)], strict=True):
        words: list[str] = []
        aspects: list[dict[str, Any]] = []
        for line_number, line in lines[start + 1 : end]:
            word, tag = (*line.split(), "")[:2]
            prefix, _, polarity = tag.upper().partition("-")
            follows_aspect = aspects and aspects[-1]["end"] == len(words)
            if prefix == "B" and polarity in POLARITY_TAGS:
                aspects.append({"start": len(words), "end": len(words) + 1, "label": POLARITY_TAGS[polarity]})
            elif prefix == "I" and follows_aspect:
                aspects[-1]["end"] += 1
            elif prefix != "O":
                raise BenchError(
                    f"{file.path}, line {line_number}: the tag {tag!r} is not O, B-POS, B-NEU, B-NEG,"
                    " or an I tag that continues an aspect"
                )
            words.append(word)
        image_id = lines[start].text.removeprefix("IMGID:").strip()
        image_name = image_id if "." in image_id else f"{image_id}.jpg"
        yield _create_nested_row(file.path, lines[start].line_number, words, image_name, aspects)


def _detect_mvsa(file: DataFile) -> bool:
    return bool(re.fullmatch(r"ID(\s+text,image)+", file.head[0], re.IGNORECASE))


def _parse_mvsa(file: DataFile) -> Iterator[Row]:
    """Parse MVSA's official labelResultAll.txt. Each sample's text and image are files in data/."""
    for line_number, line in file.split_lines()[1:]:
        sample_id, *pairs = line.split()
        votes = [pair.lower().split(",") for pair in pairs]
        if not votes or any(len(vote) != 2 or not set(vote) <= {*POLARITY_TAGS.values()} for vote in votes):
            raise BenchError(f"{file.path}, line {line_number}: should be an id, then pairs such as neutral,positive")
        if (label := _aggregate_mvsa_votes(votes)) is None:
            continue
        cells: dict[str, Any] = {"id": sample_id, "image": f"data/{sample_id}.jpg", "label": label}
        text_path = file.path.parent / "data" / f"{sample_id}.txt"
        if text_path.is_file():
            text = read_text(
                text_path,
                file.encoding or "gb18030",
                encoding_hint="Set `encoding` if these are not the official files.",
            )
            cells["text"] = " ".join(text.split())
        else:
            cells |= {"text": "", MISSING_TEXT_COLUMN: text_path}
        yield Row(file.path, line_number, cells)


def _aggregate_mvsa_votes(votes: Sequence[Sequence[str]]) -> str | None:
    """Return the label for the annotators' (text, image) `votes` by the papers' rule, or None to drop the sample.

    Each modality needs a majority. Opposite polarities drop the sample, and a polarity takes precedence over neutral.
    """
    top_votes = [Counter(modality_votes).most_common(1)[0] for modality_votes in zip(*votes, strict=True)]
    polarities = {label for label, _ in top_votes} - {"neutral"}
    if len(polarities) > 1 or any(2 * count <= len(votes) for _, count in top_votes):
        return None
    return polarities.pop() if polarities else "neutral"


def _detect_four_lines(file: DataFile) -> bool:
    head = file.head
    placeholder_indices = [index for index, line in enumerate(head[:5]) if ASPECT_PLACEHOLDER in line]
    has_four_line_period = placeholder_indices == [0, 4] or (placeholder_indices == [0] and len(head) == 4)
    return has_four_line_period and bool(re.fullmatch(r"-?\d", head[2]))


def _parse_four_lines(file: DataFile) -> Iterator[Row]:
    """Parse TomBERT's and DTCA's format: each sample is a text with $T$, its aspect, its label and its image name."""
    for lines in batched(file.split_lines(), len(FOUR_LINE_COLUMNS), strict=False):
        cells = dict(zip(FOUR_LINE_COLUMNS, (line.text for line in lines), strict=False))
        row = Row(file.path, lines[0].line_number, cells)
        if len(cells) < len(FOUR_LINE_COLUMNS) or ASPECT_PLACEHOLDER not in cells["text"]:
            raise row.create_error(
                "a sample should be four lines: a text with $T$, its aspect, its label and its image name"
            )
        cells["label"] = file.decode_polarity_code(row.line, cells["label"])
        yield row


def _detect_span_json(file: DataFile) -> bool:
    return (
        file.head[0].startswith(("[", "{"))
        and bool(re.search(r'"words"\s*:\s*\[', file.text[:DETECTION_CHARACTERS]))
        and '"polarity"' in file.text
    )


def _parse_span_json(file: DataFile) -> Iterator[Row]:
    """Parse VLP-MABSA's and AoM's format: each sample has `words`, and `aspects` with `from` and an exclusive `to`."""
    ignored_columns = {*get_args(Column)} - {"caption"}  # reading `id` or `part` would change stored run identities
    for row in parse_rows(file.path, file.text, ["words", "aspects"]):
        try:
            aspects = [
                {"start": a["from"], "end": a["to"], "label": POLARITY_TAGS.get(a["polarity"].upper(), a["polarity"])}
                for a in row.get_value("aspects")
            ]
            nested = _create_nested_row(row.path, row.line, row.get_value("words"), row.get_text("image_id"), aspects)
        except KeyError, TypeError, AttributeError:
            raise row.create_error(
                "`words` should be a list, and each of `aspects` needs `from`, `to` and `polarity`"
            ) from None
        other_cells = {column: cell for column, cell in row.cells.items() if column not in ignored_columns}
        yield Row(row.path, row.line, {**other_cells, **nested.cells})


def _create_nested_row(
    path: Path, line_number: int, words: Sequence[str], image_name: str, aspects: Sequence[dict[str, Any]]
) -> Row:
    if any(len(word.split()) != 1 for word in words):
        raise BenchError(
            f"{path}, line {line_number}: a word is empty or contains whitespace, which would shift aspect positions"
        )
    return Row(path, line_number, {"text": " ".join(words), "image": image_name, "aspects": list(aspects)})


FORMATS = (
    FileFormat(_detect_conll, _parse_conll),
    FileFormat(_detect_mvsa, _parse_mvsa),
    FileFormat(_detect_four_lines, _parse_four_lines),
    FileFormat(_detect_span_json, _parse_span_json),
    FileFormat(detect_semeval, parse_semeval),
    FileFormat(pyabsa.detect_apc, pyabsa.parse_apc),
    FileFormat(pyabsa.detect_atepc, pyabsa.parse_atepc),
    FileFormat(pyabsa.detect_aste, pyabsa.parse_aste),
    FileFormat(pyabsa.detect_acos_text, pyabsa.parse_acos_text),
    FileFormat(pyabsa.detect_acos_json, pyabsa.parse_acos_json),
)
"""The supported formats, in detection order."""
