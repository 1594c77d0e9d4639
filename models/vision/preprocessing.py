"""The resizing, cropping and normalisation that each vision checkpoint expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import transformers
from PIL import Image

from ..common import checkpoints

DEFAULT_CROP_FRACTION = 0.875


@dataclass(frozen=True)
class ImagePreprocessing:
    size: int
    """The side of the square input, in pixels."""
    crops_to_square: bool
    """False resizes the image to a square without preserving its aspect ratio."""
    crop_fraction: float
    """The fraction of each side that the evaluation crop keeps: timm's `crop_pct`."""
    resampling: Image.Resampling
    mean: Sequence[float]
    std: Sequence[float]


# The papers give NF-ResNet-50 the uncropped image at 224 pixels, scaled to [0, 1] without further normalisation.
NF_RESNET_PREPROCESSING = ImagePreprocessing(
    size=224,
    crops_to_square=False,
    crop_fraction=1.0,
    resampling=Image.Resampling.BILINEAR,
    mean=(0.0,) * 3,
    std=(1.0,) * 3,
)


def get_timm_preprocessing(config: Mapping[str, Any]) -> ImagePreprocessing:
    """Return the preprocessing for `config`, the `pretrained_cfg` of a timm model."""
    if config["architecture"] == "nf_resnet50":
        return NF_RESNET_PREPROCESSING
    return ImagePreprocessing(
        size=config["input_size"][-1],
        crops_to_square=True,
        crop_fraction=config.get("crop_pct", DEFAULT_CROP_FRACTION),
        resampling=Image.Resampling[config["interpolation"].upper()],
        mean=config["mean"],
        std=config["std"],
    )


def load_transformers_preprocessing(checkpoint: str) -> ImagePreprocessing:
    """Return the preprocessing that the image processor of `checkpoint` specifies."""
    processor = checkpoints.load_pretrained(transformers.AutoImageProcessor, checkpoint)
    has_center_crop = bool(getattr(processor, "do_center_crop", False))
    size = (processor.crop_size if has_center_crop else processor.size)["height"]
    return ImagePreprocessing(
        size=size,
        crops_to_square=has_center_crop,
        crop_fraction=size / (processor.size.get("shortest_edge") or size),
        resampling=Image.Resampling(processor.resample),
        mean=processor.image_mean,
        std=processor.image_std,
    )
