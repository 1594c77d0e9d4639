"""The image pipeline: decodes files, runs a timm or transformers backbone, and pools its feature map."""

import io
import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import timm
import torch
import transformers
from PIL.Image import Image
from torch import Tensor, nn

from bench import pictures
from bench.contracts import Runtime
from bench.errors import BenchError
from bench.system import hub
from bench.system.files import read_text

from ..common import checkpoints
from ..common.inference_copy import quantize_encoder
from ..common.transfer import copy_to_device
from .cpu_resnet import FusedResNet, fuse_resnet
from .preprocessing import ImagePreprocessing, get_timm_preprocessing, load_transformers_preprocessing

MAX_FEATURE_CACHE_BYTES = 2**30
# On a CPU, the activations of a larger batch exceed its caches, which is slower.
CPU_BATCH_SIZE = 4
# A `FusedResNet` splits its batch further, with a size for each stage.
FUSED_BATCH_SIZE = 32
MAX_TRAINING_CROP_FRACTION = 0.875


@dataclass(frozen=True)
class TarMember:
    """A file in an uncompressed tar shard. `offset` and `size` are in bytes."""

    shard: Path
    offset: int
    size: int

    def open(self) -> io.BytesIO:
        """Return the file's content as an in-memory stream."""
        with self.shard.open("rb") as file:
            file.seek(self.offset)
            return io.BytesIO(file.read(self.size))


@dataclass(frozen=True)
class ImageView:
    """An image with its crop and rotation. It is the key of the feature cache."""

    source: Path | TarMember | None
    crop_seed: str | None = None
    """Seeds the position of a training crop. None selects the centre crop for evaluation."""
    rotation_degrees: int = 0
    """Anticlockwise."""


Pixels = Mapping[ImageView, Tensor]
"""Decoded images, each a uint8 tensor of [size, size, 3]."""


