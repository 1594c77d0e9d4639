"""Converts the rows of a user's files to examples of one kind."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.contracts import Example, FileSchema, ImageMode, Kind
from bench.data.aspect_reader import (
    infer_subword_span,
    parse_aspect_rows,
    read_aspect,
    read_aspect_sample,
    suffix_shared_ids,
)
from bench.data.sample_reader import ASPECT_PLACEHOLDER, SampleReader
from bench.data.splits import expand_aspects
from bench.data.tabular import LabelParser, Row, normalize_integer
from bench.spans import get_character_span, locate, normalize_term

from .aspect_rows import ParsedRow, check_label_conflicts, fill_placeholder, merge_aspect_rows, sort_aspects


class ExampleReader(SampleReader):
    """Reads aspects in two layouts: nested, as a list in the `aspects` column, or flat, with a row for each aspect."""

    def __init__(self, schema: FileSchema, image_mode: ImageMode, kind: Kind) -> None:
        super().__init__(schema, image_mode)
        self.kind = kind

    def require_gold_columns(self, row: Row) -> None:
        """Raise `BenchError` unless `row` has the columns that hold the gold answers of this kind."""
        has_label = row.has_column(self.get_column_name("label"))
        if self.kind == "coarse":
            if not has_label:
                raise row.create_error(
                    "the row has aspects, but no label for the whole text. Set `kind` to aspect or mabsa."
                )
        elif not (self._has_nested_aspects(row) or (has_label and row.has_column(self.get_column_name("aspect")))):
            raise row.create_error(f"the {self.kind} kind needs an 'aspects' column, or 'aspect' and 'label'")

    def read_label_values(self, row: Row) -> list[str]:
        """Return the non-empty label cells of `row`, with normalised whitespace and integer notation."""
        if self._has_nested_aspects(row):
            values = [item.get_text("label") for item in parse_aspect_rows(row, self.get_column_name("aspects"))]
        else:
            values = [row.get_text(self.get_column_name("label"))]
        return [normalize_integer(" ".join(value.split())) for value in values if value]

    def read_examples(self, rows: Sequence[Row], labels: LabelParser, id_prefix: str) -> list[ParsedRow]:
        """Return the examples in `rows`, each with its source row. Their label cells are parsed by `labels`.

        The default id is `id_prefix`, a hyphen and the row's position, counted from 1.
        """
        parsed_rows = [
            ParsedRow(row, self._read_example(row, labels, f"{id_prefix}-{ordinal}"))
            for ordinal, row in enumerate(rows, 1)
        ]
        is_nested = self._has_nested_aspects(rows[0])
        if self.kind == "mabsa" and not is_nested:
            image_column = self.get_column_name("image")
            check_label_conflicts(parsed_rows, image_column)
            parsed_rows = list(merge_aspect_rows(parsed_rows, image_column).values())
        if self.kind == "mabsa":
            parsed_rows = [ParsedRow(row, _locate_aspects(row, example)) for row, example in parsed_rows]
        elif is_nested:
            parsed_rows = [ParsedRow(row, item) for row, example in parsed_rows for item in _expand_example(example)]
        else:
            examples = suffix_shared_ids([parsed.example for parsed in parsed_rows])
            parsed_rows = list(map(ParsedRow, rows, examples, strict=True))
        _check_unique_ids(parsed_rows)
        return parsed_rows

    def _has_nested_aspects(self, row: Row) -> bool:
        if self.kind == "coarse" or (self.kind == "aspect" and row.has_column(self.get_column_name("aspect"))):
            return False
        return row.has_column(self.get_column_name("aspects"))

    def _read_example(self, row: Row, labels: LabelParser, default_id: str) -> Example:
        aspect_column = self.get_column_name("aspect")
        label_column = self.get_column_name("label")
        sample = self.read_sample(row, default_id)
        term = row.get_text(aspect_column)
        part = row.get_text(self.get_column_name("part")) or None
        fields = sample.id, sample.text, sample.image, sample.caption
        if self.kind == "coarse":
            return Example(*fields, label=labels.read_label(row, label_column), part=part)
        example = Example(*fields, part=part)
        if self._has_nested_aspects(row):
            items = parse_aspect_rows(row, self.get_column_name("aspects"))
            return replace(example, aspects=tuple(read_aspect(item, sample.text, labels) for item in items))
        if self.kind == "mabsa" and not (term or row.get_text(label_column)):
            return example
        label = labels.read_label(row, label_column)
        if self.kind == "aspect":
            return read_aspect_sample(row, replace(example, label=label), aspect_column)
        if not term:
            raise row.create_error(f"{aspect_column!r} is empty")
        text, aspect = fill_placeholder(sample.text, term, label)
        if ASPECT_PLACEHOLDER not in sample.text:
            aspect = read_aspect(row, sample.text, labels, aspect_column, label_column)
        return replace(example, text=text, aspects=(aspect,))


def _locate_aspects(row: Row, example: Example) -> Example:
    """Return `example` with positions for all its aspects, sorted by position."""
    aspects = locate(example.text, example.aspects)
    for aspect in aspects:
        if aspect.start is None:
            raise row.create_error(
                f"the aspect {aspect.term!r} is not a span of the text, or is listed more often than it occurs."
            )
    return sort_aspects(replace(example, aspects=aspects))


def _expand_example(example: Example) -> Iterator[Example]:
    """Yield an example of the aspect kind for each aspect of `example`, in order of position.

    A term that is listed once and without positions may refer to any of its occurrences, so none is selected.
    """
    term_counts = Counter(normalize_term(aspect.term) for aspect in example.aspects)
    unpositioned_terms = {aspect.term for aspect in example.aspects if aspect.start is None}
    located = sort_aspects(replace(example, aspects=locate(example.text, example.aspects)))
    for expanded, aspect in zip(expand_aspects([located]), located.aspects, strict=True):
        if aspect.term in unpositioned_terms and term_counts[normalize_term(aspect.term)] == 1:
            yield replace(expanded, aspect_span=infer_subword_span(example.text, aspect.term))
        else:
            yield replace(expanded, aspect_span=get_character_span(example.text, aspect))


def _check_unique_ids(parsed_rows: Iterable[ParsedRow]) -> None:
    lines_by_id: dict[str, int] = {}
    for row, example in parsed_rows:
        if example.id in lines_by_id:
            raise row.create_error(
                f"the id {example.id!r} is also on line {lines_by_id[example.id]}. Ids must be unique;"
                " without that column, rows are numbered."
            )
        lines_by_id[example.id] = row.line
