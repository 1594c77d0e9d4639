import pytest
import timm
import torch
from timm.models import nfnet, resnet
from torch import nn

from bench.models.vision.cpu_convolution import WinogradConvolution, create_convolution
from bench.models.vision.cpu_resnet import fuse_resnet

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="requires oneDNN")

ARCHITECTURES = {
    "basic": lambda: resnet.ResNet(resnet.BasicBlock, (2, 2, 1, 1), channels=(64, 128, 16, 16)),
    "bottleneck": lambda: resnet.ResNet(resnet.Bottleneck, (2, 2, 1, 1), channels=(8, 8, 16, 16)),
    "deep-stem-grouped": lambda: resnet.ResNet(
        resnet.Bottleneck, (1, 1, 1, 1), cardinality=2, stem_type="deep", avg_down=True, channels=(8, 8, 16, 16)
    ),
    "norm-free": lambda: nfnet.NormFreeNet(nfnet._nfres_cfg(depths=(2, 2, 1, 1), channels=(32, 32, 64, 64))),
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_fused_resnet_matches_timm(architecture):
    torch.manual_seed(0)
    model = ARCHITECTURES[architecture]().eval()
    for name, tensor in model.state_dict().items():  # initial values such as a zero scale would hide errors
        if tensor.is_floating_point() and (tensor.ndim == 1 or name.endswith("gain")):
            tensor.uniform_(0.5, 1.5) if name.endswith(("weight", "gain", "var")) else tensor.normal_(std=0.2)
    images = torch.randn(7, 3, 72, 56).contiguous(memory_format=torch.channels_last)
    original_images = images.clone()
    expected = model.forward_features(images)
    torch.testing.assert_close(fuse_resnet(model)(images), expected, rtol=0, atol=2e-5 * expected.max().item())
    assert images.equal(original_images)


@pytest.mark.parametrize("name", ["test_vit", "test_nfnet", "resnetblur18"])
def test_fuse_resnet_rejects_other_architectures(name):
    assert fuse_resnet(timm.create_model(name)) is None


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("image_count", "height", "width"), [(1, 7, 7), (4, 7, 7), (2, 12, 16), (3, 5, 14), (16, 1, 1)]
)
@torch.no_grad()
def test_winograd_convolution_matches_direct_convolution(image_count, height, width, relu):
    torch.manual_seed(0)
    layer = nn.Conv2d(128, 8, 3, padding=1)
    convolution = create_convolution(layer, layer.weight, layer.bias, relu=relu)
    assert isinstance(convolution, WinogradConvolution)
    features = torch.randn(image_count, 128, height, width).contiguous(memory_format=torch.channels_last)
    expected = layer(features).relu() if relu else layer(features)
    torch.testing.assert_close(convolution(features), expected, rtol=0, atol=5e-5)
