"""Pins every preset's run identity. A change here makes users' stored runs stale, so it must be deliberate.

After a deliberate change, such as a new adapter `version`, rewrite the pins with
`BENCH_UPDATE_PINS=1 pytest -n 0 <this file>`.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import PROJECT_ROOT, write_config

from bench import registry
from bench.config.loader import load_config
from bench.planning.planner import plan_runs

PINS_FILE = PROJECT_ROOT / "tests" / "released" / "identities.json"
LABELS = ("negative", "neutral", "positive")
CORPUS = {"corpus": dict.fromkeys(["classes", "styles", "captions", "photos"], "images")}
REQUIRED_SETTINGS = {
    "msap": CORPUS,
    "up-mpf": CORPUS,
    "lora": {"checkpoint": "example/model"},
    **{name: {"model": "example", "base_url": "http://127.0.0.1:9/v1"} for name in ("openai", "gpt-3.5")},
}
SPLIT_FILES = {split: f"{split}.jsonl" for split in ("train", "dev", "test")}
KIND_TASKS = {kind: {"kind": kind, "images": "images", **SPLIT_FILES} for kind in ("coarse", "aspect", "mabsa")}
COARSE_TASK = KIND_TASKS["coarse"]
SINGLE_FILE_TASK = {"kind": "coarse", "images": "images", "file": "train.jsonl"}
# Each case is a model, its settings, a task table, and the split that is scored.
VARIANTS = {
    "single file": ("pvlm", {}, SINGLE_FILE_TASK, "test"),
    "folds": ("pvlm", {}, SINGLE_FILE_TASK | {"folds": 2}, "test"),
    "shots": ("pvlm", {}, COARSE_TASK | {"shots": 2}, "test"),
    "shots on dev": ("pvlm", {}, COARSE_TASK | {"shots": 2}, "dev"),
    "shots with a class prior": ("smollm2", {}, COARSE_TASK | {"shots": 2}, "test"),
    "train share in extraction": ("msap-plus", {}, KIND_TASKS["mabsa"] | {"train_share": 0.5}, "test"),
    "captions": ("pvlm", {}, COARSE_TASK | {"images": "captions"}, "test"),
    "no images": ("pvlm", {}, COARSE_TASK | {"images": "none"}, "test"),
    "search": ("pf", {"search": {"learning_rate": [1e-5, 2e-5]}}, COARSE_TASK, "test"),
    "visual prefix": ("llama2", {"picture": "prefix", "corpus": {"captions": "images"}}, COARSE_TASK, "test"),
}


@pytest.fixture(autouse=True)
def fixed_inputs(isolate_environment, monkeypatch):
    """Write data whose bytes depend on no library, and pin every Hub checkpoint to one revision."""
    monkeypatch.setenv("BENCH_CACHE", str(Path("cache").absolute()))
    monkeypatch.setattr("huggingface_hub.HfApi.resolve_revision", lambda *_: SimpleNamespace(resolved="0" * 40))
    Path("images").mkdir()
    for index in range(4):
        Path(f"images/{index}.ppm").write_bytes(b"P6 1 1 255\n" + bytes([index] * 3))
    for split, file_name in SPLIT_FILES.items():
        rows = [
            {"text": f"{split} soup {index}", "aspect": "soup", "label": label, "image": f"{index % 4}.ppm"}
            | {"caption": f"caption {index}", "aspects": [{"term": "soup", "label": label}]}
            for index, label in enumerate(LABELS * 10)
        ]
        Path(file_name).write_text("\n".join(map(json.dumps, rows)))


def assert_pinned(case, model, on="test"):
    actual = {
        f"{run.task.name}, seed {run.seed}": " ".join(value[:16] for value in (run.identity, run.group, run.test_set))
        for run in plan_runs(load_config(), on)
        if run.model.name == model
    }
    pins = json.loads(PINS_FILE.read_text())
    if os.environ.get("BENCH_UPDATE_PINS"):
        PINS_FILE.write_text(json.dumps(pins | {case: actual}, indent=1, sort_keys=True) + "\n")
    assert actual == pins.get(case)


@pytest.mark.parametrize("preset", registry.get_presets("models"))
def test_preset_identity_is_pinned(preset):
    write_config({preset: REQUIRED_SETTINGS.get(preset, {})}, KIND_TASKS)
    assert_pinned(preset, preset)


@pytest.mark.parametrize("case", VARIANTS)
def test_variant_identity_is_pinned(case):
    model, settings, task, on = VARIANTS[case]
    write_config({model: settings}, {"task": task}, seeds=[1, 2], limit=10)
    assert_pinned(case, model, on)
