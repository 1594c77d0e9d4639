"""The state of the global random generators that an adapter can use."""

import random
from dataclasses import dataclass
from typing import Any, Self

lazy import numpy as np
lazy import torch


@dataclass(frozen=True)
class RandomState:
    python_state: Any
    numpy_state: Any
    device: str | None
    torch_states: tuple[Any, ...]
    """That of the CPU, followed by that of `device` if it is an accelerator. It is empty without a `device`."""

    @classmethod
    def capture(cls, device: str | None) -> Self:
        """Return the current state. `device` is None for a model that does not use torch."""
        torch_states = [torch.get_rng_state()] if device else []
        if device not in (None, "cpu"):
            torch_states.append(torch.get_device_module(device).get_rng_state(device))
        return cls(random.getstate(), np.random.get_state(), device, tuple(torch_states))

    def restore(self) -> None:
        """Set the generators to this state."""
        random.setstate(self.python_state)
        np.random.set_state(self.numpy_state)
        if self.device:
            torch.set_rng_state(self.torch_states[0])
        if self.device not in (None, "cpu"):
            torch.get_device_module(self.device).set_rng_state(self.torch_states[1], self.device)
