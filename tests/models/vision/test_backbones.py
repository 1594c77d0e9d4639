import copy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from bench.models.vision.backbones import Backbone, ImageView


@pytest.fixture
def view():
    noise = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((300, 200), Image.Resampling.BICUBIC).save("image.png")
    return ImageView(Path("image.png"))


@pytest.fixture(scope="module")
def convnext(tiny_checkpoint):
    return Backbone(tiny_checkpoint("test_convnext"), (3, 2))


def normalize_pixels(backbone, pixels):
    return (pixels.permute(2, 0, 1) - backbone.mean) / backbone.std


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit", "test_mambaout", "test_convnext"])
def test_backbone_returns_grid_of_tokens(tiny_checkpoint, view, architecture):
    backbone = Backbone(tiny_checkpoint(architecture), (3, 3))
    assert backbone([view], backbone.decode_images([view])).shape == (1, 9, backbone.width)


def test_preprocessing_matches_timm_transform(convnext, view):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(convnext.model))
    actual = normalize_pixels(convnext, convnext.decode_images([view])[view])
    assert (transform(Image.open(view.source)) - actual).abs().mean() < 0.05


def test_pooling_matches_adaptive_average_pooling(convnext, view):
    pixels = convnext.decode_images([view])
    feature_map = convnext.model.forward_features(normalize_pixels(convnext, pixels[view])[None])
    expected = torch.nn.functional.adaptive_avg_pool2d(feature_map, (3, 2)).flatten(2).transpose(1, 2)
    torch.testing.assert_close(convnext([view], pixels), expected)


def test_nf_resnet_uses_preprocessing_of_papers(tiny_checkpoint, view):
    backbone = Backbone(tiny_checkpoint("nf_resnet50"), (7, 7))
    pixels = backbone.decode_images([view])
    uncropped = Image.open(view.source).resize((224, 224), Image.Resampling.BILINEAR)
    assert np.array_equal(pixels[view], uncropped)
    assert (backbone.mean.max(), backbone.std.min()) == (0, 255)
    assert backbone([view], pixels).shape == (1, 49, 2048)


def test_feature_cache_encodes_each_view_once(tiny_checkpoint, view):
    backbone = Backbone(tiny_checkpoint("test_resnet"), (2, 2)).requires_grad_(False)
    backbone.feature_cache = {}
    views = [view, ImageView(view.source, crop_seed="crop"), ImageView(view.source, rotation_degrees=90)]
    features = backbone(views, backbone.decode_images(views))
    assert backbone.decode_images(views) == {}
    assert backbone(views, {}).equal(features)
    assert len(features.unique(dim=0)) == 3


@pytest.mark.parametrize(("tag", "expected"), [("openai", "QuickGELU"), ("laion2b", "GELU")])
def test_clip_backbone_has_the_activation_of_its_weights(monkeypatch, tag, expected):
    create_model = timm.create_model

    def create_untrained_model(_name, pretrained, **options):
        return create_model("vit_base_patch16_clip_224", depth=1, embed_dim=24, **options)

    monkeypatch.setattr(timm, "create_model", create_untrained_model)
    monkeypatch.setattr("bench.system.hub.get_revision", lambda _: "0" * 40)
    backbone = Backbone(f"timm/vit_base_patch16_clip_224.{tag}", None)
    assert type(backbone.model.blocks[0].mlp.act).__name__ == expected


@pytest.mark.parametrize("update", ["load_state_dict", "training"])
def test_frozen_resnet_uses_updated_weights(tiny_checkpoint, view, update):
    backbone = Backbone(tiny_checkpoint("resnet10t"), (2, 2))
    pixels = backbone.decode_images([view])
    keys = list(backbone.state_dict())
    original = backbone.requires_grad_(False)([view], pixels)
    assert list(backbone.state_dict()) == keys
    assert copy.deepcopy(backbone)([view], pixels).equal(original)
    if update == "training":
        backbone.requires_grad_(True)([view], pixels).sum().backward()
        torch.optim.SGD(backbone.parameters(), 1e-3).step()
    else:
        backbone.load_state_dict({name: 1.1 * tensor for name, tensor in backbone.state_dict().items()})
    actual = backbone.requires_grad_(False)([view], pixels)
    assert not actual.allclose(original, atol=1e-3)
    torch.testing.assert_close(actual, backbone.requires_grad_(True)([view], pixels), atol=1e-4, rtol=1e-4)
