"""Collects wrong samples with their text and images, for the HTML pages of `--examples`."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import pictures
from bench.config.schema import Config
from bench.contracts import Example
from bench.data.splits import subsample_examples
from bench.planning.datasets import load_scored_examples
from bench.report.error_examples import ErrorExample, ErrorExamples, format_outcome, truncate_text
from bench.report.table import LeaderboardTable
from bench.storage.run_directory import read_record_outcomes

MAX_EXAMPLE_COUNT = 12
MAX_TEXT_LENGTH = 600
THUMBNAIL_SIZE = 224


def collect_error_examples(config: Config, tables: Sequence[LeaderboardTable]) -> dict[str, list[ErrorExamples]]:
    """Return some errors of the first seed of each row in `tables`, by table title. `config` locates the task data."""
    examples_by_title: dict[str, list[ErrorExamples]] = {}
    for table in tables:
        examples_by_seed: dict[int, Mapping[str, Example]] = {}
        for row in () if table.is_superseded else table.rows:
            record = row.runs[0]
            if record.seed not in examples_by_seed:
                examples_by_seed[record.seed] = load_scored_examples(config, record)
            wrong = {outcome.id: outcome for outcome in read_record_outcomes(record) if not outcome.is_correct}
            wrong_examples = [examples_by_seed[record.seed][sample_id] for sample_id in wrong]
            errors = [
                build_error_example(example, format_outcome(wrong[example.id], example))
                for example in subsample_examples(wrong_examples, MAX_EXAMPLE_COUNT)
            ]
            heading = f"{table.get_row_name(row)}: {len(errors)} of its {len(wrong):,} errors with seed {record.seed}"
            heading += ", shown with the original images" * row.is_ablated
            examples_by_title.setdefault(table.title, []).extend([ErrorExamples(heading, errors)] if errors else [])
    return examples_by_title


def build_error_example(example: Example, fields: Mapping[str, str]) -> ErrorExample:
    """Return the text and thumbnail of `example`, with its caption and then `fields`."""
    return ErrorExample(
        text=truncate_text(example.text, MAX_TEXT_LENGTH),
        thumbnail=_encode_thumbnail(example.image),
        fields={"Caption": example.caption or "", **fields},
    )


def _encode_thumbnail(path: Path | None) -> str | None:
    if not path:
        return None
    try:
        image = pictures.load(path, THUMBNAIL_SIZE)
    except pictures.DECODE_ERRORS:
        return None
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.info.clear()  # metadata, such as a comment, must not reach the page
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
