"""LXMERT with an LXMERT checkpoint and precomputed regions."""

from pathlib import Path

import numpy as np
import pytest
from helpers import plan_candidate, read_records, write_config


@pytest.fixture
def regions_config(tiny_checkpoint):
    Path("regions").mkdir()
    return {"lxmert": {"checkpoint": tiny_checkpoint("lxmert"), "regions": "regions", "epochs": 1}}


def test_run_rejects_missing_region_file(run_cli, regions_config):
    write_config(regions_config)
    assert "`regions` has no train-1.npz" in run_cli("run", code=2).err


def test_run_reads_precomputed_regions(run_cli, tiny_settings, regions_config):
    inputs = plan_candidate("lxmert", tiny_settings("lxmert")).inputs
    rng = np.random.default_rng(0)
    for index, example in enumerate((*inputs.training.train, *inputs.training.dev, *inputs.scored)):
        count = 2 + index % 3
        np.savez(f"regions/{example.image.stem}", features=rng.random((count, 2048)), boxes=rng.random((count, 4)))
    write_config(regions_config)
    run_cli("run")
    assert read_records("lxmert")[0]["notes"] == ["The use of LXMERT for sentiment is a reconstruction."]
