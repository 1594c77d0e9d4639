"""The text encoder of msap-plus."""

import pytest
import torch
from helpers import plan_candidate

from bench.contracts import Sample
from bench.models.supervised.entailment import EntailmentEncoder, clean_text


@pytest.mark.parametrize(
    ("task", "task_settings", "hypothesis"),
    [
        ("demo-coarse", {}, "this is positive."),
        ("demo-aspect", {}, "the author is happy with pizza."),
        ("demo-coarse", {"question": "the picture is", "label_words": {"positive": "yes"}}, "the picture is yes."),
        ("demo-aspect", {"label_words": {"positive": "good"}}, "pizza: this is good."),
    ],
)
def test_tokenize_sample_uses_task_specific_hypothesis(tiny_settings, tiny_checkpoint, task, task_settings, hypothesis):
    settings = tiny_settings("msap-plus") | {"checkpoint": tiny_checkpoint("bert")}
    candidate = plan_candidate("msap-plus", settings, task, task_settings)
    encoder = EntailmentEncoder(candidate.settings, candidate.context.brief)
    expected = encoder.tokenizer.hf_tokenizer("sun {word}", hypothesis)["input_ids"]
    assert encoder.tokenize_sample(Sample("", "sun {word}", aspect="pizza")).token_ids == expected


def test_clean_text_detokenizes_tweet():
    assert clean_text("RT @ cafe : It ' s # open , at last ! https://t.co/x") == "It's #open, at last!"


@pytest.mark.parametrize("architecture", ["roberta", "deberta"])
@torch.no_grad()
def test_features_pool_the_states_of_an_unbatched_forward_pass(tiny_settings, tiny_checkpoint, architecture):
    candidate = plan_candidate("msap-plus", tiny_settings("msap-plus") | {"checkpoint": tiny_checkpoint(architecture)})
    encoder = EntailmentEncoder(candidate.settings, candidate.context.brief).eval()
    texts = [encoder.tokenize_sample(Sample("", text)) for text in ("sun", "rain all day, and no sun at all")]
    hypothesis_length = len(encoder.tokenizer.tokenize_plain("This is positive."))
    for text, features in zip(texts, encoder(texts), strict=True):
        states = encoder.encoder.model(torch.tensor([text.token_ids]))[0][0]
        expected = torch.cat([states[-3], states.mean(0), states[-1 - hypothesis_length : -1].mean(0)])
        torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)
