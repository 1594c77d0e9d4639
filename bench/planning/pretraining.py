"""Runs a model's pre-training step once, and caches its weights."""

import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from bench.contracts import Pretraining, Runtime
from bench.system.console import log_message
from bench.system.files import get_cache_directory, write_text
from bench.system.kernels import use_reproducible_kernels


def is_main_process() -> bool:
    """Return whether this process writes results. Under `accelerate launch`, only rank 0 does."""
    return os.environ.get("RANK", "0") == "0"


@dataclass(frozen=True)
class CachedPretraining:
    step: Pretraining
    runtime: Runtime
    identity: str

    @property
    def weights_file(self) -> Path:
        return get_cache_directory() / "pretrained" / self.identity[:16] / "weights.safetensors"

    @property
    def scores_file(self) -> Path:
        return self.weights_file.with_name("scores.json")

    @property
    def is_cached(self) -> bool:
        return self.weights_file.exists() and self.scores_file.exists()

    def ensure_trained(self) -> dict[str, float]:
        """Train unless the weights are cached, and return the held-out scores."""
        directory = self.weights_file.parent
        directory.mkdir(parents=True, exist_ok=True)
        lock_file = directory / "lock"
        with FileLock(lock_file) if is_main_process() else nullcontext():
            if self.is_cached:
                return dict(json.loads(self.scores_file.read_bytes()))
            if is_main_process():
                log_message(f"Pre-training into {directory}")
            with use_reproducible_kernels(self.runtime.device):
                scores = dict(self.step.train_weights(self.weights_file, self.runtime))
            if is_main_process():
                write_text(self.scores_file, json.dumps(scores))
                for state_path in set(directory.iterdir()) - {self.scores_file, self.weights_file, lock_file}:
                    if state_path.is_dir(follow_symlinks=False):
                        shutil.rmtree(state_path)
                    else:
                        state_path.unlink()
            return scores
