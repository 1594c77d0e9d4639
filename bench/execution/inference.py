"""Calls a model's `predict`, and validates its results against the contract as they arrive."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.contracts import Aspect, Brief, Failure, Model, Prediction, Sample, SubwordAspect
from bench.errors import BenchError, describe_unknown_name
from bench.spans import create_aspect, locate


def iterate_predictions(model: Model[Any], samples: Sequence[Sample], brief: Brief) -> Iterator[Prediction | Failure]:
    """Yield the validated result of `model` for each of `samples`, with aspect terms located.

    The model receives no gold answers. A result that is invalid for the task `brief` raises `BenchError`.
    """
    pending = {sample.id: sample for sample in samples}
    for result in model.predict([sample.strip_gold() for sample in samples]) if samples else ():
        if not isinstance(result, Prediction | Failure):
            raise BenchError(f"predict must yield Prediction or Failure, not {type(result).__name__}")
        if (sample := pending.pop(result.id, None)) is None:
            raise BenchError(f"predict yielded id {result.id!r} twice, or it is not a sample's id")
        yield _validate_prediction(result, sample, brief) if isinstance(result, Prediction) else result
    for sample_id in pending:
        yield Failure(sample_id, "predict yielded nothing for it")


def require_predictions(results: Iterable[Prediction | Failure]) -> dict[str, Prediction]:
    """Return `results` by id. If any is a `Failure`, raise `BenchError` once all have arrived."""
    results = list(results)
    if failures := [result for result in results if isinstance(result, Failure)]:
        raise BenchError(
            f"{len(failures)} of {len(results)} samples got no answer (sample {failures[0].id}: {failures[0].reason})."
            " Run again to retry them."
        )
    return {result.id: result for result in results if isinstance(result, Prediction)}


def predict_samples(model: Model[Any], samples: Sequence[Sample], brief: Brief) -> dict[str, Prediction]:
    """Return the validated prediction of `model` for each of `samples`, by id. A failure raises `BenchError`."""
    return require_predictions(iterate_predictions(model, samples, brief))


def read_facts(model: Model[Any]) -> dict[str, Any]:
    """Return the facts of `model` as JSON values. NumPy and torch numbers are converted."""
    facts: Mapping[str, Any] = model.facts()
    try:
        return dict(json.loads(json.dumps(dict(facts), default=lambda value: value.tolist())))
    except (AttributeError, TypeError, ValueError) as error:
        raise BenchError(f"`facts` must hold only numbers, text, lists and dicts ({error})") from None


def _validate_prediction(prediction: Prediction, sample: Sample, brief: Brief) -> Prediction:
    if brief.kind == "mabsa" and prediction.label is not None:
        raise BenchError(f"sample {sample.id}: the mabsa kind is answered with `aspects`, not with a `label`")
    for label in (prediction.label, *(aspect.label for aspect in prediction.aspects)):
        if label is not None and not isinstance(label, str):
            raise BenchError(
                f"sample {sample.id}: the label {label!r} is not a string. Answer with one of {brief.labels}."
            )
        if label is not None and label not in brief.labels:
            raise BenchError(f"sample {sample.id}: {describe_unknown_name('label', str(label), brief.labels)}")
    if prediction.probabilities:
        prediction = replace(prediction, probabilities=_validate_probabilities(prediction.probabilities, sample))
    if prediction.aspect_probabilities:
        if len(prediction.aspect_probabilities) != len(prediction.aspects):
            raise BenchError(
                f"sample {sample.id}: `aspect_probabilities` has {len(prediction.aspect_probabilities)} items, and"
                f" `aspects` has {len(prediction.aspects)}. They must have the same length."
            )
        rows = [_validate_probabilities(row, sample) for row in prediction.aspect_probabilities]
        prediction = replace(prediction, aspect_probabilities=rows)
    if brief.kind == "mabsa":
        aspects = [_validate_positions(aspect, sample) for aspect in prediction.aspects]
        return replace(prediction, aspects=locate(sample.text, aspects))
    return replace(prediction, unparseable=True) if prediction.label is None else prediction


def _validate_probabilities(probabilities: Mapping[str, float], sample: Sample) -> dict[str, float]:
    """Return `probabilities` as finite Python floats. NumPy and torch numbers are not JSON-serialisable."""
    converted = {label: float(probability) for label, probability in probabilities.items()}
    for label, probability in converted.items():
        if not math.isfinite(probability):
            raise BenchError(
                f"sample {sample.id}: the probability of {label!r} is {probability}. If the model overflowed in"
                " float16, set `precision` to bfloat16 or float32. If training diverged, lower `learning_rate`."
            )
    return converted


def _validate_positions(aspect: Aspect, sample: Sample) -> Aspect:
    if isinstance(aspect, SubwordAspect):
        start, end = int(aspect.char_start), int(aspect.char_end)
        if not (0 <= start < end <= len(sample.text) and sample.text[start:end].strip()):
            raise BenchError(
                f"sample {sample.id}: char_start {start} and char_end {end} do not select a term among the text's"
                f" {len(sample.text)} characters. They count from 0, and `char_end` is exclusive."
            )
        return create_aspect(sample.text, (start, end), aspect.term, aspect.label)
    if aspect.start is None and aspect.end is None:
        return aspect
    word_count = len(sample.text.split())
    if aspect.start is None or aspect.end is None or not 0 <= aspect.start < aspect.end <= word_count:
        raise BenchError(
            f"sample {sample.id}: start {aspect.start} and end {aspect.end} are not positions among the text's"
            f" {word_count} words. They count words from 0, and `end` is exclusive."
        )
    return Aspect(aspect.term, aspect.label, int(aspect.start), int(aspect.end))
