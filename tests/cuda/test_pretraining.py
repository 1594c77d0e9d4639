from pathlib import Path

import pytest
import torch
from helpers import plan_candidate

from bench.models.prompt.alignment import AlignmentTrainer
from bench.models.training import image_workers, trainer


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("train_backbone", [False, True])
def test_workers_do_not_change_the_losses(device, tiny_settings, monkeypatch, train_backbone, precision):
    settings = tiny_settings("msap") | {"pretraining": {"steps": 6, "train_backbone": train_backbone}}
    plan = plan_candidate("msap", settings, device=device, precision=precision).pretraining
    monkeypatch.setattr(image_workers, "MIN_IMAGE_COUNT", 1)

    def train_weights(worker_count):
        monkeypatch.setattr(trainer, "count_workers", lambda *_: worker_count)
        Path(str(worker_count)).mkdir()
        alignment = AlignmentTrainer(plan.step, Path(str(worker_count), "weights"), plan.runtime)
        losses, pixel_devices = [], set()

        def record_step(_network, inputs, loss):
            losses.append(loss.item())
            pixel_devices.update(pixels.device.type for pixels in inputs[0].pixels.values())

        alignment.network.register_forward_hook(record_step)
        alignment.train_weights()
        assert pixel_devices == {torch.device(device).type if worker_count else "cpu"}
        return losses

    expected = train_weights(0)
    assert len(expected) == 6
    assert train_weights(3) == pytest.approx(expected, rel=1e-4 if precision == "float32" else 1e-2)