class Backbone(nn.Module):
    """A vision `checkpoint` whose feature map is average-pooled to `shape`, which is (rows, columns).

    If `shape` is None, it returns every cell, preceded by any class and register tokens. With `head`, a timm model
    keeps its classification head. It stays in eval mode, so batch normalisation statistics are never updated.
    """

    def __init__(self, checkpoint: str, shape: tuple[int, int] | None, *, head: bool = False) -> None:
        super().__init__()
        self.shape = shape
        self.is_timm = _is_timm_checkpoint(checkpoint)
        self.model, self.preprocessing = self._load_model(checkpoint, head)
        self.model.to(memory_format=torch.channels_last).eval()
        self.width: int = self.model.num_features if self.is_timm else self.model.config.hidden_size
        self.prefix_token_count: int = getattr(self.model, "num_prefix_tokens", 0)
        if not self.is_timm:
            self.prefix_token_count = 1 + getattr(self.model.config, "num_register_tokens", 0)
        self.image_size = self.preprocessing.size
        """The side of the input, in pixels. A caller may override the checkpoint's value."""
        self.mean = nn.Buffer(255 * torch.tensor(self.preprocessing.mean)[:, None, None], persistent=False)
        self.std = nn.Buffer(255 * torch.tensor(self.preprocessing.std)[:, None, None], persistent=False)
        self.feature_cache: dict[ImageView, Tensor] | None = None
        """The feature cache. Set it to a dict for a frozen backbone, so that each view is encoded once."""
        self.register_load_state_dict_post_hook(Backbone._discard_fused_model)  # type: ignore[no-untyped-call]

    def __getstate__(self) -> dict[str, Any]:
        # oneDNN's packed tensors can be neither copied nor pickled. A copy fuses its model again.
        return {name: value for name, value in vars(self).items() if name != "_fused_model"}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def quantize_transformer(self, runtime: Runtime) -> None:
        """Apply `quantize_encoder` to a frozen ViT. In int8, it can then no longer be saved.

        Other architectures are unchanged, because several of timm's read the weights of their linear layers directly.
        """
        if not self.is_timm:
            quantize_encoder(self.model, runtime)
        elif type(self.model) is timm.models.VisionTransformer:
            for block in self.model.blocks:
                if type(block) is timm.models.vision_transformer.Block:
                    quantize_encoder(block, runtime)

    def decode_images(self, views: Sequence[ImageView]) -> Pixels:
        """Return the pixels of the `views` that are not in the feature cache. It may run in a background thread."""
        uncached_views = [view for view in dict.fromkeys(views) if view not in (self.feature_cache or ())]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return dict(zip(uncached_views, pool.map(self._load_pixels, uncached_views), strict=True))

    def forward(self, views: Sequence[ImageView], pixels: Pixels) -> Tensor:
        """Return the features of `views`: [views, tokens, width]. `pixels` must have every uncached view."""
        cache = {} if self.feature_cache is None else self.feature_cache
        uncached_views = [view for view in dict.fromkeys(views) if view not in cache]
        computed: dict[ImageView, Tensor] = {}
        if uncached_views:
            features = self._encode_pixels([pixels[view] for view in uncached_views])
            computed = dict(zip(uncached_views, features, strict=True))
            if self.feature_cache is not None and len(cache) * features[0].nbytes < MAX_FEATURE_CACHE_BYTES:
                cache |= computed
        return torch.stack([cache[view] if view in cache else computed[view] for view in views])

    @torch.no_grad()
    def classify_images(self, views: Sequence[ImageView]) -> Tensor:
        """Return the logits of `views`: [views, classes]. It requires a timm model with `head=True`."""
        pixels = self.decode_images(views)
        batches = self._normalize_batches([pixels[view] for view in views])
        return torch.cat([self.model(batch) for batch in batches]).float()

    def _load_model(self, checkpoint: str, head: bool) -> tuple[Any, ImagePreprocessing]:
        if self.is_timm:
            model = _load_timm_model(checkpoint, head)
            return model, get_timm_preprocessing(model.pretrained_cfg)
        return _load_transformers_model(checkpoint), load_transformers_preprocessing(checkpoint)

    @cached_property
    def _fused_model(self) -> FusedResNet | None:
        """A copy of `model` for inference. It is not a submodule, so it is not in the state dict."""
        return fuse_resnet(self.model) if torch.backends.mkldnn.is_available() else None

    def _discard_fused_model(self, _incompatible_keys: object = None) -> None:
        vars(self).pop("_fused_model", None)

    def _encode_pixels(self, pixels: Sequence[Tensor]) -> Tensor:
        """Return the [images, tokens, width] features of `pixels`. A frozen float32 ResNet on a CPU runs fused."""
        is_float32 = self.mean.is_cpu and not torch.is_autocast_enabled("cpu")
        if any(parameter.requires_grad for parameter in self.parameters()):
            self._discard_fused_model()
        elif is_float32 and (fused_model := self._fused_model):
            batches = self._normalize_batches(pixels, FUSED_BATCH_SIZE)
            return torch.cat([self._pool_features(fused_model(batch)) for batch in batches])
        return torch.cat([self._compute_features(batch) for batch in self._normalize_batches(pixels)])

    def _normalize_batches(self, pixels: Sequence[Tensor], cpu_batch_size: int = CPU_BATCH_SIZE) -> Iterator[Tensor]:
        """Return normalised batches of [images, 3, size, size] on the backbone's device."""
        images = copy_to_device(torch.stack(list(pixels)), self.mean.device).permute(0, 3, 1, 2)
        batch_size = cpu_batch_size if images.is_cpu else len(images)
        return ((batch - self.mean) / self.std for batch in images.split(batch_size))

    def _compute_features(self, batch: Tensor) -> Tensor:
        """Map [images, 3, size, size] to [images, tokens, width]."""
        return self._pool_features(self.model.forward_features(batch) if self.is_timm else self.model(batch)[0])

    def _pool_features(self, features: Tensor) -> Tensor:
        """Map the output of `model` to [images, tokens, width]."""
        if features.ndim == 3:  # a transformer's [batch, tokens, width]
            if self.shape is None:
                return features.float()
            patches = features[:, self.prefix_token_count :]
            features = patches.unflatten(1, (math.isqrt(patches.shape[1]), -1)).permute(0, 3, 1, 2)
        elif getattr(self.model, "output_fmt", None) == "NHWC":
            features = features.permute(0, 3, 1, 2)
        if self.shape is None:
            return features.flatten(2).mT.float()
        # Adaptive pooling as two matrix products, because MPS cannot pool a side that `shape` does not divide.
        row_weights, column_weights = (
            copy_to_device(_build_pooling_matrix(input_size, output_size), features.device)
            for input_size, output_size in zip(features.shape[2:], self.shape, strict=True)
        )
        with torch.autocast(features.device.type, enabled=False):
            return torch.einsum("bchw,hy,wx->byxc", features.float(), row_weights, column_weights).flatten(1, 2)

    def _load_pixels(self, view: ImageView) -> Tensor:
        """Return the rotated, cropped and resized image as a uint8 tensor of [size, size, 3]."""
        crop_fraction = self.preprocessing.crop_fraction
        if view.crop_seed:
            crop_fraction = min(crop_fraction, MAX_TRAINING_CROP_FRACTION)
        source = view.source.open() if isinstance(view.source, TarMember) else view.source
        min_size = math.ceil(self.image_size / crop_fraction)
        return pictures.process_image(source, lambda image: self._crop_image(image, view, crop_fraction), min_size)

    def _crop_image(self, image: Image, view: ImageView, crop_fraction: float) -> Tensor:
        if view.rotation_degrees:
            image = image.rotate(view.rotation_degrees, expand=True)
        crop_width, crop_height = (
            crop_fraction * (min(image.size) if self.preprocessing.crops_to_square else side) for side in image.size
        )
        rng = random.Random(view.crop_seed)
        x, y = (rng.random(), rng.random()) if view.crop_seed else (0.5, 0.5)
        left, top = x * (image.width - crop_width), y * (image.height - crop_height)
        box = left, top, min(left + crop_width, image.width), min(top + crop_height, image.height)
        return torch.from_numpy(
            np.array(image.resize((self.image_size, self.image_size), self.preprocessing.resampling, box))
        )


