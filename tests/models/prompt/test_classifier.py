from dataclasses import replace

import pytest
import torch
from helpers import fit_model, index_by_id, plan_candidate

from bench.execution.parameters import count_parameters
from bench.models.prompt.classifier import MaskedLMClassifier
from bench.models.prompt.templates import TEMPLATES
from bench.models.vision.backbones import ImageView


@pytest.mark.parametrize("task", ["demo-coarse", "demo-aspect"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_classifier_supports_every_template(tiny_settings, template, task):
    model, samples = fit_model("pvlm", tiny_settings("pvlm") | {"template": template, "steps": 1}, task, limit=2)
    assert len(list(model.predict(samples))) == 2


@pytest.mark.parametrize("train_backbone", [False, True])
@pytest.mark.parametrize("train_projector", [False, True])
@pytest.mark.parametrize("train_text", [False, True])
def test_fit_updates_only_trainable_modules(tiny_settings, train_backbone, train_projector, train_text):
    flags = {"train_backbone": train_backbone, "train_projector": train_projector, "train_text": train_text}
    candidate = plan_candidate("msap", tiny_settings("msap") | flags)
    candidate.pretraining.ensure_trained()
    training = candidate.inputs.training
    classifier = MaskedLMClassifier(candidate.settings, training.train, candidate.context)
    initial = {name: tensor.clone() for name, tensor in classifier.network.state_dict().items()}
    classifier.fit(training.train, training.dev)
    updated = [
        name for name, tensor in classifier.network.state_dict().items() if not tensor.cpu().equal(initial[name])
    ]
    prefixes = {"train_backbone": "vision.backbone.", "train_projector": "vision.projector.", "train_text": "text."}
    assert {flag: any(name.startswith(prefix) for name in updated) for flag, prefix in prefixes.items()} == flags
    assert not [name for name in updated if "running_" in name]


def test_fit_memorizes_training_set(tiny_settings):
    candidate = plan_candidate("pvlm", tiny_settings("pvlm") | {"epochs": 40, "learning_rate": 3e-3, "batch_size": 12})
    train = [example for example in candidate.inputs.training.train if not example.part]
    torch.manual_seed(0)
    model = candidate.create_model()
    model.fit(train, train, candidate.context)
    assert max(model.facts()["dev_scores"]) >= 90


def test_predict_depends_on_image(tiny_settings):
    model, samples = fit_model("pvlm", tiny_settings("pvlm") | {"steps": 1}, limit=2)
    (with_image,) = model.predict(samples[:1])
    (without_image,) = model.predict([replace(samples[0], image=None)])
    assert with_image.probabilities != without_image.probabilities


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("int8", 0.05)])
def test_optimized_inference_matches_plain_network(tiny_settings, tiny_checkpoint, precision, tolerance):
    settings = tiny_settings("pvlm") | {"steps": 1, "backbone": tiny_checkpoint("resnet10t")}
    model, samples = fit_model("pvlm", settings, limit=3, precision=precision, device="cpu")
    classifier = model.classifier
    network = classifier.network
    state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    predictions = index_by_id(model.predict(samples))
    assert count_parameters(model) == sum(parameter.numel() for parameter in network.parameters())
    torch.testing.assert_close(network.state_dict(), state, atol=0, rtol=0)
    layer_types = {type(module).__name__ for module in classifier.inference_text_model.modules()}
    assert ("Int8Linear" in layer_types) == (precision == "int8")

    network.requires_grad_(True)  # selects the unfused backbone and the packed rows
    network.vision.backbone.feature_cache = None
    prompts = [classifier.prompt_builder.build_prompt(s, classifier.design.image_token_count) for s in samples]
    logits = network.compute_logits(network.build_batch(prompts, [ImageView(s.image) for s in samples]))
    expected = logits[:, list(classifier.label_token_ids.values())].softmax(1)
    actual = torch.tensor([[*predictions[sample.id].probabilities.values()] for sample in samples])
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def test_training_step_makes_no_call_that_waits_for_a_gpu(tiny_settings):
    model, samples = fit_model("pvlm", tiny_settings("pvlm") | {"steps": 1, "loss": "labels"}, limit=2, device="cpu")
    classifier = model.classifier
    prompts = [classifier.prompt_builder.build_prompt(s, classifier.design.image_token_count) for s in samples]
    network = classifier.network.requires_grad_(True)
    batch = network.build_batch(prompts, [ImageView(s.image) for s in samples], network.loss_token_ids[:2])
    blocking_calls = []

    class CallRecorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            options = options or {}
            if function.__name__ in ("masked_scatter", "item") or (function is torch.tensor and "device" in options):
                blocking_calls.append(function.__name__)
            return function(*arguments, **options)

    with CallRecorder():
        assert network.train()(batch).requires_grad
    assert blocking_calls == []
