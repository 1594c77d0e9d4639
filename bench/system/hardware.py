"""Selects the device and precision. The result is cached, so that planning a grid does not import torch."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

lazy import torch

from bench.contracts import Precision
from bench.errors import BenchError
from bench.system.files import get_cache_directory, read_json_cache, write_text
from bench.system.hashing import hash_values


@dataclass(frozen=True)
class Hardware:
    device: str
    name: str
    precision: Precision
    """The fastest precision that is numerically safe for training on this device."""


def get_cpu_name(cpuinfo_file: Path = Path("/proc/cpuinfo")) -> str:
    """Return the CPU's name with its family and model numbers, from `cpuinfo_file` if that exists.

    The numbers are needed because virtual machines give different processors one name, such as "AMD EPYC".
    """
    text = cpuinfo_file.read_text() if cpuinfo_file.exists() else ""
    fields = dict(re.findall(r"^(cpu family|model|model name)\s*: (.+)", text, re.MULTILINE))
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    numbers = [f"{key.removeprefix('cpu ')} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    return " ".join([fields["model name"], *numbers])


def detect_hardware(device: str, *, refresh: bool = False) -> Hardware:
    """Return the hardware that `device`, such as "auto" or "cuda:1", selects. `refresh` bypasses the cache."""
    machine_key = hash_values(
        device,
        platform.node(),
        get_cpu_name(),
        os.cpu_count(),
        version("torch"),
        os.environ.get("CUDA_VISIBLE_DEVICES"),
        sorted(path.name for path in Path("/dev").glob("nvidia[0-9]*")),
    )
    cache_file = get_cache_directory() / "hardware" / f"{machine_key[:24]}.json"
    if not refresh and (cached := read_json_cache(cache_file)):
        return Hardware(**cached)
    hardware = _probe_device(device)
    write_text(cache_file, json.dumps(asdict(hardware)))
    return hardware


def check_precision(hardware: Hardware, precision: Precision) -> None:
    """Raise `BenchError` if `precision` is bfloat16 and `hardware` is a GPU without bfloat16 kernels."""
    if precision == "bfloat16" and hardware.device.startswith("cuda") and hardware.precision != "bfloat16":
        raise BenchError(
            f"bfloat16 requires a GPU of compute capability 8.0 or higher, and {hardware.device} ({hardware.name}) is"
            ' older. Set `precision` to "float32" or "float16", or select another GPU.'
        )


def _probe_device(device: str) -> Hardware:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    if device == "cpu":
        # Without AVX-512 BF16, bfloat16 is emulated and slower than float32.
        return Hardware(device, get_cpu_name(), "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32")
    if device == "mps" and torch.mps.is_available():
        return Hardware(device, "Apple silicon", "float32")
    index = int(device.partition(":")[2] or 0)
    if device.startswith("cuda") and index < torch.cuda.device_count():
        has_bfloat16 = torch.cuda.get_device_capability(index) >= (8, 0)
        return Hardware(device, torch.cuda.get_device_name(index), "bfloat16" if has_bfloat16 else "float32")
    raise BenchError(f"device {device!r} is not available to PyTorch on this machine. Use --device auto.")
