"""The settings of LoRA tuning (arXiv:2106.09685)."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bench.settings import Checkpoint

from ..training.settings import TrainingSettings
from .local.settings import LocalSettings


class Tuning(TrainingSettings):
    """The LoRA hyperparameters, and the training defaults for them."""

    clip_norm = 1.0

    rank: int = Field(default=16, ge=1)
    alpha: int = Field(default=32, gt=0)
    dropout: float = Field(default=0, ge=0, lt=1)
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    batch_size: int = Field(default=8, ge=1)
    epochs: int = Field(default=3, ge=1)
    schedule: Literal["exponential", "linear"] = "linear"
    warmup: float = Field(default=0.05, ge=0, lt=1)


class LoraSettings(LocalSettings):
    """The settings of a local model with a PEFT adapter, which is either trained or loaded."""

    checkpoint: Checkpoint = "HuggingFaceTB/SmolLM2-135M-Instruct"
    shots: int | None = Field(default=0, ge=0)
    calibrate: bool | None = False
    tuning: Tuning = Field(default_factory=Tuning)
    adapter: Checkpoint | None = None
    """An existing PEFT adapter. If it is set, it is loaded and nothing is trained."""

    @model_validator(mode="after")
    def _validate_lora_support(self) -> Self:
        if self.picture == "prefix":
            raise ValueError('LoRA does not support picture = "prefix". Set `picture` to "native" or "caption".')
        if self.reasoning != "off" and not self.adapter:
            raise ValueError(
                f'LoRA tunes on answers without reasoning, but `reasoning` is "{self.reasoning}".'
                ' Set reasoning = "off", or load an `adapter` that was trained to reason.'
            )
        if self.device_map and not self.adapter:
            raise ValueError(
                f"LoRA tuning requires the model on one device, but `device_map` is {self.device_map!r}."
                ' Remove `device_map`, and set quantization = "4bit" if the model does not fit.'
            )
        return self
