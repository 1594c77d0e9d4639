"""Extraction in two steps: a tagger extracts the aspects, and an aspect classifier labels them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.contracts import KINDS, Brief, Context, Example, Failure, Model, Needs, Prediction, Sample, TrainingData
from bench.errors import BenchError
from bench.spans import get_character_span, get_significant_span

from ..common.checkpoint_names import get_short_name
from .base import SupervisedAdapter
from .settings import TaggerSettings


class Tagger(SupervisedAdapter[TaggerSettings]):
    settings_type = TaggerSettings
    network_name = "tagging:Tagging"
    kinds = frozenset({"mabsa"})

    def needs(self, brief: Brief) -> Needs:
        return Needs(images=False, checkpoints=(self.settings.checkpoint,))


class TwoStepExtraction(Model[Any]):
    """A mixin that adds the mabsa kind to the next classifier in the MRO. Its settings must have a `tagger` field."""

    kinds = KINDS
    tagger: Tagger | None = None
    passes_spans = False
    """The classifier was trained on significant spans, so it also receives the spans of extracted aspects."""

    def needs(self, brief: Brief) -> Needs:
        if brief.kind != "mabsa":
            return super().needs(brief)
        needs = super().needs(replace(brief, kind="aspect"))
        checkpoints = (*needs.checkpoints, self.settings.tagger.checkpoint)
        return replace(needs, checkpoints=checkpoints, aspect_training=True, deterministic=False)

    def notes(self, context: Context) -> Sequence[str]:
        if context.brief.kind != "mabsa":
            return super().notes(context)
        return [
            *super().notes(_get_aspect_context(context)),
            f"Two steps: a {get_short_name(self.settings.tagger.checkpoint)} tagger trained on the task's split"
            " finds the"
            f" spans, and the classifier labels them, trained on the {_get_aspect_data(context).name} aspect split.",
        ]

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        if context.brief.kind == "mabsa":
            train, context = _get_aspect_data(context).train, _get_aspect_context(context)
        super().check(train, samples, context)

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        if context.brief.kind == "mabsa":
            self.tagger = Tagger(self.settings.tagger)
            self.tagger.fit(train, dev, context)
            self.passes_spans = _has_significant_spans(context)
            aspect_data = _get_aspect_data(context)
            train, dev = aspect_data.train, aspect_data.dev
            unlabelled = context.unlabelled
            aspect_samples = _build_aspect_samples(unlabelled, list(self.tagger.predict(unlabelled)), self.passes_spans)
            context = replace(_get_aspect_context(context), unlabelled=aspect_samples)
        super().fit(train, dev, context)  # type: ignore[safe-super]

    def save(self, directory: Path) -> None:
        super().save(directory)
        if self.tagger:
            self.tagger.save(directory)

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        if context.brief.kind == "mabsa":
            self.tagger = Tagger(self.settings.tagger)
            self.tagger.load(directory, train, context)
            self.passes_spans = _has_significant_spans(context)
            train, context = _get_aspect_data(context).train, _get_aspect_context(context)
        super().load(directory, train, context)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        if self.tagger is None:
            yield from self._classify_samples(samples)
            return
        tagged = list(self.tagger.predict(samples))
        aspect_samples = _build_aspect_samples(samples, tagged, self.passes_spans)
        predictions = {p.id: p for p in self._classify_samples(aspect_samples)} if aspect_samples else {}
        cached = any(prediction.cached for prediction in predictions.values())
        for extraction in tagged:
            labelled = [(aspect, predictions[f"{extraction.id} {aspect.start}"]) for aspect in extraction.aspects]
            aspects = tuple(replace(aspect, label=str(prediction.label)) for aspect, prediction in labelled)
            prompt = "\n".join(prediction.prompt for _, prediction in labelled if prediction.prompt) or None
            probabilities = [prediction.probabilities or {} for _, prediction in labelled]
            yield replace(extraction, aspects=aspects, aspect_probabilities=probabilities, prompt=prompt, cached=cached)

    def facts(self) -> Mapping[str, Any]:
        return {**super().facts(), **({"tagger": dict(self.tagger.facts())} if self.tagger else {})}

    def _classify_samples(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        results = super().predict(samples)  # type: ignore[safe-super]
        return (result for result in results if not isinstance(result, Failure))


def _build_aspect_samples(samples: Sequence[Sample], tagged: Sequence[Prediction], with_spans: bool) -> list[Sample]:
    """Return a sample of the aspect kind for each span that `tagged` has for `samples`.

    `aspect_span` is set only if `with_spans` is true.
    """
    samples_by_id = {sample.id: sample for sample in samples}
    return [
        replace(
            samples_by_id[prediction.id],
            id=f"{prediction.id} {aspect.start}",
            aspect=aspect.term,
            aspect_span=get_character_span(samples_by_id[prediction.id].text, aspect) if with_spans else None,
        )
        for prediction in tagged
        for aspect in prediction.aspects
    ]


def _has_significant_spans(context: Context) -> bool:
    return any(map(get_significant_span, _get_aspect_data(context).train))


def _get_aspect_context(context: Context) -> Context:
    return replace(context, brief=replace(context.brief, kind="aspect"))


def _get_aspect_data(context: Context) -> TrainingData:
    if not (context.aspect_training and context.aspect_training.train and context.aspect_training.dev):
        raise BenchError(
            "two-step extraction trains an aspect classifier, but the train or dev split has no aspects."
            " Add annotated aspects to both splits."
        )
    return context.aspect_training