def _is_timm_checkpoint(checkpoint: str) -> bool:
    if checkpoint.startswith("timm/"):
        return True
    if hub.is_local_checkpoint(checkpoint):
        return "architecture" in json.loads(read_text(Path(checkpoint, "config.json")))
    return bool(checkpoints.load_model_config(checkpoint).model_type == "timm_wrapper")


def _load_timm_model(checkpoint: str, head: bool) -> Any:
    if hub.is_local_checkpoint(checkpoint):
        model_name = f"local-dir:{checkpoint}"
    else:
        model_name = f"hf-hub:{checkpoint}@{hub.get_revision(checkpoint)}"
    overrides: dict[str, Any] = {"act_layer": "quick_gelu"} if hub.requires_quick_gelu(checkpoint) else {}
    try:
        return timm.create_model(model_name, pretrained=True, num_classes=None if head else 0, **overrides)
    except (OSError, KeyError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise BenchError(f"cannot load {checkpoint} as a timm model ({cause}). Set another `backbone`.") from None


def _load_transformers_model(checkpoint: str) -> Any:
    model = checkpoints.load_pretrained(transformers.AutoModel, checkpoint, dtype=torch.float32)
    model = getattr(model, "vision_model", model)
    if not hasattr(model.config, "patch_size") or "siglip" in model.config.model_type:
        raise BenchError(
            f"the backbone {checkpoint} is not a ViT with a class token. For any other architecture, use its timm name."
        )
    return model


def _build_pooling_matrix(input_size: int, output_size: int) -> Tensor:
    """Return [input_size, output_size], where each column averages one window of `adaptive_avg_pool1d`."""
    return nn.functional.adaptive_avg_pool1d(torch.eye(input_size), output_size)
