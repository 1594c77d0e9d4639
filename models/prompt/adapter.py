"""The model adapter of the prompt classifier.

MSAP: doi:10.3390/app15042095. UP-MPF, with its PF baseline: doi:10.1145/3503161.3548306.
PVLM: github.com/yynj98/PVLM. LM-BFF: github.com/princeton-nlp/LM-BFF.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.contracts import Brief, Context, Example, Model, Needs, Prediction, Pretraining, Sample
from bench.errors import BenchError

from ..common.checkpoint_names import get_short_name
from ..corpus.settings import MISSING_CORPUS_MESSAGE, describe_corpus
from .design import PromptDesign
from .settings import PromptSettings
from .weights import read_provenance
lazy from ..training.trainer import load_weights, save_weights
lazy from .classifier import MaskedLMClassifier
lazy from .prompts import MaskedPromptBuilder


class PromptClassifier(Model[PromptSettings]):
    """Classifies a sample by the label word that a masked language model predicts in a prompt."""

    settings_type = PromptSettings
    supports_int8 = True
    kinds = frozenset({"coarse", "aspect"})

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        design = PromptDesign(settings, brief)
        needs_pretraining = design.has_vision and not settings.pretrained and self.get_pretraining() is not None
        if design.has_vision and settings.pretrained:
            self._check_pretrained_encoders(settings.pretrained)
        is_used = {
            settings.checkpoint: True,
            settings.backbone: design.has_vision,
            settings.retriever: settings.demonstrations,
        }
        checkpoints = tuple(checkpoint for checkpoint in is_used if is_used[checkpoint])
        return Needs(images=design.has_image_slot, checkpoints=checkpoints, pretrained=needs_pretraining)

    def get_pretraining(self) -> Pretraining | None:
        settings = self.settings
        if settings.objectives and not (settings.pretraining or settings.pretrained):
            raise BenchError(f"{MISSING_CORPUS_MESSAGE} To use an existing weights file instead, set `pretrained`.")
        return settings.pretraining

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        design = PromptDesign(settings, context.brief)
        notes = []
        pretraining = read_provenance(settings.pretrained) if settings.pretrained else settings.pretraining
        if design.has_vision and pretraining:
            notes.append(
                f"Pre-trained for {', '.join(pretraining.objectives)} on {describe_corpus(pretraining.corpus)}."
            )
        if design.has_vision and get_short_name(settings.backbone).partition(".")[0] != "nf_resnet50":
            notes.append(f"{get_short_name(settings.backbone)} stands in for NF-ResNet-50.")
        if design.has_image_slot and not design.has_vision:
            notes.append("Captions take the picture's place, so no backbone or pre-trained weights are used.")
        if not settings.train_text:
            notes.append("The language model is frozen.")
        if settings.demonstrations:
            notes.append(f"{get_short_name(settings.retriever)} stands in for Sentence-RoBERTa-large.")
        return notes

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        settings = self.settings
        design = PromptDesign(settings, context.brief)
        builder = MaskedPromptBuilder(
            settings.checkpoint, design.template_parts, settings.max_length, settings.lowercase
        )
        builder.encode_label_words(design.label_words)
        builder.check_context_length(design.image_token_count)
        if settings.demonstrations and (missing_labels := set(context.brief.labels) - {e.label for e in train}):
            raise BenchError(
                f"`demonstrations` requires a training example of each label, but {min(missing_labels)!r} has none."
                " Add one, or set `demonstrations = false`."
            )

    def fit(self, train: Sequence[Example], dev: Sequence[Example], context: Context) -> None:
        self.classifier = MaskedLMClassifier(self.settings, train, context)
        self.training_facts = self.classifier.fit(train, dev)

    def save(self, directory: Path) -> None:
        save_weights(self.classifier.network, directory)

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        self.classifier = MaskedLMClassifier(self.settings, train, context)
        self.training_facts = {}
        load_weights(self.classifier.network, directory, context.runtime)

    def predict(self, samples: Sequence[Sample]) -> Iterable[Prediction]:
        return self.classifier.predict(samples)

    def facts(self) -> Mapping[str, Any]:
        return self.training_facts | self.classifier.out_of_memory_retry.get_facts()

    def _check_pretrained_encoders(self, weights_file: Path) -> None:
        """Raise `BenchError` if `weights_file` was trained with a different `checkpoint` or `backbone`."""
        provenance = read_provenance(weights_file)
        for key in ("checkpoint", "backbone"):
            expected = getattr(provenance, key)
            actual = get_short_name(getattr(self.settings, key))
            if actual != expected:
                raise BenchError(
                    f"{weights_file} was pre-trained with the {key} {expected}, but `{key}` is {actual}."
                    f" Set `{key}` to {expected}."
                )
