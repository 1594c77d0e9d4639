"""The settings that `network` and `alignment` read. They are separate from `settings`, which imports `alignment`."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bench.settings import Checkpoint, InputPath, Settings

from ..common.checkpoint_names import BackboneName
from ..corpus.settings import CorpusDirectoryKey
from ..training.settings import TrainingSettings

Objective = Literal["class", "style", "caption", "rotation"]
Pooling = Literal["grid", "strip", "global"]

DIRECTORY_KEYS: Mapping[str, CorpusDirectoryKey] = {
    "class": "classes",
    "style": "styles",
    "caption": "captions",
    "rotation": "photos",
}
"""For each objective, the setting that names its directory."""


class PromptEncoderSettings(Settings):
    """The settings that pre-training and fine-tuning share."""

    checkpoint: Checkpoint = "google-bert/bert-base-uncased"
    backbone: BackboneName = "timm/nf_resnet50.ra2_in1k"
    lowercase: bool = True


class AlignmentSettings(PromptEncoderSettings, TrainingSettings):
    """The settings of alignment pre-training. The field names are part of its cache key."""

    corpus: str
    objectives: Annotated[tuple[Objective, ...], AfterValidator(lambda names: tuple(sorted(set(names))))]
    classes: InputPath | None = None
    styles: InputPath | None = None
    captions: InputPath | None = None
    photos: InputPath | None = None

    image_tokens: int = Field(default=7, ge=1, le=16)
    """The side of the grid of image tokens."""
    train_backbone: bool = True
    backbone_learning_rate: float | None = Field(default=None, gt=0)
    dropout: bool = True
    dev_share: float = Field(default=0.1, gt=0, lt=1)
    seed: int = 34
    learning_rate: float = Field(default=1e-5, gt=0)
    batch_size: int = Field(default=64, ge=1)
    epochs: int = Field(default=10, ge=1)
    patience: int = Field(default=3, ge=1)

    @model_validator(mode="after")
    def _require_directories(self) -> Self:
        for objective in self.objectives:
            key = DIRECTORY_KEYS[objective]
            if getattr(self, key) is None:
                raise ValueError(f"the {objective} objective requires a `{key}` directory in `corpus`")
        return self

    def list_checkpoints(self) -> tuple[str, ...]:
        """Return the checkpoints of the language model and the backbone."""
        return self.checkpoint, self.backbone
