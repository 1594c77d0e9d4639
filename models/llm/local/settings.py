"""The settings of a checkpoint that runs in this process."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationInfo, model_validator

from bench.settings import Checkpoint, InputPath

from ...corpus.settings import CorpusChoice, resolve_corpus_settings
from ...training.settings import TrainingSettings
from ..settings import DEFAULT_VOTE_TEMPERATURE, InContextSettings, create_optional_field


class ProjectorSettings(TrainingSettings):
    """The settings for training the visual prefix's projector, so that the frozen language model generates captions."""

    checkpoint: Checkpoint
    quantization: Literal["4bit", "8bit"] | None = None
    vision_encoder: Checkpoint
    corpus: str
    captions: InputPath
    dev_share: float = Field(default=0.1, gt=0, lt=1)
    seed: int = 34
    learning_rate: float = Field(default=1e-3, gt=0)
    epochs: int = Field(default=3, ge=1)
    patience: int = Field(default=2, ge=1)


class LocalSettings(InContextSettings):
    """The settings of a checkpoint that runs in this process."""

    transport_fields = frozenset({"batch_size", "device_map"})

    checkpoint: Checkpoint
    quantization: Literal["4bit", "8bit"] | None = None
    device_map: Literal["auto", "balanced", "sequential"] | None = None
    batch_size: int | None = Field(default=None, ge=1)
    fast: bool = True
    """False selects transformers' `generate` on complete prompts, which encodes the demonstrations for each sample."""
    calibrate: bool | None = None
    """Whether to remove the model's bias among label words. The default is true for constrained decoding."""
    image_splitting: bool = False
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = create_optional_field(None)
    """The sampling temperature. The default is 0, which is greedy decoding, unless `vote_count` is above 1."""
    template_arguments: dict[str, JsonValue] | None = create_optional_field(None)
    """Variables for the chat template, such as `reasoning_effort`."""

    vision_encoder: Checkpoint = "google/vit-base-patch16-224"
    projector: Literal["trained", "random"] = "trained"
    corpus: CorpusChoice = None
    pretraining: ProjectorSettings | None = None

    def get_temperature(self) -> float:
        """Return the temperature at which tokens are sampled, or 0 for greedy decoding."""
        if self.temperature is not None:
            return self.temperature
        return DEFAULT_VOTE_TEMPERATURE if self.vote_count > 1 else 0

    @model_validator(mode="before")
    @classmethod
    def _assemble_pretraining(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Return `values` with a `pretraining` table that includes the corpus and the checkpoints, or with None."""
        corpus = values.get("corpus")
        overrides = values.get("pretraining", {})
        if values.get("picture") != "prefix" or values.get("projector") == "random" or not corpus:
            return values | {"pretraining": None}
        if not (isinstance(corpus, str | dict) and isinstance(overrides, dict)):
            raise ValueError("`corpus` must be a name or a table, and `pretraining` must be a table")
        corpus_values = {
            key: value
            for key, value in resolve_corpus_settings(corpus, info).items()
            if key in ("corpus", "captions", "dev_share")
        }
        inherited = {key: values.get(key, cls.model_fields[key].default) for key in ("quantization", "vision_encoder")}
        inherited["checkpoint"] = values.get("checkpoint")
        return values | {"pretraining": corpus_values | overrides | inherited}

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.calibrate and self.decoding == "free":
            raise ValueError(
                '`calibrate` adjusts label likelihoods, so it requires decoding = "constrained", not "free"'
            )
        if self.vote_count > 1 and self.temperature == 0:
            raise ValueError(
                f"`vote_count` is {self.vote_count}, but with temperature = 0 all votes are equal. Raise `temperature`."
            )
        if self.picture == "prefix" and self.layout != "completion":
            raise ValueError(f'picture = "prefix" requires layout = "completion", but `layout` is {self.layout!r}')
        return self

    @model_validator(mode="after")
    def _validate_template_options(self) -> Self:
        arguments = self.template_arguments or {}
        if self.layout == "completion" and (self.reasoning == "native" or arguments):
            setting = 'reasoning = "native"' if self.reasoning == "native" else "`template_arguments`"
            raise ValueError(
                f'{setting} requires the chat template, but `layout` is "completion". Set layout = "turns".'
            )
        for name in ("enable_thinking", "thinking"):
            if isinstance(value := arguments.get(name), bool) and value != (self.reasoning == "native"):
                raise ValueError(
                    f'`template_arguments.{name}` contradicts reasoning = "{self.reasoning}".'
                    ' Remove it, and set `reasoning` to "native" or "off".'
                )
        return self
