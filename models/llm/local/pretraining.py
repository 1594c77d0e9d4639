"""The pre-training step of the visual prefix. Importing this module does not import torch."""

from collections.abc import Mapping
from pathlib import Path

from bench.contracts import Pretraining, Runtime

from .settings import ProjectorSettings
lazy from .projector_training import train_projector


class ProjectorTraining(ProjectorSettings, Pretraining):
    """Trains the projector of the visual prefix. The class name and the fields are part of the weights' cache key."""

    @classmethod
    def from_settings(cls, settings: ProjectorSettings) -> ProjectorTraining:
        """Return the step with the values of `settings`, which are already validated and have resolved paths."""
        return cls.model_construct(**dict(settings))

    def list_checkpoints(self) -> tuple[str, ...]:
        return self.checkpoint, self.vision_encoder

    def train_weights(self, weights_file: Path, runtime: Runtime) -> Mapping[str, float]:
        return train_projector(self, weights_file, runtime)
