"""Copies host tensors to a device without waiting for it."""

import torch
from torch import Tensor


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy from the host to CUDA is queued, so the host can prepare the next kernels.

    `torch.tensor(..., device=device)` and a plain `to` wait for all queued kernels.
    """
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
