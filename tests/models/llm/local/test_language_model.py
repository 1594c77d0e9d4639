from dataclasses import replace

import pytest
import torch
from local_llm import ALL_VISION_ARCHITECTURES, SINGLE_TOKEN_LABELS, assert_same_predictions
from transformers import AutoModelForImageTextToText

from bench.models.llm.prompting.conversation import list_images


@pytest.mark.parametrize("architecture", ["llama", "gpt2", *ALL_VISION_ARCHITECTURES])
@pytest.mark.parametrize("decoding", ["free", "constrained"])
def test_predict_is_invariant_to_batch_composition(fit_llm, architecture, decoding):
    unbatched, samples = fit_llm(architecture, batch_size=1, decoding=decoding)
    batched, _ = fit_llm(architecture, batch_size=5, decoding=decoding)
    assert_same_predictions(unbatched.predict(samples), batched.predict(samples[::-1]))


@pytest.mark.parametrize("architecture", ALL_VISION_ARCHITECTURES)
def test_label_probabilities_match_transformers_forward_pass(fit_llm, tiny_checkpoint, architecture):
    model, (sample, *_) = fit_llm(architecture, task_settings=SINGLE_TOKEN_LABELS)
    chat_tokenizer = model.language_model.chat_tokenizer
    processor = chat_tokenizer.processor
    (request,) = model.build_requests([sample])
    text = processor.apply_chat_template(
        chat_tokenizer.template.build_messages(request.conversation), add_generation_prompt=True
    )
    images = [image.load(512) for image in list_images(request.conversation)]
    reference = AutoModelForImageTextToText.from_pretrained(tiny_checkpoint(architecture))
    with torch.no_grad():
        logits = reference(**processor(text=[text], images=[images], return_tensors="pt")).logits[0, -1]
    label_ids = chat_tokenizer.tokenizer.convert_tokens_to_ids(list(SINGLE_TOKEN_LABELS["label_words"].values()))
    (prediction,) = model.predict([sample])
    assert list(prediction.probabilities.values()) == pytest.approx(logits[label_ids].softmax(0).tolist(), rel=5e-3)


@pytest.mark.parametrize("architecture", ALL_VISION_ARCHITECTURES)
def test_label_probabilities_depend_on_image(fit_llm, architecture):
    model, (sample, *_) = fit_llm(architecture, task_settings=SINGLE_TOKEN_LABELS)
    (with_image,) = model.predict([sample])
    (without_image,) = model.predict([replace(sample, image=None)])
    assert with_image.probabilities != without_image.probabilities
