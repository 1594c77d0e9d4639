"""The training loop of every model. It keeps the weights with the best dev score, and resumes after interruption."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from torch import Tensor, nn

from bench.contracts import Context, Runtime
from bench.system import console
from bench.system.files import write_atomically

from ..common.batching import prefetch_results
from ..common.precision import cast_frozen_layers
from .gradients import GradientAccumulator, LossChecker, TrainingBatch
from .image_workers import count_workers, decode_in_workers
from .settings import TrainingSettings
from .source import TrainingSource as TrainingSource
from .source import create_shuffled_source as create_shuffled_source

SAVE_INTERVAL_S = 600


@dataclass
class TrainerState:
    """The progress of training. The field names are keys of the state file."""

    step: int = 0
    best_step: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    dev_scores: list[float] = field(default_factory=list)
    stale: int = 0
    """The number of consecutive dev scores below `best_score`."""

    def record_score(self, score: float, parameters: Mapping[str, Tensor]) -> bool:
        """Record the dev `score`, and return whether it is the best. If it is, `parameters` are copied.

        As in UP-MPF, a tie selects the later weights and resets the early stopping counter.
        """
        self.dev_scores.append(round(score, 2))
        if score < self.best_score:
            self.stale += 1
            return False
        self.best_score = score
        self.best_step = self.step
        self.stale = 0
        self.best_weights = {name: parameter.detach().clone() for name, parameter in parameters.items()}
        return True


class Trainer:
    """Trains a network with AdamW, in one process or under `accelerate launch`."""

    def __init__(self, settings: TrainingSettings, runtime: Runtime, seed: int) -> None:
        self.settings = settings
        self.runtime = runtime
        self.seed = seed
        # accelerate's state is global to the process, but the runs of a grid may differ in device and precision.
        AcceleratorState._reset_state(reset_partial_state=True)
        self.accelerator = Accelerator(
            cpu=runtime.device == "cpu",
            mixed_precision={"float32": "no", "bfloat16": "bf16", "float16": "fp16"}[runtime.dtype_name],
            device_placement=False,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        self.device = self.accelerator.device if self.accelerator.num_processes > 1 else torch.device(runtime.device)

    def fit(
        self,
        network: nn.Module,
        source: TrainingSource[Any],
        evaluate: Callable[[], float],
        learning_rates: Mapping[str, float | None] | None = None,
        state_file: Path | None = None,
        on_best: Callable[[], None] = lambda: None,
        *,
        save_on_evaluation: bool = True,
    ) -> dict[str, Any]:
        """Train `network`, whose forward pass returns the loss, on `source`. Return facts for the run record.

        `evaluate` returns the dev score, and `on_best` is called after each best score. `network` ends frozen, with
        the weights of the best score. `learning_rates` overrides the learning rate of the submodules that it names.
        Training resumes from `state_file`, which is written every `SAVE_INTERVAL_S` seconds and, with
        `save_on_evaluation`, at each evaluation step.
        """
        settings = self.settings
        accelerator = self.accelerator
        cast_frozen_layers(network.to(self.device), self.runtime)
        trainable = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
        steps_per_epoch = math.ceil(source.item_count / settings.batch_size)
        total_steps = (settings.steps or settings.epochs * steps_per_epoch) if trainable else 0
        state = TrainerState()
        self._accumulator = GradientAccumulator(source, accelerator)
        self._loss_checker = LossChecker()
        if total_steps:
            wrapped, optimizer = accelerator.prepare(network, self._create_optimizer(trainable, learning_rates or {}))
            if state_file and state_file.exists():
                state = self._load_state(state_file, network, optimizer)
            last_save_s = time.monotonic()
            shards = self._iterate_batches(source, steps_per_epoch, state.step, total_steps)
            batches = prefetch_results(lambda shard: TrainingBatch(*shard, source.collate(*shard)), shards)
            worker_count = count_workers(self.device, accelerator.num_processes)
            with (
                decode_in_workers(network, worker_count, source.item_count, total_steps / steps_per_epoch),
                closing(batches),
                console.show_progress("Training", total_steps, state.step) as advance,
            ):
                for batch in batches:
                    if state.stale >= settings.patience:
                        break
                    self._run_step(wrapped.train(), optimizer, batch, state.step, total_steps, steps_per_epoch)
                    state.step += 1
                    advance()
                    is_eval_step = (
                        state.step % (settings.eval_steps or steps_per_epoch) == 0 or state.step == total_steps
                    )
                    is_save_due = bool(state_file) and time.monotonic() - last_save_s > SAVE_INTERVAL_S
                    if is_eval_step or is_save_due:
                        self._loss_checker.check_losses()
                    if is_eval_step and state.step >= settings.selection_start * total_steps:
                        network.eval()
                        if state.record_score(evaluate(), trainable):
                            on_best()
                    if state_file and (is_save_due or (is_eval_step and save_on_evaluation)):
                        self._save_state(state_file, trainable, optimizer, state)
                        last_save_s = time.monotonic()
            accelerator.unwrap_model(wrapped, keep_fp32_wrapper=False).load_state_dict(state.best_weights, strict=False)
            accelerator.free_memory()
        network.eval().requires_grad_(False)
        facts = {"steps": state.step, "best_epoch": state.best_step / steps_per_epoch, "dev_scores": state.dev_scores}
        return facts | self._accumulator.get_facts()

    def _iterate_batches[T](
        self, source: TrainingSource[T], steps_per_epoch: int, first_step: int, total_steps: int
    ) -> Iterator[tuple[Sequence[T], int]]:
        """Yield this process's shard of the batch, and the epoch, for each step from `first_step`."""
        for epoch in range(first_step // steps_per_epoch, math.ceil(total_steps / steps_per_epoch)):
            items = iter(source.iterate_epoch(epoch))
            for step in range(epoch * steps_per_epoch, min((epoch + 1) * steps_per_epoch, total_steps)):
                batch = list(itertools.islice(items, self.settings.batch_size))
                if step >= first_step:
                    shard = batch[self.accelerator.process_index :: self.accelerator.num_processes]
                    # Every process must step, even if the last batch has fewer items than there are processes.
                    yield shard or batch[:1], epoch

    def _run_step(
        self,
        network: nn.Module,
        optimizer: Any,
        batch: TrainingBatch[Any],
        step: int,
        total_steps: int,
        steps_per_epoch: int,
    ) -> None:
        # Dropout is seeded by the step, so a resumed run needs no saved generator state.
        torch.manual_seed(random.Random(f"{self.seed} {step} {self.accelerator.process_index}").getrandbits(63))
        factor = self.settings.compute_learning_rate_factor(step, total_steps, step // steps_per_epoch)
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * factor
        self._loss_checker.add_loss(step, self._accumulator.compute_gradients(network, batch))
        if self.settings.clip_norm:
            self.accelerator.clip_grad_norm_(network.parameters(), self.settings.clip_norm)
        if self.settings.clip_value:
            self.accelerator.clip_grad_value_(network.parameters(), self.settings.clip_value)
        optimizer.step()
        optimizer.zero_grad()

    def _create_optimizer(
        self, trainable: Mapping[str, nn.Parameter], learning_rates: Mapping[str, float | None]
    ) -> torch.optim.AdamW:
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in trainable.items():
            override = next((rate for prefix, rate in learning_rates.items() if name.startswith(f"{prefix}.")), None)
            weight_decay = self.settings.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((override or self.settings.learning_rate, weight_decay), []).append(parameter)
        parameter_groups = [
            {"params": parameters, "peak": learning_rate, "weight_decay": weight_decay}
            for (learning_rate, weight_decay), parameters in groups.items()
        ]
        return torch.optim.AdamW(parameter_groups, betas=self.settings.betas, eps=1e-6, fused=True)

    def _save_state(self, file: Path, trainable: Mapping[str, Tensor], optimizer: Any, state: TrainerState) -> None:
        if self.accelerator.is_main_process:
            scaler_state = self.accelerator.scaler and self.accelerator.scaler.state_dict()
            with write_atomically(file) as temporary_file:
                torch.save([dict(trainable), optimizer.state_dict(), scaler_state, vars(state)], temporary_file)

    def _load_state(self, file: Path, network: nn.Module, optimizer: Any) -> TrainerState:
        weights, optimizer_state, scaler_state, state = torch.load(file, map_location=self.device, weights_only=True)
        network.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(optimizer_state)
        if scaler_state:
            self.accelerator.scaler.load_state_dict(scaler_state)
        console.log_message(f"Resuming at step {state['step']}")
        return TrainerState(**state)


def fit_on_task(
    network: nn.Module,
    settings: TrainingSettings,
    context: Context,
    source: TrainingSource[Any],
    evaluate: Callable[[], float],
    learning_rates: Mapping[str, float | None] | None = None,
) -> dict[str, Any]:
    """Train `network` in the run that `context` describes, cast it for inference, and return facts for the record.

    Training resumes from `context.scratch`. See `Trainer` for `settings`, `source`, `evaluate` and `learning_rates`.
    """
    state_file = context.scratch and context.scratch / _get_file_name(network)
    trainer = Trainer(settings, context.runtime, context.seed)
    # A task's evaluations are too frequent to write the state file at each one.
    facts = trainer.fit(network, source, evaluate, learning_rates, state_file, save_on_evaluation=False)
    cast_frozen_layers(network, context.runtime)
    return facts


def save_weights(network: nn.Module, directory: Path) -> None:
    """Write the state dict of `network` into `directory`, in a file that is named after its class."""
    torch.save(network.state_dict(), directory / _get_file_name(network))


def load_weights(network: nn.Module, directory: Path, runtime: Runtime) -> None:
    """Load the file that `save_weights` wrote into `directory`, then freeze `network` and cast it for `runtime`."""
    network.load_state_dict(torch.load(directory / _get_file_name(network), "cpu", weights_only=True, mmap=True))
    cast_frozen_layers(network.to(runtime.device).eval().requires_grad_(False), runtime)


def _get_file_name(network: nn.Module) -> str:
    return f"{type(network).__name__}.pt"
