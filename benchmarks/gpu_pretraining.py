"""The MSAP row of gpu.py: pre-training from image files, against the same loop on tensors on the device."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import random_models
import synthetic_posts
import torch
from gpu_measurement import BenchmarkOptions, describe_timer, measure_device_flops
from torch.utils.flop_counter import FlopCounterMode

from bench.models.common.precision import create_autocast
from bench.models.prompt.alignment import AlignmentTrainer
from bench.models.prompt.base_settings import AlignmentSettings
from bench.models.prompt.network import PromptBatch
from bench.models.training.trainer import TrainingSource
from bench.system.timer import Timer

STEP_COUNT = 80
# The first steps allocate memory and empty the prefetch queue, so they are not timed.
UNTIMED_STEP_COUNT = 8
IMAGES_PER_OBJECTIVE = 1200
# The preset's values, which pretrain-small overrides to suit a CPU.
FULL_SIZE_FIELDS = ("learning_rate", "train_backbone", "dropout", "image_tokens", "batch_size")


@dataclass
class TrainingTrace:
    """Records the batches and losses of a network, and times its steps from `first_timed_step` until the last."""

    timer: Timer
    first_timed_step: int
    step_count: int
    batches: list[PromptBatch] = field(default_factory=list)
    losses: list[torch.Tensor] = field(default_factory=list)

    def record_batch(self, _network: object, inputs: tuple[PromptBatch]) -> None:
        if len(self.batches) == self.first_timed_step:
            self.timer.__enter__()
        elif len(self.batches) == self.step_count - 1:
            self.timer.__exit__(None)
        self.batches.append(inputs[0])

    def record_loss(self, _network: object, _inputs: object, loss: torch.Tensor) -> None:
        self.losses.append(loss.detach())

    def compute_image_rate(self) -> float:
        """Return the images per second of the timed steps."""
        return sum(len(batch.views) for batch in self.batches[self.first_timed_step : -1]) / self.timer.elapsed_s


class PretrainingBenchmark:
    def __init__(self, options: BenchmarkOptions) -> None:
        self.options = options
        self.step_count, self.first_timed_step = (3, 1) if options.tiny else (STEP_COUNT, UNTIMED_STEP_COUNT)
        pretraining: dict[str, Any] = {name: AlignmentSettings.model_fields[name].default for name in FULL_SIZE_FIELDS}
        pretraining |= {"steps": self.step_count, "eval_steps": self.step_count}
        settings: dict[str, Any] = {"corpus": "pretrain-small"}
        if not options.data_directory:
            directory = options.scratch_directory
            settings = random_models.save_msap_encoders(directory, tiny=options.tiny)
            settings["corpus"] = synthetic_posts.write_corpus(directory, 18 if options.tiny else IMAGES_PER_OBJECTIVE)
            pretraining |= (
                {"batch_size": 2, "image_tokens": 2, "dev_share": 0.3} if options.tiny else {"dev_share": 0.02}
            )
        plan = options.plan_candidate(settings | {"pretraining": pretraining}, {"demo-coarse": {}}).pretraining
        self.settings, self.runtime = plan.step, plan.runtime

    def train_from_files(self) -> TrainingTrace:
        """Run the pre-training as `bench pretrain` does."""
        alignment, trace = self._create_trainer()
        alignment.train_weights()
        return trace

    def train_from_tensors(self, batches: list[PromptBatch]) -> TrainingTrace:
        """Run the same training loop on `batches`, whose pixels are on the device."""
        alignment, trace = self._create_trainer()
        batch_size = self.settings.batch_size
        item_count = alignment.index.count_train_items()
        steps_per_epoch = -(-item_count // batch_size)
        source = TrainingSource(
            item_count,
            lambda epoch: range(item_count),
            lambda indices, epoch: batches[epoch * steps_per_epoch + indices[0] // batch_size],
        )
        alignment.trainer.fit(alignment.network, source, lambda: 0)
        return trace

    def count_flops_per_image(self, batch: PromptBatch) -> float:
        """Return the FLOPs of the forward and backward passes on `batch`, divided by its number of images."""
        network = self._create_trainer()[0].network.to(self.runtime.device).train()
        with FlopCounterMode(display=False) as counter:
            with create_autocast(self.runtime):
                loss = network(batch)
            loss.backward()
        return counter.get_total_flops() / len(batch.views)

    def _create_trainer(self) -> tuple[AlignmentTrainer, TrainingTrace]:
        """Return a new trainer, which has no state to resume from, and the trace of its network."""
        directory = Path(tempfile.mkdtemp(dir=self.options.scratch_directory))
        index_file = self.options.scratch_directory / "index.sqlite"  # the corpus is indexed only once
        if index_file.exists():
            (directory / index_file.name).hardlink_to(index_file)
        alignment = AlignmentTrainer(self.settings, directory / "weights.safetensors", self.runtime)
        if not index_file.exists():
            index_file.hardlink_to(directory / index_file.name)
        trace = TrainingTrace(Timer(self.runtime.device), self.first_timed_step, self.step_count)
        alignment.network.register_forward_pre_hook(trace.record_batch)
        alignment.network.register_forward_hook(trace.record_loss)
        return alignment, trace


def measure_pretraining(options: BenchmarkOptions) -> None:
    """Print MSAP's pre-training rate from files and from tensors, the agreement of their losses, and the floor."""
    benchmark = PretrainingBenchmark(options)
    stand_ins = f"Stand-ins: {'tiny ' if options.tiny else ''}random weights, and synthetic JPEGs and captions."
    print(
        "Real encoders. pretrain-small stands in for the corpus." if options.data_directory else stand_ins, flush=True
    )
    # This first run also lets cuDNN select its kernels for each batch size, and fills the page cache.
    batches = [
        replace(batch, pixels={view: pixels.to(benchmark.runtime.device) for view, pixels in batch.pixels.items()})
        for batch in benchmark.train_from_files().batches
    ]
    from_tensors, from_files = benchmark.train_from_tensors(batches), benchmark.train_from_files()
    file_rate, tensor_rate = from_files.compute_image_rate(), from_tensors.compute_image_rate()
    loss_difference = (torch.stack(from_files.losses) - torch.stack(from_tensors.losses)).abs().max()
    print(
        f"msap, pre-training: {file_rate:.0f} images/s from files in the page cache, which is"
        f" {file_rate / tensor_rate:.0%} of the {tensor_rate:.0f} images/s from tensors on the device. The losses of"
        f" {len(batches)} steps differ by at most {loss_difference:.2g}.{describe_timer(from_files.timer)}",
        flush=True,
    )
    peak_flops = measure_device_flops(benchmark.runtime)
    floor_rate = peak_flops / benchmark.count_flops_per_image(batches[0])
    print(
        f"msap, pre-training: {floor_rate / file_rate:.1f}x the floor, which is {floor_rate:.0f} images/s"
        f" (at {peak_flops / 1e12:.0f} TFLOP/s).",
        flush=True,
    )
    benchmark.step_count = min(benchmark.step_count, 2 * UNTIMED_STEP_COUNT)
    benchmark.settings = benchmark.settings.model_copy(update={"steps": benchmark.step_count})
    options.write_profile("msap", benchmark.train_from_files)
