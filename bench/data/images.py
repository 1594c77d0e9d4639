"""Hashes image files, and applies the tolerance for missing ones."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

lazy from PIL.Image import Image

from bench.contracts import Sample
from bench.errors import BenchError
from bench.system.hashing import hash_file, hash_files, hash_values
lazy from bench import pictures

MAX_MISSING_SHARE = 0.1
# Checking that a JPEG decodes is faster at a reduced size.
_VALIDATION_SIZE = 32


@dataclass(frozen=True)
class ImageScan[T: Sample]:
    samples: tuple[T, ...]
    """The scanned samples, with None instead of each unreadable image."""
    hashes: dict[Path, str | None]
    unreadable: list[Path]
    """The path of each sample whose image is missing or does not decode."""
    image_count: int
    """The number of samples that name an image."""


def scan_images[T: Sample](samples: Sequence[T]) -> ImageScan[T]:
    """Return the hashes of the images of `samples`, and which of them are unreadable."""
    paths = [sample.image for sample in samples if sample.image]
    hashes = hash_files(paths, hash_image_file)
    readable = tuple(replace(s, image=None) if s.image and not hashes[s.image] else s for s in samples)
    return ImageScan(readable, hashes, [path for path in paths if not hashes[path]], len(paths))


def check_missing_share(missing: Sequence[object], total: int, description: str, remedy: str) -> None:
    """Raise `BenchError`, with `description` and `remedy`, if `missing` is more than the tolerated share of `total`."""
    if len(missing) > MAX_MISSING_SHARE * total:
        raise BenchError(f"{len(missing)} of the {total} {description}, such as {missing[0]}. {remedy}".rstrip())


def hash_image_file(path: Path) -> str | None:
    """Return the hash of the bytes of `path`, or None if it does not decode."""
    return hash_file(path) if _try_process(path, lambda _: True, _VALIDATION_SIZE) else None


def hash_image_pixels(path: Path) -> str | None:
    """Return a hash of the pixels of `path`, independent of format and metadata, or None if it does not decode."""
    return _try_process(path, lambda image: hash_values(image.size, hashlib.sha256(image.tobytes()).hexdigest()), None)


def _try_process[T](path: Path, process: Callable[[Image], T], min_size: int | None) -> T | None:
    try:
        return pictures.process_image(path, process, min_size)
    except pictures.ImageTooLargeError:
        raise
    except pictures.DECODE_ERRORS:
        return None
