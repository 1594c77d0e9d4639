"""`zero-shot-image`, compared with transformers' pipeline on tiny checkpoints."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import fit_model, index_by_id
from PIL import Image

from bench import BenchError
from bench.contracts import Sample

LABELS = ["negative", "neutral", "positive"]


def create_samples(count):
    samples = [Sample(str(index), "", Path(f"{index}.png")) for index in range(count)]
    for index, sample in enumerate(samples):
        pixels = np.random.default_rng(index).integers(256, size=(2, 2, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((64, 64)).save(sample.image)
    return samples


@pytest.mark.parametrize("architecture", ["clip", "siglip"])
def test_probabilities_match_pipeline(tiny_checkpoint, architecture):
    checkpoint = tiny_checkpoint(architecture)
    model, _ = fit_model("zero-shot-image", {"checkpoint": checkpoint, "prompts": ["a {word} picture"]})
    samples = create_samples(6)
    predictions = index_by_id(model.predict(samples))
    pipeline = transformers.pipeline(
        "zero-shot-image-classification",
        checkpoint,
        tokenizer=transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint),
        image_processor=transformers.AutoImageProcessor.from_pretrained(checkpoint),
        device="cpu",
    )
    # The published SigLIP tokenizer returns no attention mask, and the tiny model has 16 positions instead of 64.
    options = {"max_length": 16, "return_attention_mask": False} if architecture == "siglip" else {}
    for sample in samples:
        # Calling the pipeline would discard `tokenizer_kwargs`, so its three stages are called separately.
        inputs = pipeline.preprocess(str(sample.image), LABELS, "a {} picture", tokenizer_kwargs=options)
        result = pipeline.postprocess(pipeline.forward(inputs))
        scores = torch.tensor([item["score"] for item in result])
        scores = scores.logit().softmax(0) if architecture == "siglip" else scores  # SigLIP's scores are sigmoids
        expected = dict(zip([item["label"] for item in result], scores.tolist(), strict=True))
        assert predictions[sample.id].probabilities == pytest.approx(expected, abs=1e-5)
    assert predictions["0"].probabilities != pytest.approx(predictions["1"].probabilities, abs=1e-4)


def test_prompts_of_one_label_are_averaged(tiny_checkpoint):
    def compute_weight(*prompts):
        model, _ = fit_model("zero-shot-image", {"checkpoint": tiny_checkpoint("clip"), "prompts": list(prompts)})
        return torch.nn.functional.normalize(model.classifier.weight, dim=0)

    expected = torch.nn.functional.normalize(compute_weight("{word}") + compute_weight("a {word} sun"), dim=0)
    assert torch.allclose(compute_weight("{word}", "a {word} sun"), expected, atol=1e-5)


def test_predict_encodes_each_image_once_and_no_prompt(tiny_settings):
    model, _ = fit_model("zero-shot-image", tiny_settings("zero-shot-image"), "demo-aspect")
    posts = create_samples(5)
    samples = [replace(post, id=f"{post.id} {aspect}", aspect=aspect) for aspect in "abc" for post in posts]
    image_counts = []
    towers = model.classifier.encoder.both
    towers.vision_model.embeddings.register_forward_hook(lambda _, inputs, output: image_counts.append(len(output)))
    towers.text_model.register_forward_hook(lambda *_: pytest.fail("`predict` encoded a prompt"))
    for call_count in (1, 2):
        assert len(index_by_id(model.predict(samples))) == 15
        assert sum(image_counts) == 5 * call_count


def test_prompts_that_truncation_makes_equal_are_rejected(tiny_settings):
    with pytest.raises(BenchError, match="truncation to 16 tokens"):
        fit_model("zero-shot-image", tiny_settings("zero-shot-image") | {"prompts": ["sun " * 20 + "{word}"]})


def test_checkpoint_without_text_tower_is_rejected(tiny_checkpoint):
    with pytest.raises(BenchError, match="model type 'vit'"):
        fit_model("zero-shot-image", {"checkpoint": tiny_checkpoint("vit")})
