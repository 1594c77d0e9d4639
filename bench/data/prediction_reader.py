"""Reads a file of predictions that were made outside the harness."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contracts import Brief, Example, Prediction
from bench.data.aspect_reader import parse_aspect_rows, read_aspect
from bench.data.formula_escape import escape_formula, unescape_formula
from bench.data.tabular import InlineRows, LabelParser, Row, normalize_integer, read_rows
from bench.errors import BenchError
from bench.spans import locate

DEFAULT_ID_PREFIXES = ("test", "dev", "row")
"""A file task numbers rows without an id as PREFIX-1, PREFIX-2, and `bench predict` numbers them as 1, 2."""


def read_predictions(
    source: Path | InlineRows, gold: Sequence[Example], brief: Brief, optional: Sequence[Example] = ()
) -> dict[str, Prediction]:
    """Return the predictions in `source`, by id. An empty label is an unparseable answer.

    `source` must have a row for each of `gold`. It may also have rows for the `optional` examples, and no others.
    """
    labels = LabelParser({value: label for label in brief.labels for value in (escape_formula(label), label)})
    examples = {normalize_integer(example.id): example for example in (*optional, *gold)}
    texts = {example.text for example in examples.values()}
    rows = read_rows(source, ["id", "aspects" if brief.kind == "mabsa" else "label"])
    predicted: dict[str, Prediction] = {}
    for row in rows:
        text = value if isinstance(value := row.get_value("text"), str) else ""
        text = text if text in texts else unescape_formula(text)
        if (example := _find_example(row, text, examples)) is None:
            raise row.create_error(f"the split has no id {row.get_text('id')!r}. Its ids look like {gold[0].id!r}.")
        if text and text != example.text and text in texts:
            raise row.create_error(
                f"the id {example.id!r} belongs to another text. The test file may have been sorted since the export."
            )
        if example.id in predicted:
            raise row.create_error(f"a second prediction for id {example.id!r}")
        if brief.kind == "mabsa":
            aspects = [read_aspect(item, example.text, labels) for item in parse_aspect_rows(row, "aspects")]
            predicted[example.id] = Prediction(example.id, aspects=locate(example.text, aspects))
        else:
            label = labels.read_label(row, "label") if row.get_text("label") else None
            predicted[example.id] = Prediction(example.id, label, unparseable=label is None)
    if missing_ids := [example.id for example in gold if example.id not in predicted]:
        raise BenchError(
            f"{rows[0].path}: no prediction for {len(missing_ids)} of the {len(gold)} samples, such as id"
            f" {missing_ids[0]!r}. Scores cover the whole split; leave a label empty to count it as wrong."
        )
    return predicted


def _find_example(row: Row, text: str, examples: Mapping[str, Example]) -> Example | None:
    """Return the one of `examples` that has the id of `row`. A row number matches a default id if `text` does too."""
    row_id = row.get_identifier("id")
    if example := examples.get(row_id) or examples.get(unescape_formula(row_id)):
        return example
    numbered = (examples.get(f"{prefix}-{row_id}") for prefix in DEFAULT_ID_PREFIXES)
    return next((example for example in numbered if example and text and example.text == text), None)
