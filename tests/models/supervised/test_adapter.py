"""Behaviour that the supervised adapters and `lora` share, at tiny size."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import index_by_id, plan_candidate, read_leaderboard, read_records, write_config
from supervised_networks import TASK_BY_PRESET, build_batch, build_network, get_task_settings

from bench.scoring import metrics


def compute_loss(network, examples):
    torch.manual_seed(0)
    return network(build_batch(network, examples))


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("dtca", {"learning_rate": 5e-3, "epochs": 20}),
        ("aom", {"learning_rate": 5e-3, "epochs": 60}),
        ("dqpsa", {"learning_rate": 3e-3, "epochs": 60}),
        ("tombert", {"learning_rate": 3e-3, "epochs": 30}),
        ("ef-catrbert", {"learning_rate": 3e-3, "epochs": 40}),
        ("lxmert", {"learning_rate": 2e-3, "epochs": 30}),
        ("mvan", {"epochs": 20}),
        ("mgnns", {"learning_rate": 3e-4, "epochs": 12, "train_backbone": False}),
        ("probe", {}),
        ("lora", {"tuning": {"learning_rate": 2e-2, "epochs": 40}}),
    ],
)
def test_fit_memorizes_small_training_set(tiny_settings, preset, settings):
    task = TASK_BY_PRESET.get(preset, "demo-coarse")
    candidate = plan_candidate(preset, tiny_settings(preset) | settings, task, get_task_settings(preset))
    kind = candidate.context.brief.kind
    pool = [example for example in candidate.inputs.training.train if not example.part]
    examples = [example for offset in range(3) for example in pool[offset :: len(pool) // 2][:2]]
    assert len({example.label or example.aspects[0].label for example in examples}) > 1
    model = candidate.create_model()
    torch.manual_seed(0)
    model.fit(examples, examples, candidate.context)
    predicted = index_by_id(model.predict([example.strip_gold() for example in examples]))
    assert metrics.score_predictions(kind, gold=examples, predicted=predicted)[metrics.METRICS[kind][0]] == 100


@pytest.mark.parametrize("preset", TASK_BY_PRESET)
def test_network_output_depends_on_image(tiny_settings, preset):
    network, examples = build_network(preset, tiny_settings)
    original = examples[0]
    swapped = replace(original, image=examples[-1].image, caption=examples[-1].caption)

    def compute_output(example):
        batch = build_batch(network, [example])
        if preset == "dtca":  # the transport cost alone would change its loss
            states = network.text.encode_texts(batch.texts).values
            return network._compute_fused_logits(states, batch.encode_images(network.backbone))
        return network.compute_logits(batch) if hasattr(network, "compute_logits") else network(batch)

    assert torch.equal(compute_output(original), compute_output(original))
    assert not torch.equal(compute_output(original), compute_output(swapped))


@pytest.mark.parametrize(
    ("preset", "prefixes"),
    [
        ("dtca", ["attention.key", "crf.transitions", "text_head", "backbone.model.embeddings"]),
        (
            "aom",
            ["attention.score.0", "attention.noun_gate", "graph.sentiment.weight", "graph.layers.0", "decoder.mlp"],
        ),
        (
            "dqpsa",
            [
                f"{scorer}.{part}"
                for scorer in ("extractor", "polarity")
                for part in ("qformer.words", "qformer.temperature", "qformer.match_head", "relative", "starts")
            ],
        ),
        ("tombert", ["aspect.model.embeddings", "matching.attention.query", "multimodal.attention.key"]),
        ("lxmert", ["model.encoder.visn_fc.box_fc", "model.encoder.x_layers.0.visual_attention"]),
        ("mvan", ["memories.0.read_words", "memories.0.read_regions", "memories.1.read_regions"]),
        (
            "mgnns",
            ["text_graph.weights", "first", "channels.0.query", "channels.1.query", "channels.1.read_cells"],
        ),
    ],
)
def test_loss_has_gradient_for_each_component(tiny_settings, preset, prefixes):
    network, examples = build_network(preset, tiny_settings)
    compute_loss(network, examples).backward()
    names = [name for name, value in network.named_parameters() if value.grad is not None and value.grad.any()]
    assert [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in names)] == []


@pytest.mark.parametrize(
    ("preset", "setting"),
    [
        ("dtca", "text_weight"),
        ("dtca", "transport_weight"),
        ("dqpsa", "contrastive_weight"),
        ("dqpsa", "matching_weight"),
    ],
)
def test_loss_includes_auxiliary_term(tiny_settings, preset, setting):
    ablated_loss = compute_loss(*build_network(preset, tiny_settings, **{setting: 0}))
    assert ablated_loss < compute_loss(*build_network(preset, tiny_settings)) - 0.05


@pytest.mark.parametrize("preset", ["roberta", "dtca", "aom", "dqpsa"])
def test_extraction_handles_edge_case_aspects(run_cli, tiny_settings, preset):
    """The data has adjacent, repeated, truncated and absent aspects. Truncated ones still count as gold."""
    aspects = [{"start": start, "end": start + 1, "label": "good"} for start in (0, 1, 30)]
    rows = [{"text": f"tea tea {'and ' * 28}{last}", "aspects": aspects} for last in ("cake", "pie", "jam")]
    for split in ("train", "test"):
        Path(f"{split}.json").write_text(json.dumps([*rows, {"text": "nothing here", "aspects": []}]))
    task = {"kind": "mabsa", "train": "train.json", "test": "test.json"}
    write_config({preset: tiny_settings(preset) | {"max_length": 12}}, {"custom": task})
    run_cli("run")
    assert [read_records(preset)[0]["counts"][key] for key in ("gold_aspects", "posts_cut")] == [9, 3]


@pytest.mark.parametrize("images", ["none", "captions"])
def test_leaderboard_shows_notes_for_task_without_images(run_cli, tiny_settings, images):
    write_config({"tombert": tiny_settings("tombert")}, {"demo-aspect": {"images": images}}, limit=3)
    run_cli("run")
    leaderboard = read_leaderboard()
    assert "stands in for ResNet-152. Settings:" in leaderboard
    assert "Every image was blank." in leaderboard


@pytest.mark.parametrize(("preset", "module", "extra"), [("dtca", "torchcrf", "baselines"), ("lora", "peft", "lora")])
def test_run_reports_missing_extra(run_cli, tiny_settings, monkeypatch, preset, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    write_config({preset: tiny_settings(preset)}, ["demo-mabsa"])
    assert f'pip install ".[{extra}]"' in run_cli("run", code=2).err
