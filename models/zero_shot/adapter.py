"""Adapters of the zero-shot baselines. Entailment as classification follows Yin, Hay and Roth (2019).

An adapter's "module:Class" is hashed into the identity of its runs, so the classes must not be renamed or moved.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import torch

from bench.contracts import Brief, Context, Example, Kind, Model, Needs, Prediction, Sample
from bench.errors import BenchError
from bench.spans import mark_aspect

from ..common.checkpoint_names import get_short_name
from ..common.predictions import build_label_prediction
from .label_map import find_entailment_index, resolve_label_map
from .label_prompts import build_image_prompts, fill_aspect, parse_hypotheses
from .settings import ClassifierSettings, ImageSettings, NliSettings, TextInputSettings
lazy from ..common.batching import OutOfMemoryRetry
lazy from ..common.checkpoints import load_model_config
lazy from .image_classifier import ImageClassifier
lazy from .sequence_classifier import SequenceClassifier, load_checkpoint_labels
lazy from .text_inputs import TextInput, TextInputEncoder


class ZeroShotModel[S: TextInputSettings | ImageSettings](Model[S]):
    """A frozen checkpoint that reads no train or dev sample."""

    kinds = frozenset[Kind]({"coarse", "aspect"})
    resumable = True
    out_of_memory_retry: OutOfMemoryRetry

    def needs(self, brief: Brief) -> Needs:
        return Needs(images=False, checkpoints=(self.settings.checkpoint,), selects_on_dev=False, train_sample_count=0)

    def facts(self) -> Mapping[str, Any]:
        return self.out_of_memory_retry.get_facts()


class ZeroShotTextModel[S: TextInputSettings](ZeroShotModel[S]):
    """A subclass builds the inputs of a sample, and converts their logits to label scores."""

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        self._configure_task(context.brief)
        # Only the second sentence can be too long, and it depends only on the aspect.
        for aspect in dict.fromkeys(sample.aspect for sample in samples):
            self._encode_sample(Sample("", "", aspect=aspect))

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self._configure_task(context.brief)
        self.out_of_memory_retry = OutOfMemoryRetry()
        self.classifier = SequenceClassifier(self.settings.checkpoint, context.runtime, self.out_of_memory_retry)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        groups = [self._encode_sample(sample) for sample in samples]
        for index, logits in self.classifier.iterate_logits(groups):
            probabilities = self._compute_label_logits(logits).softmax(0).tolist()
            prediction = build_label_prediction(samples[index].id, self.brief.labels, probabilities)
            yield replace(prediction, post_cut=groups[index][0].truncated)

    def _configure_task(self, brief: Brief) -> None:
        """Validate the settings against `brief` and the checkpoint's config, without loading its weights."""
        self.brief = brief
        self.checkpoint_labels = load_checkpoint_labels(self.settings.checkpoint)
        self.encoder = TextInputEncoder(self.settings)

    def _prepare_pair(self, sample: Sample) -> tuple[str, str]:
        """Return the text and the aspect of `sample`. The occurrence of a repeated aspect is marked."""
        sample = mark_aspect(sample)
        return self.encoder.prepare_text(sample.text), self.encoder.prepare_text(sample.aspect or "")

    @abstractmethod
    def _encode_sample(self, sample: Sample) -> list[TextInput]:
        """Return the checkpoint's inputs for `sample`."""

    @abstractmethod
    def _compute_label_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """Map the [inputs, checkpoint labels] `logits` of one sample to [task labels]."""


