"""Saving and loading the adapter weights of the `lora` preset."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import fit_model, index_by_id


@pytest.mark.parametrize(
    ("checkpoint", "settings"),
    [
        ("llama-wide", {"quantization": "4bit"}),
        ("gpt2", {}),
        ("llava", {"picture": "native"}),
        ("qwen_vl", {"picture": "native"}),
    ],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_saved_weights_load_through_adapter_setting(tiny_settings, tiny_checkpoint, checkpoint, settings):
    base_settings = {"checkpoint": tiny_checkpoint(checkpoint)} | settings
    lora_settings = tiny_settings("lora") | base_settings | {"tuning": {"epochs": 2, "learning_rate": 1e-2}}
    tuned_model, samples = fit_model("lora", lora_settings, limit=3)
    Path("adapter").mkdir()
    tuned_model.save(Path("adapter"))
    loaded_model, _ = fit_model("lora", lora_settings | {"adapter": "adapter"}, limit=3)
    base_model, _ = fit_model("smollm2", base_settings | {"shots": 0, "calibrate": False}, limit=3)
    tuned, loaded, base = (
        index_by_id(model.predict(samples))[samples[0].id].probabilities
        for model in (tuned_model, loaded_model, base_model)
    )
    assert tuned == pytest.approx(loaded, abs=1e-5)
    assert tuned != pytest.approx(base, rel=0.1, abs=0)  # relative, since a random model's softmax can saturate
    if "picture" in settings:
        without_image = next(tuned_model.predict([replace(samples[0], image=None)]))
        assert without_image.probabilities != pytest.approx(tuned, abs=1e-5)
