"""The image loader. It returns an upright RGB image for every supported file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from PIL import Image, ImageOps

from bench.errors import BenchError

MAX_PIXELS = 250_000_000
# The total size of the images that threads decode at the same time. A larger image is decoded alone.
MAX_CONCURRENT_PIXELS = 64_000_000

DECODE_ERRORS = (OSError, ValueError, SyntaxError)
"""The exceptions that Pillow raises for a file that it cannot decode."""


class ImageTooLargeError(BenchError, ValueError):
    """An image has more than `MAX_PIXELS`. A task rejects it, and a pre-training corpus treats it as undecodable."""


class _PixelBudget:
    """A semaphore that limits the number of pixels in use to `MAX_CONCURRENT_PIXELS`."""

    def __init__(self) -> None:
        self._reserved_count = 0
        self._condition = threading.Condition()

    @contextmanager
    def reserve_pixels(self, pixel_count: int) -> Iterator[None]:
        """Block until `pixel_count` pixels fit in the budget or none is reserved, and reserve them for the block."""
        with self._condition:
            self._condition.wait_for(
                lambda: not self._reserved_count or self._reserved_count + pixel_count <= MAX_CONCURRENT_PIXELS
            )
            self._reserved_count += pixel_count
        try:
            yield
        finally:
            with self._condition:
                self._reserved_count -= pixel_count
                self._condition.notify_all()


_pixel_budget = _PixelBudget()


def load(source: Path | BinaryIO | None, min_size: int | None = None) -> Image.Image:
    """Return the decoded image of `source`, or a blank image if `source` is None.

    With `min_size`, a large JPEG is decoded at a reduced size, with no side shorter than `min_size` pixels.
    """
    return process_image(source, lambda image: image, min_size)


def process_image[T](
    source: Path | BinaryIO | None, process: Callable[[Image.Image], T], min_size: int | None = None
) -> T:
    """Return `process(load(source, min_size))`, with bounded memory use if several threads call this.

    The image counts towards `MAX_CONCURRENT_PIXELS` until `process` returns, so `process` must not load another.
    """
    if source is None:
        return process(Image.new("RGB", (224, 224), "white"))
    with _open_image(source) as file:
        if min_size:
            file.draft("RGB", (min_size, min_size))
        with _pixel_budget.reserve_pixels(file.width * file.height):
            ImageOps.exif_transpose(file, in_place=True)
            return process(_convert_to_rgb(file))


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit values to white
        image = image.convert("I").point(lambda value: value / 256)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")  # always a copy, which does not refer to the file


def _open_image(source: Path | BinaryIO) -> Image.Image:
    """Return the undecoded image. Only its header is read before the size is checked."""
    if Image.MAX_IMAGE_PIXELS:  # Pillow's default limit is below the resolution of some phone cameras
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    with suppress(Image.DecompressionBombError):
        file = Image.open(source)
        if file.width * file.height <= MAX_PIXELS:
            return file
        file.close()
    raise ImageTooLargeError(
        f"{source} has more than the limit of {MAX_PIXELS // 10**6} million pixels. Scale it down."
    )
