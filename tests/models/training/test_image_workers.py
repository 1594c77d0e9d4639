import multiprocessing
import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import plan_candidate
from safetensors.torch import load_file

from bench.errors import BenchError
from bench.models.training import image_workers, trainer
from bench.models.vision.backbones import Backbone, ImageView

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are used only on Linux")


@pytest.mark.parametrize("train_backbone", [False, True])
def test_workers_do_not_change_pretrained_weights(tiny_settings, monkeypatch, train_backbone):
    pretraining = {"epochs": 2, "train_backbone": train_backbone, "batch_size": 32, "dev_share": 0.3}
    plan = plan_candidate("msap", tiny_settings("msap") | {"objectives": ["caption"], "pretraining": pretraining})
    monkeypatch.setattr(image_workers, "MIN_IMAGE_COUNT", 1)
    monkeypatch.setattr(image_workers, "BUFFER_IMAGE_COUNT", 5)
    decode_images = Backbone.decode_images

    def train_weights(worker_count):
        directory = Path(str(worker_count))
        directory.mkdir()

        def record_process(backbone, views):
            (directory / f"{os.getpid()}.pid").touch()
            return decode_images(backbone, views)

        monkeypatch.setattr(Backbone, "decode_images", record_process)
        monkeypatch.setattr(trainer, "count_workers", lambda *_: worker_count)
        plan.pretraining.step.train_weights(directory / "weights", plan.pretraining.runtime)
        assert (directory / f"{os.getpid()}.pid").exists() == (worker_count == 0)
        return load_file(directory / "weights")

    torch.testing.assert_close(train_weights(2), train_weights(0), atol=0, rtol=0)
    assert not multiprocessing.active_children()


def test_worker_errors_reach_the_training_process(tiny_checkpoint):
    backbone = Backbone(tiny_checkpoint("test_resnet"), (1, 1))
    with image_workers.decode_in_workers(backbone, 1, image_workers.MIN_IMAGE_COUNT, 1):
        with pytest.raises(FileNotFoundError):
            backbone.decode_images([ImageView(Path("missing.jpg"))])
        (worker,) = multiprocessing.active_children()
        worker.kill()
        with pytest.raises(BenchError, match="decoding process was terminated"):
            backbone.decode_images([ImageView(None)])
    assert backbone.decode_images([ImageView(None)]).keys() == {ImageView(None)}


@pytest.mark.parametrize(("device", "process_count", "expected"), [("cpu", 1, 0), ("cuda", 1, 15), ("cuda", 4, 3)])
def test_count_workers_divides_the_cores_among_gpus(monkeypatch, device, process_count, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16, raising=False)
    assert image_workers.count_workers(torch.device(device), process_count) == expected
