"""msap-plus at tiny size. tests/models/test_presets.py tests the contract that all presets share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import fit_model, index_by_id, plan_candidate, read_records, write_config, write_samples

from bench import pictures
from bench.models.supervised.plus import compute_shrinkage
from bench.models.vision.backbones import ImageView
from bench.models.vision.dual_encoder import DualEncoder
from bench.scoring.class_prior import DEFAULT_SHRINKAGE, estimate_prior


def test_fit_applies_prior_of_unlabelled_samples(tiny_settings):
    candidate = plan_candidate("msap-plus", tiny_settings("msap-plus") | {"c": 1000}, task_settings={"images": "none"})
    training = candidate.inputs.training
    positive_mass = {}
    for label in ("negative", "positive"):
        unlabelled = [example.strip_gold() for example in training.train if example.label == label and not example.part]
        model = candidate.create_model()
        model.fit(training.train, training.dev, replace(candidate.context, unlabelled=unlabelled))
        prior = model.facts()["prior"]
        assert max(prior, key=prior.get) == label
        predictions = model.predict(candidate.inputs.scored)
        positive_mass[label] = sum(prediction.probabilities["positive"] for prediction in predictions)
    assert positive_mass["positive"] > positive_mass["negative"]


@pytest.fixture(scope="module")
def fitted_model_cache():
    return {}


@pytest.fixture(params=["siglip", "clip"])
def fitted_model(request, fitted_model_cache, tiny_settings, tiny_checkpoint):
    """The fitted model and the test samples. Each backbone is fitted once."""
    backbone = request.param
    if backbone not in fitted_model_cache:
        settings = tiny_settings("msap-plus") | {"backbone": tiny_checkpoint(backbone)}
        fitted_model_cache[backbone] = fit_model("msap-plus", settings)
    return fitted_model_cache[backbone]


def test_predict_depends_on_image(fitted_model):
    model, samples = fitted_model
    sample = samples[-1]
    predictions = index_by_id(model.predict([sample, replace(sample, id="other", image=samples[-2].image)]))
    assert predictions[sample.id].probabilities != pytest.approx(predictions["other"].probabilities, abs=1e-3)


def test_predict_imputes_missing_image_with_mean(fitted_model):
    model, samples = fitted_model
    network = model.network
    (prediction,) = model.predict([replace(samples[-1], image=None)])
    text_features = network.text(network.tokenize_samples(samples[-1:]))
    features = torch.cat([text_features, network.head.mean[None, network.text.width :]], 1)
    assert list(prediction.probabilities.values()) == pytest.approx(network.head(features).softmax(1)[0].tolist())


def test_siglip_embedding_matches_transformers(tiny_settings, tiny_checkpoint):
    checkpoint = tiny_checkpoint("siglip")
    view = ImageView(plan_candidate("msap-plus", tiny_settings("msap-plus")).inputs.scored[-1].image)
    encoder = DualEncoder(checkpoint, 64)
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    pixels = processor(pictures.load(view.source), return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(checkpoint).get_image_features(**pixels).pooler_output
    actual = encoder([view], encoder.decode_images([view]))[:, 0]
    torch.testing.assert_close(actual, expected / expected.norm(), atol=1e-2, rtol=0)


def test_second_seed_reuses_cached_features(run_cli, tiny_settings):
    write_config({"msap-plus": tiny_settings("msap-plus")}, seeds=[1, 2], limit=6)
    run_cli("run")
    first, second = (file.read_text() for file in sorted(Path().glob("runs/*/msap-plus-*/predictions.jsonl")))
    assert first == second
    assert read_records("msap-plus")[1]["seconds_per_500"] is None  # cached predictions are not timed


def test_run_learns_binary_task_without_images(run_cli, tiny_settings):
    write_config({"msap-plus": tiny_settings("msap-plus") | {"c": 1000}}, {"custom": write_samples("samples.csv", 200)})
    run_cli("run")
    assert read_records("msap-plus")[0]["metrics"]["macro_f1"] > 65


def test_run_counts_dev_duplicate_as_training_overlap(run_cli, tiny_settings):
    for split, texts in {"train": "ab", "dev": "cd", "test": "ce"}.items():
        Path(f"{split}.csv").write_text("text,label\n{},yes\n{},no\n".format(*texts))
    files = {split: f"{split}.csv" for split in ("train", "dev", "test")}
    write_config({"msap-plus": tiny_settings("msap-plus")}, {"custom": {"kind": "coarse", **files}})
    run_cli("run")
    assert {record["model"]: record["seen"] for record in read_records()} == {"majority": 0, "msap-plus": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"c": [1, 4]}}, "`search` is not supported for model 'msap-plus', which trains on the dev split"),
        ({"layers": 3}, "`layers` is 3"),
        ({"hypothesis": "{aspect} is good."}, "{aspect} is required for aspect tasks and not allowed for others"),
        ({"hypothesis": "{text}"}, "template slot"),
        ({"backbone": "vit"}, "not a SigLIP or CLIP model"),
    ],
)
def test_run_rejects_invalid_settings_before_fitting(run_cli, tiny_settings, tiny_checkpoint, settings, message):
    settings = {key: tiny_checkpoint(value) if key == "backbone" else value for key, value in settings.items()}
    write_config({"msap-plus": tiny_settings("msap-plus") | settings})
    assert message in run_cli("run", code=2).err
    assert not read_records()


def test_prior_of_a_weak_head_does_not_give_every_sample_one_label():
    logits = np.random.default_rng(0).normal([0.3, 0, 0], 0.3, (500, 3))

    def compute_largest_share(shrinkage):
        return np.bincount((logits + np.log(estimate_prior(logits, shrinkage))).argmax(1)).max() / len(logits)

    assert compute_shrinkage(24) == compute_shrinkage(500) == DEFAULT_SHRINKAGE
    assert compute_largest_share(DEFAULT_SHRINKAGE) > 0.95
    assert compute_largest_share(compute_shrinkage(4)) < 0.75


def test_prior_depends_on_the_images_of_unlabelled_samples(tiny_settings):
    candidate = plan_candidate("msap-plus", tiny_settings("msap-plus") | {"unlabelled": 12})
    training, context = candidate.inputs.training, candidate.context
    assert len(context.unlabelled) == 12
    priors = []
    for unlabelled in (context.unlabelled, [replace(sample, image=None) for sample in context.unlabelled]):
        model = candidate.create_model()
        model.fit(training.train, training.dev, replace(context, unlabelled=unlabelled))
        priors.append(model.facts()["prior"])
    assert priors[0] != priors[1]


@pytest.mark.parametrize(("task_settings", "expected"), [({}, False), ({"shots": 2}, True)])
def test_one_seed_is_a_caveat_only_if_the_seed_draws_the_data(run_cli, tiny_settings, task_settings, expected):
    write_config({"msap-plus": tiny_settings("msap-plus")}, {"demo-coarse": task_settings}, limit=6)
    run_cli("run")
    assert ("One seed only" in run_cli("leaderboard").out) == expected
