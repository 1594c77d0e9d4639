"""Runs a vision model's processor: controls its tiling, and pads the images whose shape it would reject."""

import math
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageOps

# Qwen-VL rejects a ratio above 200, and other processors round the short side of a thin image down to no pixels.
MAX_ASPECT_RATIO = 100
TILING_OPTIONS = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
# The tile count depends on an image's aspect ratio, and a square does not always have the most.
PROBE_ASPECT_RATIOS = (1, 4 / 3, 3 / 2, 2, 3, 4)


class ImageProcessor:
    """Wraps a transformers `processor`. Without `image_splitting`, each image is encoded as one tile."""

    def __init__(self, processor: Any, image_splitting: bool) -> None:
        self.processor = processor
        self.options: dict[str, bool] = {}
        if image_splitting:
            return
        # Tiling multiplies the token count, by 17 for SmolVLM. It is disabled in each call, because the defaults of
        # some processors, such as InternVL's, override the attributes of their image processor.
        image_processor = processor.image_processor
        self.options = {option: False for option in TILING_OPTIONS if hasattr(image_processor, option)}
        # Otherwise the image is upscaled for tiling, and then downscaled again.
        if tile_size := getattr(image_processor, "max_image_size", None):
            image_processor.size = type(image_processor.size)(**dict(tile_size))

    def process_rows(self, image_rows: Sequence[Sequence[Image.Image]]) -> dict[str, Any]:
        """Return the processor's tensors for `image_rows`, including the `input_ids` that each row expands to."""
        return dict(
            self.processor(
                text=[str(self.processor.image_token) * len(row) for row in image_rows],
                images=[[pad_thin_image(image) for image in row] for row in image_rows],
                add_special_tokens=False,
                padding=len(image_rows) > 1,
                return_tensors="pt",
                **self.options,
            )
        )

    def count_max_tokens(self, max_size: int) -> int:
        """Return the largest token count of an image whose long side has `max_size` pixels, over common shapes."""
        images = [Image.new("RGB", (max_size, round(max_size / ratio))) for ratio in PROBE_ASPECT_RATIOS]
        return max(int(self.process_rows([[image]])["input_ids"].shape[1]) for image in images)


def pad_thin_image(image: Image.Image) -> Image.Image:
    """Return `image`, centred on a black background if its aspect ratio exceeds `MAX_ASPECT_RATIO`."""
    min_side = math.ceil(max(image.size) / MAX_ASPECT_RATIO)
    if min(image.size) >= min_side:
        return image
    return ImageOps.pad(image, (max(image.width, min_side), max(image.height, min_side)))
