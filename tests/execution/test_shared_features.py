"""The seeds of a row share a frozen backbone's features, so only the first seed's time is valid."""

import pytest
from helpers import read_json_lines, read_records, write_config

from bench.models.vision.backbones import Backbone


@pytest.fixture(autouse=True)
def ignore_cpu_load(monkeypatch):
    monkeypatch.setattr("bench.system.timer.TOLERATED_LOAD", 1e9)


@pytest.mark.parametrize("train_backbone", [False, True])
def test_seeds_share_only_a_frozen_backbone(run_cli, tiny_settings, monkeypatch, train_backbone):
    batch_sizes = []
    compute_features = Backbone._compute_features

    def record_batch_size(self, batch):
        batch_sizes.append(len(batch))
        return compute_features(self, batch)

    monkeypatch.setattr(Backbone, "_compute_features", record_batch_size)
    write_config({"pvlm": tiny_settings("pvlm") | {"train_backbone": train_backbone}}, device="cpu")
    run_cli("run", "--seed", 2, "--out", "reference")
    images_per_seed = sum(batch_sizes)
    batch_sizes.clear()
    run_cli("run", "--seed", 1, "--seed", 2)
    assert sum(batch_sizes) == images_per_seed * (2 if train_backbone else 1)
    assert [record["seconds_per_500"] is not None for record in read_records("pvlm")] == [True, train_backbone]
    pattern = "*/pvlm-seed2-*/predictions.jsonl"
    assert read_json_lines(f"runs/{pattern}") == read_json_lines(f"reference/{pattern}")


def test_two_step_extraction_records_no_time_with_shared_features(run_cli, tiny_settings):
    untrained = {"tagger": tiny_settings("roberta") | {"epochs": 0}}  # a trained tiny tagger predicts no spans
    write_config({"msap": tiny_settings("msap") | untrained}, ["demo-mabsa"], seeds=[1, 2], device="cpu")
    run_cli("run")
    assert [record["seconds_per_500"] is not None for record in read_records("msap")] == [True, False]
