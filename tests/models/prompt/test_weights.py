import shutil
from pathlib import Path

import pytest
from helpers import write_config

WEIGHTS_FILE = "shared.safetensors"


@pytest.fixture
def pretrained_settings(tiny_settings):
    """The tiny msap settings, with `WEIGHTS_FILE` instead of a corpus."""
    settings = {key: value for key, value in tiny_settings("msap").items() if key not in ("corpus", "pretraining")}
    return settings | {"use": "msap", "pretrained": WEIGHTS_FILE}


@pytest.fixture
def exported_weights(run_cli, tiny_settings):
    """Copy the tiny msap preset's weights to `WEIGHTS_FILE`. They come from the cache that all tests share."""
    write_config({"msap": tiny_settings("msap")})
    shutil.copy(run_cli("pretrain", "msap", "--format", "json").json[0]["weights"], WEIGHTS_FILE)


def test_weights_file_reproduces_run_with_corpus(run_cli, tiny_settings, pretrained_settings, exported_weights):
    write_config({"imported": pretrained_settings}, limit=4)
    assert "a stand-in corpus" in run_cli("run", "--format", "json").out
    write_config({"msap": tiny_settings("msap")}, limit=4)
    run_cli("run")
    expected, actual = (
        next(Path("runs/demo-coarse").glob(f"{name}-seed1-*/predictions.jsonl")) for name in ("msap", "imported")
    )
    assert actual.read_text() == expected.read_text()


def test_weights_file_rejects_other_backbone(run_cli, tiny_checkpoint, pretrained_settings, exported_weights):
    write_config({"imported": pretrained_settings | {"backbone": tiny_checkpoint("bert")}})
    assert "was pre-trained with the backbone test_resnet" in run_cli("run", code=2).err


def test_read_provenance_rejects_truncated_file(run_cli, pretrained_settings):
    Path(WEIGHTS_FILE).write_bytes(b"truncated download")
    write_config({"imported": pretrained_settings})
    assert "not a complete weights file" in run_cli("run", code=2).err
