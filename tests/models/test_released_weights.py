"""Weights that commit 0ce1445 wrote must still load.

The archive has the kept weights of each tiny preset, and both kinds of pre-trained weights. Before they were saved,
each tensor was filled with its own constant, so that the archive is small and a tensor that is not loaded shows.
"""

import gc
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import PROJECT_ROOT, plan_candidate
from safetensors.torch import load_file

ARCHIVE = PROJECT_ROOT / "tests" / "released" / "weights-0ce1445.tar.xz"
KEPT_WEIGHTS = {
    "coarse": ["lm-bff", "lora", "lxmert", "mgnns", "msap", "msap-plus", "mvan", "pf", "probe", "pvlm", "up-mpf"],
    "aspect": ["ef-catrbert", "tombert"],
    "mabsa": ["aom", "dqpsa", "dtca", "lora", "msap", "roberta"],
}
# The settings whose defaults have changed the shape of the weights since that commit.
RELEASED_SETTINGS = {"msap-plus": {"pooling": ["last", "mean"]}}


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory)
    return directory


def read_tensors(directory):
    readers = {".pt": torch.load, ".safetensors": load_file}
    return {file.name: readers[file.suffix](file) for file in directory.iterdir() if file.suffix in readers}


def assert_in_some_parameter(weights_file):
    parameters = [value for value in gc.get_objects() if type(value) is torch.nn.Parameter]
    tensors = load_file(weights_file)
    assert tensors
    for name, tensor in tensors.items():
        assert any(torch.equal(tensor, parameter) for parameter in parameters), name


@pytest.mark.parametrize(("kind", "preset"), [(kind, name) for kind, names in KEPT_WEIGHTS.items() for name in names])
def test_load_restores_every_kept_tensor(released_directory, tiny_settings, kind, preset):
    weights_directory = released_directory / "kept" / preset / kind
    settings = tiny_settings(preset) | RELEASED_SETTINGS.get(preset, {})
    candidate = plan_candidate(preset, settings, f"demo-{kind}", limit=2)
    candidate.ensure_pretrained()
    model = candidate.create_model()
    model.load(weights_directory, candidate.inputs.training.train, candidate.context)
    Path("saved").mkdir()
    model.save(Path("saved"))
    expected = read_tensors(weights_directory)
    assert expected
    torch.testing.assert_close(read_tensors(Path("saved")), expected, rtol=0, atol=0)


def test_fit_starts_from_pretrained_alignment_weights(released_directory, tiny_settings):
    weights_file = released_directory / "pretrained" / "msap.safetensors"
    settings = tiny_settings("pvlm") | {"pretrained": weights_file, "train_projector": False}
    candidate = plan_candidate("msap", settings, limit=2)
    model = candidate.create_model()
    model.fit(candidate.inputs.training.train, candidate.inputs.training.dev, candidate.context)
    assert_in_some_parameter(weights_file)


def test_fit_starts_from_pretrained_visual_prefix(released_directory, tiny_settings, tiny_checkpoint):
    weights_file = released_directory / "pretrained" / "llama2.safetensors"
    settings = tiny_settings("llama2") | {
        "picture": "prefix",
        "vision_encoder": tiny_checkpoint("vit"),
        "corpus": "demo",
    }
    candidate = plan_candidate("llama2", settings, limit=2)
    model = candidate.create_model()
    model.fit(candidate.inputs.training.train, (), replace(candidate.context, pretrained_weights=weights_file))
    assert_in_some_parameter(weights_file)
