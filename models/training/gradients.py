"""Computes a batch's gradients, with gradient accumulation after an out-of-memory error, and checks the losses."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from bench.errors import BenchError
from bench.system import console

from ..common.batching import is_out_of_memory
from .source import TrainingSource

# Reading a loss waits for the device, so the losses of this many steps are read together.
LOSS_CHECK_INTERVAL = 50


@dataclass(frozen=True)
class TrainingBatch[T]:
    items: Sequence[T]
    epoch: int
    inputs: object
    """The network's input for all `items`."""


class GradientAccumulator:
    """Backpropagates the batches of `source`. Each out-of-memory error halves the micro-batch size for good."""

    def __init__(self, source: TrainingSource[Any], accelerator: Accelerator) -> None:
        self.source = source
        self.accelerator = accelerator
        self.micro_batch_size: int | None = None

    def compute_gradients(self, network: nn.Module, batch: TrainingBatch[Any]) -> Tensor:
        """Set the gradients of `network` to those of its loss on `batch`, and return that loss, detached."""
        while True:
            size = min(self.micro_batch_size or len(batch.items), len(batch.items))
            try:
                if size < len(batch.items) and self.source.count_loss_terms:
                    return self._accumulate_gradients(network, batch, size, self.source.count_loss_terms)
                return self._backpropagate_loss(network(batch.inputs))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            self._halve_micro_batch(size)
            network.zero_grad()

    def get_facts(self) -> dict[str, int]:
        """Return the micro-batch size for the run record, or an empty dict if whole batches fit in memory."""
        return {"micro_batch_size": self.micro_batch_size} if self.micro_batch_size else {}

    def _accumulate_gradients(
        self, network: nn.Module, batch: TrainingBatch[Any], size: int, count_terms: Callable[[Sequence[Any]], int]
    ) -> Tensor:
        total_count = count_terms(batch.items)
        losses = [
            self._backpropagate_loss(network(self.source.collate(items, batch.epoch)) * (count / total_count))
            for items in itertools.batched(batch.items, size, strict=False)
            if (count := count_terms(items))
        ]
        return torch.stack(losses).sum()

    def _backpropagate_loss(self, loss: Tensor) -> Tensor:
        self.accelerator.backward(loss)
        return loss.detach()

    def _halve_micro_batch(self, failed_size: int) -> None:
        problem = f"the device is out of memory in training at batch size {failed_size}"
        if failed_size == 1:
            raise BenchError(f"{problem}. Use a smaller `checkpoint`, or a device with more memory.")
        if self.accelerator.num_processes > 1:  # a retry in one process would deadlock the gradient exchange
            raise BenchError(f"{problem} in each process. Lower `batch_size`, or launch more processes.")
        if not self.source.count_loss_terms:
            raise BenchError(f"{problem}, and this model's loss cannot be accumulated in parts. Lower `batch_size`.")
        self.micro_batch_size = failed_size // 2
        console.log_message(f"  Out of memory: accumulating gradients over micro-batches of {self.micro_batch_size}")


class LossChecker:
    """Detects a loss that is not finite, without synchronising with the device at every step."""

    def __init__(self) -> None:
        self._pending_losses: dict[int, Tensor] = {}

    def add_loss(self, step: int, loss: Tensor) -> None:
        """Queue the `loss` of `step`, and check the queue if it has `LOSS_CHECK_INTERVAL` entries."""
        self._pending_losses[step] = loss
        if len(self._pending_losses) >= LOSS_CHECK_INTERVAL:
            self.check_losses()

    def check_losses(self) -> None:
        """Raise `BenchError` for the first queued loss that is not finite. Call this before weights are kept."""
        losses, self._pending_losses = self._pending_losses, {}
        if losses and not torch.stack(list(losses.values())).isfinite().all():
            step, loss = next((step, loss) for step, loss in losses.items() if not loss.isfinite())
            raise BenchError(
                f'the loss is {loss.item()} at step {step}. Lower `learning_rate`, or set `precision = "float32"`.'
            )