class HfClassifier(ZeroShotTextModel[ClassifierSettings]):
    """A text classifier that was fine-tuned on other data. The probabilities of merged labels are added."""

    settings_type = ClassifierSettings

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        notes = [f"{get_short_name(settings.checkpoint)} as published. Its own training data may overlap this task's."]
        if context.brief.kind == "aspect" and settings.aspect_input == "text":
            notes.append("It reads the text without the aspect.")
        if settings.missing_labels:
            notes.append(f"The checkpoint has no label for {', '.join(settings.missing_labels)}.")
        return notes

    def facts(self) -> Mapping[str, Any]:
        return {"label_map": self.label_map, **super().facts()}

    def _configure_task(self, brief: Brief) -> None:
        super()._configure_task(brief)
        self.label_map = resolve_label_map(self.settings, self.checkpoint_labels, brief)
        self.is_multi_label = load_model_config(self.settings.checkpoint).problem_type == "multi_label_classification"
        # [task labels, checkpoint labels]: 0 where the checkpoint label maps to the task label, and -inf elsewhere.
        membership = [[self.label_map[name] == label for name in self.checkpoint_labels] for label in brief.labels]
        self.log_membership = torch.tensor(membership, dtype=torch.float64).log()

    def _encode_sample(self, sample: Sample) -> list[TextInput]:
        if self.brief.kind == "aspect" and self.settings.aspect_input == "pair":
            text, aspect = self._prepare_pair(sample)
            return self.encoder.encode_pairs(text, [aspect])
        return [self.encoder.encode_text(self.encoder.prepare_text(sample.text))]

    def _compute_label_logits(self, logits: torch.Tensor) -> torch.Tensor:
        log_scores = torch.nn.functional.logsigmoid(logits) if self.is_multi_label else logits
        return (log_scores + self.log_membership).logsumexp(1)


class ZeroShotNli(ZeroShotTextModel[NliSettings]):
    """Scores each label by the entailment logit of its hypothesis, with the text as the premise."""

    settings_type = NliSettings

    def notes(self, context: Context) -> Sequence[str]:
        return [f"Frozen {get_short_name(self.settings.checkpoint)}, with one hypothesis for each label."]

    def facts(self) -> Mapping[str, Any]:
        hypotheses = [fill_aspect(parts, "{aspect}") for parts in self.hypotheses]
        return {"hypotheses": dict(zip(self.brief.labels, hypotheses, strict=True)), **super().facts()}

    def _configure_task(self, brief: Brief) -> None:
        self.hypotheses = parse_hypotheses(self.settings, brief)
        super()._configure_task(brief)
        self.entailment_index = find_entailment_index(self.settings, self.checkpoint_labels)

    def _encode_sample(self, sample: Sample) -> list[TextInput]:
        text, aspect = self._prepare_pair(sample)
        return self.encoder.encode_pairs(text, [fill_aspect(parts, aspect) for parts in self.hypotheses])

    def _compute_label_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return logits[:, self.entailment_index]


class ZeroShotImage(ZeroShotModel[ImageSettings]):
    """Scores each label by the similarity of its prompts to the image. It reads neither the text nor the aspect."""

    settings_type = ImageSettings

    def needs(self, brief: Brief) -> Needs:
        return replace(super().needs(brief), images=True, captions=False)

    def notes(self, context: Context) -> Sequence[str]:
        return [f"Frozen {get_short_name(self.settings.checkpoint)}. It reads only the image."]

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        build_image_prompts(self.settings, context.brief)
        checkpoint = self.settings.checkpoint
        if (model_type := load_model_config(checkpoint).model_type) not in ("clip", "siglip"):
            raise BenchError(f"`checkpoint` {checkpoint} has the model type {model_type!r}. Use CLIP or SigLIP.")

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self.labels = context.brief.labels
        self.prompts = build_image_prompts(self.settings, context.brief)
        self.out_of_memory_retry = retry = OutOfMemoryRetry()
        self.classifier = ImageClassifier(self.settings.checkpoint, self.prompts, context.runtime, retry)

    def predict(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        ids_by_image: defaultdict[Path | None, list[str]] = defaultdict(list)
        for sample in samples:
            ids_by_image[sample.image].append(sample.id)
        rows = self.classifier.iterate_probabilities(list(ids_by_image))
        for sample_ids, probabilities in zip(ids_by_image.values(), rows, strict=True):
            yield from (build_label_prediction(sample_id, self.labels, probabilities) for sample_id in sample_ids)

    def facts(self) -> Mapping[str, Any]:
        return {"prompts": dict(zip(self.labels, self.prompts, strict=True)), **super().facts()}
