"""The prompt classifier's settings, and its pre-training step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from bench.contracts import Pretraining, Runtime
from bench.errors import describe_unknown_name
from bench.settings import Checkpoint, InputPath

from ..common.templates import list_slot_names, parse_template
from ..corpus.settings import CorpusChoice, resolve_corpus_settings
from ..training.settings import TrainingSettings
from .base_settings import DIRECTORY_KEYS, AlignmentSettings, Objective, Pooling, PromptEncoderSettings
from .templates import SLOTS, TEMPLATES
lazy from .alignment import AlignmentTrainer


def _validate_template(template: str) -> str:
    if template not in TEMPLATES:
        if "{" not in template:
            raise ValueError(describe_unknown_name("template", template, TEMPLATES))
        if list_slot_names(parse_template(template, SLOTS)).count("mask") != 1:
            raise ValueError(f"the template {template!r} must have exactly one {{mask}}")
    return template


Template = Annotated[str, AfterValidator(_validate_template)]
"""A key of `TEMPLATES`, or the text of a template."""


class Alignment(AlignmentSettings, Pretraining):
    """Trains the projector, and optionally the backbone, through a frozen masked language model.

    The class name is part of the cache key of its weights.
    """

    def train_weights(self, weights_file: Path, runtime: Runtime) -> Mapping[str, float]:
        return AlignmentTrainer(self, weights_file, runtime).train_weights()


class PromptSettings(PromptEncoderSettings, TrainingSettings):
    template: Template
    aspect_template: Template | None = None
    """Overrides `template` on aspect tasks."""
    label_words: dict[str, str] = Field(default_factory=dict)
    max_length: int = Field(default=128, ge=1)
    """The maximum number of tokens of the sample's text, excluding the template."""
    loss: Literal["vocabulary", "labels"] = "vocabulary"

    pooling: Pooling = "grid"
    image_tokens: int | None = Field(default=None, ge=1, le=16)
    """The side of the grid for grid pooling, or else the number of tokens. The default is the pre-training's value."""
    random_crop: bool = True
    """Each training image gets one random crop, which is fixed for the run."""
    train_text: bool = True
    train_projector: bool = True
    train_backbone: bool = False
    projector_learning_rate: float | None = Field(default=None, gt=0)

    demonstrations: bool = False
    draws: int = Field(default=16, ge=1)
    """The number of demonstration sets whose logits are averaged for a prediction."""
    retriever: Checkpoint = "sentence-transformers/all-MiniLM-L6-v2"

    objectives: tuple[Objective, ...] = ()
    corpus: CorpusChoice = None
    pretraining: Alignment | None = None
    """The corpus's default settings, overridden by the config's `pretraining` table."""
    pretrained: InputPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _assemble_pretraining(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        corpus = values.get("corpus")
        objectives = values.get("objectives")
        overrides = values.get("pretraining", {})
        if not (isinstance(corpus, str | dict) and isinstance(objectives, list | tuple) and objectives):
            return values | {"pretraining": None}
        if values.get("pretrained"):
            raise ValueError("set `corpus` or `pretrained`, not both")
        shared_keys = (*PromptEncoderSettings.model_fields, "objectives")
        if not isinstance(overrides, dict) or overrides.keys() & {*shared_keys, "corpus"}:
            raise ValueError(
                "`pretraining` must be a table of training settings. Set `checkpoint`, `backbone`, `lowercase`,"
                " `corpus` and `objectives` in the model's table instead."
            )
        unused_directories = {key: None for objective, key in DIRECTORY_KEYS.items() if objective not in objectives}
        shared_values = {key: values[key] for key in shared_keys if key in values}
        return values | {
            "pretraining": resolve_corpus_settings(corpus, info) | overrides | unused_directories | shared_values
        }

    @model_validator(mode="after")
    def _validate_pooling(self) -> Self:
        if self.pooling == "global" and (self.objectives or self.pretrained):
            raise ValueError('`pooling = "global"` cannot use pre-trained weights. Set it to "grid" or "strip".')
        return self
