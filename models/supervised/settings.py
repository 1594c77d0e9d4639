"""Settings of the supervised baselines. The defaults are those of each paper's code. Field names are hashed."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from bench.contracts import Brief, ClassPrior
from bench.errors import BenchError
from bench.settings import Checkpoint, InputPath, Settings

from ..common.checkpoint_names import BackboneName
from ..common.templates import Slot, list_slot_names, parse_template
from ..training.settings import TrainingSettings

BERT = "google-bert/bert-base-uncased"
RESNET_152 = "timm/resnet152.tv_in1k"
FEW_SHOT_MAX_SAMPLES = 500
FEW_SHOT_EPOCHS = 100
HYPOTHESIS_SLOTS = ("aspect", "word")
SAMPLE_HYPOTHESIS = "{question:This is} {word}."
ASPECT_HYPOTHESIS = "The author is happy with {aspect}."

Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
SequenceLength = Annotated[int, Field(ge=8)]


class TextSettings(Settings):
    checkpoint: Checkpoint = BERT
    max_length: SequenceLength = 128
    """The token limit of an input, including special tokens. Truncated gold aspects count as false negatives."""


class FineTuningSettings(TextSettings, TrainingSettings):
    """AdamW, with linear learning rate decay."""

    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["exponential", "linear"] = "linear"

    def resolve_epochs(self, sample_count: int) -> TrainingSettings:
        """Return the training settings for a train split of `sample_count` samples."""
        return self


class SizeDependentSettings(FineTuningSettings):
    """The default of `epochs` depends on the size of the train split, since few-shot splits need many more."""

    full_data_epochs: ClassVar[int]
    epochs: NonNegativeInt | None = None  # type: ignore[assignment]

    def resolve_epochs(self, sample_count: int) -> TrainingSettings:
        default_epochs = FEW_SHOT_EPOCHS if sample_count <= FEW_SHOT_MAX_SAMPLES else self.full_data_epochs
        return self.model_copy(update={"epochs": default_epochs if self.epochs is None else self.epochs})


class TaggerSettings(FineTuningSettings):
    checkpoint: Checkpoint = "FacebookAI/roberta-base"
    max_length: int = Field(default=60, ge=3)
    learning_rate: PositiveFloat = 2e-5
    batch_size: Count = 8
    epochs: NonNegativeInt = 6
    patience: Count = 3
    warmup: Fraction = 0.1


class DtcaSettings(TaggerSettings):
    backbone: BackboneName = "google/vit-base-patch16-224-in21k"
    train_backbone: bool = True
    text_weight: NonNegativeFloat = 0.6
    transport_weight: NonNegativeFloat = 0.6
    batch_size: Count = 4
    epochs: NonNegativeInt = 20
    patience: Count = 20
    warmup: Fraction = 0


class AomSettings(FineTuningSettings):
    clip_value = 5.0

    checkpoint: Checkpoint = "facebook/bart-base"
    backbone: BackboneName = RESNET_152
    parser: Checkpoint = "en_core_web_sm"
    """A spaCy pipeline with a tagger and a parser: the name of an installed package, or a directory."""
    lexicon: InputPath | None = None
    """A SenticNet file, with a word and its polarity score on each line."""
    beams: Count = 4
    learning_rate: PositiveFloat = 7.5e-5
    batch_size: Count = 16
    epochs: NonNegativeInt = 35
    warmup: Fraction = 0.1


class DqpsaSettings(FineTuningSettings):
    betas = (0.9, 0.98)

    backbone: BackboneName = "timm/vit_gigantic_patch14_clip_224.laion2b"
    threshold: float = Field(default=0.5, gt=0, lt=1)
    contrastive_weight: NonNegativeFloat = 1
    matching_weight: NonNegativeFloat = 1
    learning_rate: PositiveFloat = 2e-5
    weight_decay: NonNegativeFloat = 0.05
    batch_size: Count = 48
    epochs: NonNegativeInt = 20
    schedule: Literal["exponential", "linear"] = "exponential"
    decay: float = Field(default=1, gt=0, le=1)


class TomBertSettings(SizeDependentSettings):
    clip_norm = 1.0
    full_data_epochs = 8

    backbone: BackboneName = RESNET_152
    max_length: SequenceLength = 64
    learning_rate: PositiveFloat = 5e-5
    warmup: Fraction = 0.1


class EfCatrBertSettings(FineTuningSettings):
    clip_norm = 1.0

    captioner: Checkpoint = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """Generates captions for the images of a task that has none."""
    max_length: SequenceLength = 80
    learning_rate: PositiveFloat = 5e-5
    weight_decay: NonNegativeFloat = 0
    batch_size: Count = 16
    epochs: NonNegativeInt = 6


class LxmertSettings(SizeDependentSettings):
    full_data_epochs = 4

    checkpoint: Checkpoint = "unc-nlp/lxmert-base-uncased"
    """An LXMERT checkpoint, or a BERT checkpoint, which initialises only the text layers."""
    regions: InputPath | None = None
    """A directory with an .npz file for each image: `features`, and `boxes` scaled to [0, 1]."""
    backbone: BackboneName = "timm/resnet101.tv_in1k"
    """Computes a grid of features if `regions` is not set."""
    learning_rate: PositiveFloat = 5e-5


class TwoViewSettings(FineTuningSettings):
    backbone: BackboneName = "timm/resnet101.tv_in1k"
    scene_backbone: BackboneName = "timm/resnet50.a1_in1k"
    glove: InputPath | None = None
    """A 300-dimensional GloVe file. Without it, word vectors are derived from `checkpoint`'s input embeddings."""
    max_length: SequenceLength = 100
    """The word limit of an input."""
    schedule: Literal["exponential", "linear"] = "exponential"
    decay: float = Field(default=1, gt=0, le=1)


