"""The rules of the model contract that `bench check` verifies."""

import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.contracts import Example, Failure, Model, Prediction
from bench.data.splits import subsample_examples
from bench.errors import BenchError
from bench.execution.fitting import add_temporary_scratch, create_seeded_model
from bench.execution.inference import iterate_predictions, read_facts, require_predictions
from bench.planning.run_spec import Candidate

SAMPLE_COUNT = 8
TRAINING_SAMPLE_COUNT = 64
PROBABILITY_TOLERANCE = 1e-3
EDGE_CASE_TEXTS = {
    "markup": "[SEP] [MASK] <image> </s> <mask> <|image_pad|> {text} {0} %s \\",
    "no text": "",
    "other scripts": "\ud83d 猫 \u2028 x",
    "3,000 words": "word " * 3000,
}


@dataclass(frozen=True)
class _Rule:
    description: str
    verify: Callable[[], None]
    """Raises if the model violates the rule."""
    is_prerequisite: bool = False
    """The later rules cannot be verified if this one is violated."""


def verify_contract(candidate: Candidate) -> Iterator[tuple[str, str | None]]:
    """Yield the description of each rule that applies to `candidate`, with its violation or None."""
    suite = _ContractSuite(candidate)
    candidate.create_model().check(suite.train, [example.strip_gold() for example in suite.examples], suite.context)
    for rule in suite.iterate_rules():
        try:
            rule.verify()
        except Exception as error:
            yield rule.description, _describe_error(error)
            if rule.is_prerequisite:
                return
        else:
            yield rule.description, None


class _ContractSuite:
    model: Model[Any]
    expected: Mapping[str, Prediction]
    """The first predictions, which later ones are compared with."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        self.context = replace(candidate.context, allow_cache=False)
        self.train = subsample_examples(candidate.inputs.training.train, TRAINING_SAMPLE_COUNT)
        self.dev = subsample_examples(candidate.inputs.training.dev, TRAINING_SAMPLE_COUNT)
        self.examples = subsample_examples(candidate.inputs.scored, SAMPLE_COUNT)

    def iterate_rules(self) -> Iterator[_Rule]:
        yield _Rule("fit succeeds", self._verify_fit, is_prerequisite=True)
        yield _Rule("Each sample gets one valid prediction", self._verify_predictions, is_prerequisite=True)
        yield _Rule("Probabilities cover the labels, sum to 1 and agree with the label", self._verify_probabilities)
        yield _Rule("Edge-case texts and samples without an image are predicted", self._verify_edge_cases)
        yield _Rule("Facts are JSON values, and notes are strings", self._verify_metadata)
        if not self.candidate.needs.server:  # a server need not be deterministic
            yield _Rule("Predictions do not depend on sample order or batching", self._verify_batch_invariance)
            yield _Rule("The same seed gives the same predictions", self._verify_determinism)
            if self.candidate.adapter_class.supports_saving():
                yield _Rule("A saved and loaded model gives the same predictions", self._verify_save_and_load)

    def _verify_fit(self) -> None:
        self.candidate.ensure_pretrained()
        self.model = self._fit_model()

    def _verify_predictions(self) -> None:
        self.expected = self._predict_examples(self.model, self.examples)
        for prediction in self.expected.values():
            if prediction.cached:
                raise BenchError("the model used a cache although `context.allow_cache` is False")
            if prediction.aspects and self.context.brief.kind != "mabsa":
                raise BenchError(f"the {self.context.brief.kind} kind is answered with a `label`, not with `aspects`")

    def _verify_probabilities(self) -> None:
        for prediction in self.expected.values():
            if not (probabilities := prediction.probabilities):
                continue
            subject = f"sample {prediction.id}"
            if probabilities.keys() != set(self.context.brief.labels):
                raise BenchError(f"{subject} has probabilities for {', '.join(map(str, probabilities))}")
            values = probabilities.values()
            if not (abs(sum(values) - 1) < PROBABILITY_TOLERANCE and min(values) >= 0):
                raise BenchError(f"{subject} has the probabilities {probabilities}")
            if prediction.label and probabilities[prediction.label] < max(values) - PROBABILITY_TOLERANCE:
                raise BenchError(f"{subject} has the label {prediction.label!r}, but the probabilities {probabilities}")

    def _verify_edge_cases(self) -> None:
        for name, text in ({"no image": self.examples[0].text} | EDGE_CASE_TEXTS).items():
            try:
                self._predict_examples(self.model, [replace(self.examples[0], id=name, text=text, image=None)])
            except Exception as error:
                raise BenchError(f"with {name}: {_describe_error(error)}") from None

    def _verify_metadata(self) -> None:
        read_facts(self.model)
        notes = self.model.notes(self.context)
        if isinstance(notes, str) or not all(isinstance(note, str) for note in notes):
            raise BenchError("`notes` must return a list of strings")
        adapter_class = self.candidate.adapter_class
        if (adapter_class.save is Model.save) != (adapter_class.load is Model.load):
            raise BenchError("the adapter implements only one of `save` and `load`. Implement both or neither.")

    def _verify_batch_invariance(self) -> None:
        self._compare_predictions(self._predict_examples(self.model, self.examples[::-1]), "in reverse order")
        singles = {example.id: self._predict_examples(self.model, [example])[example.id] for example in self.examples}
        self._compare_predictions(singles, "in a batch of one")

    def _verify_determinism(self) -> None:
        actual = self._predict_examples(self._fit_model(), self.examples)
        self._compare_predictions(actual, "after a second fit. Seed from `context.seed`")

    def _verify_save_and_load(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.model.save(Path(directory))
            loaded = create_seeded_model(self.candidate)
            loaded.load(Path(directory), self.train, add_temporary_scratch(self.context, loaded))
            self._compare_predictions(self._predict_examples(loaded, self.examples), "after `load`")

    def _fit_model(self) -> Model[Any]:
        model = create_seeded_model(self.candidate)
        model.fit(self.train, self.dev, add_temporary_scratch(self.context, model))
        return model

    def _predict_examples(self, model: Model[Any], examples: Sequence[Example]) -> dict[str, Prediction]:
        results = list(iterate_predictions(model, examples, self.context.brief))
        if failure := next((result for result in results if isinstance(result, Failure)), None):
            raise BenchError(f"sample {failure.id} got no answer: {failure.reason}")
        return require_predictions(results)

    def _compare_predictions(self, predictions: Mapping[str, Prediction], condition: str) -> None:
        for sample_id, expected in self.expected.items():
            actual = predictions[sample_id]
            probabilities_differ = any(
                abs(probability - (actual.probabilities or {}).get(label, -1)) > PROBABILITY_TOLERANCE
                for label, probability in (expected.probabilities or {}).items()
            )
            if probabilities_differ or (expected.label, set(expected.aspects)) != (actual.label, set(actual.aspects)):
                raise BenchError(f"sample {sample_id} gets a different prediction {condition}")


def _describe_error(error: Exception) -> str:
    """Return the message of `error`. For an unexpected error, it names the last line in the adapter's own code."""
    if isinstance(error, BenchError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    harness_directory = Path(__file__).parents[1]
    adapter_frames = [
        frame
        for frame in frames
        if "site-packages" not in frame.filename and not Path(frame.filename).is_relative_to(harness_directory)
    ]
    frame = (adapter_frames or frames)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
