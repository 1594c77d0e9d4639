"""Smoke tests on real checkpoints, which are downloaded on first use."""

from dataclasses import replace

import pytest
import torch
from helpers import fit_model, index_by_id, read_records

from bench.contracts import Sample
from bench.models.common import checkpoints
from bench.models.common.tokenization import PlainTextTokenizer
from bench.models.llm.prompting.conversation import list_images

pytestmark = pytest.mark.weights

SAMPLES = [Sample("positive", "What a wonderful day, I love it"), Sample("negative", "This is awful and I hate it")]


def assert_ranks_polarity(model):
    """Assert that `model` gives the positive sample higher odds of being positive than the negative sample."""
    odds = {p.id: p.probabilities["positive"] / p.probabilities["negative"] for p in model.predict(SAMPLES)}
    assert odds["positive"] > odds["negative"]


@pytest.mark.parametrize("checkpoint", ["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_untrained_prompt_model_ranks_polarity(checkpoint):
    model, _ = fit_model("pf", {"checkpoint": checkpoint, "epochs": 0})
    assert_ranks_polarity(model)


def test_msap_plus_classifies_demo_images_with_default_settings(run_cli):
    run_cli("run", "--model", "msap-plus", "--task", "demo-coarse")
    assert read_records("msap-plus")[0]["parts"]["picture-only"]["accuracy"] >= 80


def test_unigram_tokenizer_encodes_control_tokens_as_text():
    tokenizer = checkpoints.load_tokenizer("FacebookAI/xlm-roberta-base")
    assert not set(PlainTextTokenizer(tokenizer)("a </s> b <mask> <s>")) & set(tokenizer.all_special_ids)


def test_smollm2_ranks_polarity_with_4_bit_weights():
    model, _ = fit_model("smollm2", {"quantization": "4bit", "shots": 3, "calibrate": False})
    assert model.language_model.input_encoder.model.is_loaded_in_4bit
    assert_ranks_polarity(model)


def test_smolvlm_matches_plain_forward_pass():
    from transformers import AutoModelForImageTextToText

    settings = {"shots": 1, "demonstration_pictures": False, "calibrate": False, "layout": "turns"}
    model, samples = fit_model("smolvlm", settings, device="cpu")
    sample = samples[-1]
    (request,) = model.build_requests([sample])
    chat_tokenizer = model.language_model.chat_tokenizer
    messages = chat_tokenizer.template.build_messages(request.conversation)
    text = chat_tokenizer.processor.apply_chat_template(messages, add_generation_prompt=True)
    images = [image.load(512) for image in list_images(request.conversation)]
    inputs = chat_tokenizer.processor(text=[text], images=[images], return_tensors="pt")
    reference = checkpoints.load_pretrained(AutoModelForImageTextToText, model.settings.checkpoint, dtype=torch.float32)
    with torch.no_grad():
        logits = reference(**inputs, logits_to_keep=1).logits[0, -1]
    label_words = ("negative", "neutral", "positive")
    token_ids = [token_id for word in label_words for token_id in chat_tokenizer.tokenizer.encode(f" {word}")]

    predictions = index_by_id(model.predict([sample, replace(sample, id="other-image", image=samples[-3].image)]))
    probabilities = predictions[sample.id].probabilities
    assert list(probabilities.values()) == pytest.approx(logits[token_ids].softmax(0).tolist(), abs=1e-4)
    # The comparison covers the vision path only if the probabilities depend on the image.
    assert probabilities != pytest.approx(predictions["other-image"].probabilities, abs=1e-3)