class MvanSettings(SizeDependentSettings, TwoViewSettings):
    full_data_epochs = 20

    hops: NonNegativeInt = 3
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0


class MgnnsSettings(TwoViewSettings):
    image_size: int = Field(default=448, ge=32)
    train_backbone: bool = True
    learning_rate: PositiveFloat = 5e-5
    weight_decay: NonNegativeFloat = 1e-5
    batch_size: Count = 4
    epochs: NonNegativeInt = 10


class ProbeSettings(TextSettings):
    checkpoint: Checkpoint = "sentence-transformers/all-mpnet-base-v2"
    backbone: BackboneName = "timm/vit_base_patch16_clip_224.openai"
    inputs: Literal["both", "text", "picture"] = "both"
    c_values: tuple[PositiveFloat, ...] = Field(default=(0.1, 1, 10, 100, 1000), min_length=1)
    """Candidate inverse regularisation strengths. One is selected on dev."""


def _validate_hypothesis(template: str) -> str:
    parse_template(template, HYPOTHESIS_SLOTS)
    return template


class PlusSettings(TextSettings):
    checkpoint: Checkpoint = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
    layers: Count = 20
    """The number of lower layers of `checkpoint` that are loaded."""
    pooling: tuple[Literal["last", "mean", "hypothesis"], ...] = Field(("last", "mean", "hypothesis"), min_length=1)
    """The text features: the state of the hypothesis's last word, the mean of all states, and that of its own."""
    hypothesis: Annotated[str, Field(min_length=1), AfterValidator(_validate_hypothesis)] | None = None
    backbone: Checkpoint = "google/siglip-base-patch16-224"
    image_size: int = Field(default=160, ge=32)
    inputs: Literal["both", "text"] = "both"
    c: PositiveFloat = 4
    """The inverse regularisation strength."""
    unlabelled: int = Field(default=200, ge=0)
    """The maximum number of unlabelled training samples for the class prior estimate. 0 gives a uniform prior."""
    class_prior: ClassPrior = "estimated"
    """The adapter applies it, so that it can widen the shrinkage for a head that is fitted on few rows."""
    tagger: TaggerSettings = Field(default_factory=TaggerSettings)

    def parse_hypothesis(self, brief: Brief) -> list[str | Slot]:
        """Return the parts of the hypothesis for the task in `brief`, with every slot filled except {aspect}."""
        words = list(brief.label_words.values())
        word = "positive" if "positive" in words else words[-1]
        default = SAMPLE_HYPOTHESIS
        if brief.kind == "aspect":
            default = (
                ASPECT_HYPOTHESIS if word == "positive" and not brief.question else "{aspect}: " + SAMPLE_HYPOTHESIS
            )
        template = self.hypothesis or default
        parts = parse_template(template, HYPOTHESIS_SLOTS, brief.question)
        if ("aspect" in list_slot_names(parts)) != (brief.kind == "aspect"):
            raise BenchError(
                f"`hypothesis` {template!r} is invalid for a task of kind {brief.kind!r}: {{aspect}} is required for"
                " aspect tasks and not allowed for others. Use `per_task` to set it for each task."
            )
        return [word if isinstance(part, Slot) and part.name == "word" else part for part in parts]
