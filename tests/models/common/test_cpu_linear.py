import copy

import pytest
import torch
from torch import nn

from bench.contracts import Runtime
from bench.errors import BenchError
from bench.models.common import cpu_linear
from bench.models.common.precision import FullPrecisionLinear

INT8 = Runtime("cpu", "int8")
pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch is built without oneDNN")


@pytest.fixture(autouse=True)
def seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


class Projections(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_proj = nn.Linear(64, 16)
        self.k_proj = nn.Linear(64, 8, bias=False)
        self.head = FullPrecisionLinear(64, 3)


def compute_relative_error(actual, expected):
    return ((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("int8", 0.03)])
@pytest.mark.parametrize("feature_count", [7, 96, 256])
@pytest.mark.parametrize("has_bias", [True, False])
def test_inference_linear_matches_linear(precision, tolerance, feature_count, has_bias):
    layer = nn.Linear(feature_count, 40, bias=has_bias)
    inputs = torch.randn(5, 2, feature_count).transpose(0, 1) * torch.logspace(-2, 3, 5)[:, None]
    original = inputs.clone()
    optimized = cpu_linear.create_inference_linear(layer, Runtime("cpu", precision))
    assert isinstance(optimized, cpu_linear.CpuLinear)
    assert compute_relative_error(optimized(inputs), layer(inputs)) < tolerance
    assert torch.equal(inputs, original)
    assert optimized.parameter_count == 40 * (feature_count + has_bias)


def test_rotation_reduces_the_int8_error_beside_an_outlier(monkeypatch):
    layer = nn.Linear(256, 64, bias=False)
    layer.weight[:, 3] = 0
    inputs = torch.randn(8, 256)
    inputs[:, 3] = 100
    rotated_error = compute_relative_error(cpu_linear.create_inference_linear(layer, INT8)(inputs), layer(inputs))
    monkeypatch.setattr(cpu_linear, "ROTATION_BLOCK_SIZE", 1)
    plain_error = compute_relative_error(cpu_linear.create_inference_linear(layer, INT8)(inputs), layer(inputs))
    assert rotated_error < plain_error / 2


def test_int8_does_not_saturate_when_all_products_are_maximal():
    layer = nn.Linear(64, 32, bias=False)
    layer.weight.copy_(torch.eye(64)[0])  # the rotation maps this vector to a constant one
    output = cpu_linear.create_inference_linear(layer, INT8)(torch.eye(64)[:1].expand(20, -1))
    torch.testing.assert_close(output, torch.ones(20, 32))


def test_int8_rows_are_independent_and_may_be_zero():
    layer = cpu_linear.create_inference_linear(nn.Linear(64, 8), INT8)
    inputs = torch.randn(3, 64) * torch.tensor([[1], [1000], [0]])
    torch.testing.assert_close(layer(inputs)[:1], layer(inputs[:1]))
    torch.testing.assert_close(layer(inputs)[2], layer.bias)


def test_sibling_layers_share_only_the_same_input(monkeypatch):
    reference = Projections()
    network = copy.deepcopy(reference)
    cpu_linear.optimize_linear_layers(network, INT8)
    assert type(network.head) is FullPrecisionLinear
    rotated = []
    rotate_rows = network.q_proj.quantizer.rotate_rows
    monkeypatch.setattr(network.q_proj.quantizer, "rotate_rows", lambda rows: rotated.append(rows) or rotate_rows(rows))
    first, second = torch.randn(2, 4, 64)
    for name, inputs in [("q_proj", first), ("k_proj", first), ("q_proj", first), ("k_proj", second)]:
        assert compute_relative_error(getattr(network, name)(inputs), getattr(reference, name)(inputs)) < 0.03
    assert len(rotated) == 3


def test_other_devices_keep_their_layers_and_reject_int8():
    layer = nn.Linear(4, 4)
    assert cpu_linear.create_inference_linear(layer, Runtime("cuda", "float32")) is layer
    with pytest.raises(BenchError, match='"int8" requires a CPU'):
        cpu_linear.create_inference_linear(layer, Runtime("cuda", "int8"))
