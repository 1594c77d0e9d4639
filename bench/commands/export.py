"""`bench data export`: a split as JSON rows, for use outside the harness."""

from dataclasses import asdict
from typing import Any

from bench.config.schema import Config
from bench.contracts import Example, Kind
from bench.data.aspect_reader import serialize_aspect_span
from bench.data.splits import subsample_examples
from bench.errors import BenchError, describe_unknown_name
from bench.planning.datasets import load_named_dataset


def export_split(config: Config, task: str, split: str, seed: int | None, limit: int | None) -> list[dict[str, Any]]:
    """Return at most `limit` rows of the `split` that `task` has for `seed`, in the format of a task file."""
    dataset = load_named_dataset(config, task, seed)
    splits = {"train": dataset.training.train, "dev": dataset.training.dev, "test": dataset.test}
    if split not in splits:
        raise BenchError(describe_unknown_name("split", split, splits))
    return [_serialize_example(example, dataset.brief.kind) for example in subsample_examples(splits[split], limit)]


def _serialize_example(example: Example, kind: Kind) -> dict[str, Any]:
    row = {"id": example.id, "text": example.text, "image": str(example.image) if example.image else None}
    optional = {"caption": example.caption, "aspect": example.aspect, "part": example.part}
    gold = {"aspects": [*map(asdict, example.aspects)]} if kind == "mabsa" else {"label": example.label}
    return (
        row
        | {key: value for key, value in optional.items() if value is not None}
        | serialize_aspect_span(example)
        | gold
    )
