import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import plan_candidate, read_leaderboard, write_config
from pretraining_corpora import UNDECODABLE_IMAGE_COUNT, write_domainnet, write_imagenet, write_photos, write_sbu
from safetensors.torch import load_file

from bench.models.prompt.alignment import AlignmentTrainer


@pytest.fixture(autouse=True)
def empty_cache(isolate_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))


def test_pretrain_trains_all_objectives_on_custom_corpus(run_cli, tiny_settings):
    objectives = ["class", "style", "caption", "rotation"]
    corpus = {
        "classes": write_imagenet(),
        "styles": write_domainnet(),
        "captions": write_sbu(),
        "photos": write_photos(),
    }
    pretraining = {"epochs": 1, "dev_share": 0.4, "image_tokens": 2}
    write_config(
        {"msap": tiny_settings("msap") | {"corpus": corpus, "objectives": objectives, "pretraining": pretraining}}
    )
    (result,) = run_cli("pretrain", "msap", "--format", "json").json
    assert result["scores"].keys() == {*objectives, "broken_images"}
    assert result["scores"]["broken_images"] == UNDECODABLE_IMAGE_COUNT
    assert any(name.startswith("backbone.") for name in load_file(result["weights"]))


def test_pretrain_reports_expected_corpus_layout(run_cli, tiny_settings):
    write_config({"msap": tiny_settings("msap") | {"corpus": {"captions": write_photos()}, "objectives": ["caption"]}})
    assert "a .txt file next to each image" in run_cli("pretrain", "msap", code=2).err


@pytest.mark.parametrize(
    ("train_backbone", "expected"), [(False, {"vision.projector"}), (True, {"vision.projector", "vision.backbone"})]
)
def test_train_weights_updates_only_vision_modules(tiny_settings, train_backbone, expected):
    settings = tiny_settings("msap") | {"pretraining": {"epochs": 1, "train_backbone": train_backbone}}
    pretraining = plan_candidate("msap", settings).pretraining
    pretraining.weights_file.parent.mkdir(parents=True, exist_ok=True)
    trainer = AlignmentTrainer(pretraining.step, pretraining.weights_file, pretraining.runtime)
    initial = {name: tensor.clone() for name, tensor in trainer.network.state_dict().items()}
    trainer.train_weights()
    updated = [name for name, tensor in trainer.network.state_dict().items() if not tensor.cpu().equal(initial[name])]
    assert {".".join(name.split(".")[:2]) for name in updated} == expected


def test_grid_pretrains_once(run_cli, tiny_settings):
    write_config({"msap": tiny_settings("msap")}, ["demo-coarse", "demo-aspect"], seeds=[1, 2], limit=4)
    assert run_cli("run").err.count("Pre-training into") == 1
    assert "a stand-in corpus" in read_leaderboard()
    assert "Pre-training" not in run_cli("pretrain", "msap", "--format", "json").err


def test_pretrain_resumes_to_identical_weights_after_sigkill(run_cli, tiny_settings, monkeypatch):
    pretraining = {"epochs": 3, "eval_steps": 3, "patience": 99, "train_backbone": True, "dropout": True}
    write_config({"msap": tiny_settings("msap") | {"pretraining": pretraining}}, device="cpu")
    with subprocess.Popen([sys.executable, "-m", "bench", "pretrain", "msap"], stderr=subprocess.DEVNULL) as process:
        while not list(Path("cache").glob("pretrained/*/state.pt")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = run_cli("pretrain", "msap", "--format", "json")
    assert "Resuming at step" in resumed.err
    monkeypatch.setenv("BENCH_CACHE", "uninterrupted")
    uninterrupted = run_cli("pretrain", "msap", "--format", "json")
    actual, expected = (load_file(result.json[0]["weights"]) for result in (resumed, uninterrupted))
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_pretrain_on_two_processes_matches_single_process(run_cli, tiny_settings, monkeypatch):
    # With equal shards, the mean of the processes' gradients equals the gradient of the full batch.
    write_config(
        {"msap": tiny_settings("msap") | {"objectives": ["class"], "pretraining": {"steps": 2, "batch_size": 4}}},
        device="cpu",
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    process = subprocess.run(
        [sys.executable, *launcher, "-m", "bench", "pretrain", "msap"],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    assert "on 2 processes" in process.stderr
    (distributed_file,) = Path("cache").glob("pretrained/*/weights.safetensors")
    monkeypatch.setenv("BENCH_CACHE", "single-process")
    single_process_file = run_cli("pretrain", "msap", "--format", "json").json[0]["weights"]
    torch.testing.assert_close(load_file(distributed_file), load_file(single_process_file), atol=5e-5, rtol=0)
