"""A sample's gold and predicted answers, without its text. Every score and test is computed from these."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bench.contracts import Aspect, Example, Kind, Prediction
from bench.data.sample_keys import get_post_key
from bench.spans import get_position_key, normalize_term

Span = tuple[int | None, int | None, str]
"""The start and end from `get_position_key`, and the label. A term that is not in the text has None as both."""

UNSEEN_PART = "not in training"
"""The name of the part of a test split that excludes the samples that also occur in the training data."""


class Outcome(NamedTuple):
    """A line of predictions.jsonl. The field names are its keys."""

    id: str
    gold: Any
    """A label, or for extraction a tuple of spans."""
    predicted: Any
    probabilities: Mapping[str, float] | None = None
    part: str | None = None
    post: str | None = None
    """The id of the first sample of the same post, if that is another sample."""
    seen: bool | None = None
    """The sample also occurs in the training data."""
    string_hits: int | None = None
    """For extraction: the number of aspects that are correct when compared as strings."""

    def format_line(self) -> str:
        """Return the outcome as a line of JSON, without the optional fields that are None."""
        optional = {key: value for key, value in zip(self._fields[3:], self[3:], strict=True) if value is not None}
        return json.dumps({"id": self.id, "gold": self.gold, "predicted": self.predicted} | optional) + "\n"

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Outcome:
        """Return the outcome in `row`, a parsed line of predictions.jsonl."""
        gold, predicted = row["gold"], row["predicted"]
        if isinstance(gold, list):
            gold, predicted = tuple(map(tuple, gold)), tuple(map(tuple, predicted))
        return cls(row["id"], gold, predicted, *map(row.get, cls._fields[3:]))

    @property
    def is_correct(self) -> bool:
        return set(self.gold) == set(self.predicted) if isinstance(self.gold, tuple) else self.gold == self.predicted


def build_outcomes(
    kind: Kind, *, gold: Sequence[Example], predicted: Mapping[str, Prediction], seen_ids: Collection[str] = ()
) -> list[Outcome]:
    """Return an outcome for each of `gold`. `predicted` is keyed by id, and its aspects must have been located.

    `seen_ids` are the samples that also occur in the training data.
    """
    outcomes = []
    first_ids: dict[str, str] = {}
    for example in gold:
        prediction = predicted[example.id]
        answers: tuple[Any, Any] = example.label, prediction.label
        string_hits = None
        if kind == "mabsa":
            answers = _get_spans(example.aspects), _get_spans(prediction.aspects)
            string_hits = (_count_terms(example.aspects) & _count_terms(prediction.aspects)).total()
        first_id = first_ids.setdefault(get_post_key(example), example.id) if kind == "aspect" else example.id
        outcomes.append(
            Outcome(
                example.id,
                *answers,
                probabilities=prediction.probabilities or None,
                part=example.part,
                post=None if first_id == example.id else first_id,
                seen=example.id in seen_ids or None,
                string_hits=string_hits,
            )
        )
    return outcomes


def group_by_part(outcomes: Sequence[Outcome]) -> dict[str, list[int]]:
    """Return the indices into `outcomes` of each part that is also scored separately, by the part's name."""
    parts: dict[str, list[int]] = {part: [] for part in sorted({o.part for o in outcomes if o.part})}
    for index, outcome in enumerate(outcomes if parts else ()):
        if outcome.part:
            parts[outcome.part].append(index)
    unseen = [index for index, outcome in enumerate(outcomes) if not outcome.seen]
    return parts | ({UNSEEN_PART: unseen} if 0 < len(unseen) < len(outcomes) else {})


def _get_spans(aspects: Iterable[Aspect]) -> tuple[Span, ...]:
    return tuple((*get_position_key(aspect), aspect.label) for aspect in _deduplicate_aspects(aspects))


def _count_terms(aspects: Iterable[Aspect]) -> Counter[tuple[str, str]]:
    return Counter((normalize_term(aspect.term), aspect.label) for aspect in _deduplicate_aspects(aspects))


def _deduplicate_aspects(aspects: Iterable[Aspect]) -> Iterable[Aspect]:
    """Return `aspects` with each located span and label once. Aspects without positions are all kept."""
    return {index if a.start is None else (get_position_key(a), a.label): a for index, a in enumerate(aspects)}.values()
