"""The settings of the training loop."""

from typing import ClassVar, Literal

from pydantic import Field

from bench.settings import Settings


class TrainingSettings(Settings):
    """AdamW and its learning rate schedule. The defaults are UP-MPF's, with the middle of its learning rate range."""

    betas: ClassVar[tuple[float, float]] = (0.9, 0.999)
    clip_norm: ClassVar[float | None] = None
    clip_value: ClassVar[float | None] = None

    learning_rate: float = Field(default=3e-5, gt=0)
    weight_decay: float = Field(default=5e-4, ge=0)
    """Not applied to biases and normalisation parameters."""
    batch_size: int = Field(default=32, ge=1)
    epochs: int = Field(default=100, ge=0)
    steps: int | None = Field(default=None, ge=1)
    """The total number of optimizer steps. It overrides `epochs`."""
    eval_steps: int | None = Field(default=None, ge=1)
    """The number of steps between evaluations on dev. The default is one epoch."""
    selection_start: float = Field(default=0, ge=0, le=1, exclude_if=lambda value: value == 0)
    """The fraction of steps before which dev is not evaluated. The value 0 is excluded from a run's identity."""
    patience: int = Field(default=40, ge=1)
    """Early stopping: training ends after this many consecutive dev scores below the best."""
    schedule: Literal["exponential", "linear"] = "exponential"
    decay: float = Field(default=0.99, gt=0, le=1)
    """The factor by which the exponential schedule multiplies the learning rate after each epoch."""
    warmup: float = Field(default=0, ge=0, lt=1)
    """The fraction of steps over which the learning rate increases linearly from zero."""

    def compute_learning_rate_factor(self, step: int, total_steps: int, epoch: int) -> float:
        """Return the multiplier of the peak learning rate at `step` of `total_steps`, which is in `epoch`."""
        warmup_steps = self.warmup * total_steps
        if step < warmup_steps:
            return min(1, (step + 1) / warmup_steps)
        if self.schedule == "exponential":
            return self.decay**epoch
        return (total_steps - step) / (total_steps - warmup_steps)
