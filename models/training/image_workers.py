"""Decodes a network's training images in worker processes, so that a GPU does not wait for them.

Only decoding moves to the workers. Sampling, collation and the feature cache stay in the training process, so the
batches are the same as without workers. The workers are forked: the other start methods import the user's main script
again, and would pickle the backbone with its weights. They never use the GPU.
"""

import gc
import itertools
import math
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from bench.errors import BenchError

from ..common.batching import is_out_of_memory
from ..vision.backbones import Backbone, ImageView, Pixels

MAX_WORKER_COUNT = 16
# Starting the workers takes longer than decoding fewer images in threads.
MIN_IMAGE_COUNT = 2000
BUFFER_IMAGE_COUNT = 256

Buffers = dict[Backbone, NDArray[np.uint8]]
"""For each backbone, [BUFFER_IMAGE_COUNT, size, size, 3] pixels in memory that all processes share."""

_worker_buffers: Buffers = {}


def count_workers(device: torch.device, process_count: int) -> int:
    """Return the number of workers for each of `process_count` training processes. It is 0 unless `device` is CUDA."""
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    return max(min((os.process_cpu_count() or 1) // process_count - 1, MAX_WORKER_COUNT), 0)


@contextmanager
def decode_in_workers(network: nn.Module, worker_count: int, item_count: int, epoch_count: float) -> Iterator[None]:
    """Within the block, the backbones of `network` decode images in `worker_count` processes.

    Training reads `item_count` items `epoch_count` times. No worker starts if that needs few images to be decoded.
    """
    backbones = [module for module in network.modules() if isinstance(module, Backbone)]
    image_count = item_count * sum(epoch_count if backbone.feature_cache is None else 1 for backbone in backbones)
    with ExitStack() as stack:
        if worker_count and backbones and image_count >= MIN_IMAGE_COUNT:
            pool = _DecoderPool(backbones, worker_count)
            stack.callback(pool.executor.shutdown, cancel_futures=True)
            for backbone in backbones:  # an instance attribute shadows the method
                vars(backbone)["decode_images"] = partial(pool.decode_images, backbone)
                stack.callback(vars(backbone).pop, "decode_images")
        yield


class _DecoderPool:
    def __init__(self, backbones: Sequence[Backbone], worker_count: int) -> None:
        self.worker_count = worker_count
        self.buffers: Buffers = {backbone: _allocate_buffer(backbone.image_size) for backbone in backbones}
        self.buffer_lock = threading.Lock()  # training and evaluation prefetch in separate threads
        self.executor = ProcessPoolExecutor(
            worker_count, multiprocessing.get_context("fork"), _initialize_worker, (self.buffers,)
        )
        gc.collect()  # a worker would crash if it freed an inherited CUDA tensor
        # Python warns about every fork of a process with threads. The workers use no lock of CUDA's threads.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.executor.submit(os.getpid).result()  # the first task starts all workers

    def decode_images(self, backbone: Backbone, views: Sequence[ImageView]) -> Pixels:
        """Return what `Backbone.decode_images` returns for `views`, but on the device of `backbone`."""
        uncached_views = [view for view in dict.fromkeys(views) if view not in (backbone.feature_cache or ())]
        buffer = self.buffers[backbone]
        with torch.cuda.device_of(backbone.mean):
            shape = len(uncached_views), *buffer.shape[1:]
            pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=backbone.mean.is_cuda)
            for start in range(0, len(uncached_views), len(buffer)):
                chunk = uncached_views[start : start + len(buffer)]
                with self.buffer_lock:
                    self._fill_buffer(backbone, chunk)
                    pixels.numpy()[start : start + len(chunk)] = buffer[: len(chunk)]
            try:
                pixels = pixels.to(backbone.mean.device, non_blocking=True)
            except RuntimeError as error:  # the backbone then copies them, within the training step's retry
                if not is_out_of_memory(error):
                    raise
        return dict(zip(uncached_views, pixels, strict=True))

    def _fill_buffer(self, backbone: Backbone, views: Sequence[ImageView]) -> None:
        backbone_index = list(self.buffers).index(backbone)
        task_size = math.ceil(len(views) / self.worker_count)
        try:
            futures = [
                self.executor.submit(_decode_into_buffer, backbone_index, index * task_size, task_views)
                for index, task_views in enumerate(itertools.batched(views, task_size, strict=False))
            ]
            wait(futures)  # after an error too, no task may write to the buffer later
            for future in futures:
                future.result()
        except BrokenProcessPool:
            raise BenchError("an image decoding process was terminated, possibly by the out-of-memory killer") from None


def _allocate_buffer(image_size: int) -> NDArray[np.uint8]:
    """Return an anonymous shared mapping. Unlike a shared tensor, it is not limited by a container's small /dev/shm."""
    shape = BUFFER_IMAGE_COUNT, image_size, image_size, 3
    return np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)


def _initialize_worker(buffers: Buffers) -> None:
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the training process handles it, and shuts the pool down
    torch.set_num_threads(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker_buffers.update(buffers)


def _exit_with_parent() -> None:
    """Exit when the training process is killed. An orphaned worker would keep its GPU memory allocated."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _decode_into_buffer(backbone_index: int, start: int, views: Sequence[ImageView]) -> None:
    # This process has the feature cache as it was at the fork, which is a subset of the training process's.
    backbone, buffer = list(_worker_buffers.items())[backbone_index]
    pixels = backbone.decode_images(views)
    for index, view in enumerate(views, start):
        buffer[index] = pixels[view].numpy()
