import pytest
import torch
from helpers import index_by_id
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.contracts import Sample
from bench.models.llm.local.decoders import DecoderVocabulary, FreeDecoder, TokenSampler


def test_free_decoding_matches_transformers_greedy_generation(fit_llm, tiny_checkpoint):
    model, samples = fit_llm("llama", decoding="free")
    reference = AutoModelForCausalLM.from_pretrained(tiny_checkpoint("llama"))
    tokenizer = model.language_model.chat_tokenizer.tokenizer
    for prediction in model.predict(samples):
        prompt_ids = tokenizer(prediction.prompt, return_tensors="pt").input_ids
        prompt_length = prompt_ids.shape[1]
        expected_ids = reference.generate(prompt_ids, do_sample=False, max_new_tokens=12)[0, prompt_length:]
        assert prediction.answer == tokenizer.decode(expected_ids, skip_special_tokens=True)
        assert prediction.input_tokens == prompt_length


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_constrained_decoding_extracts_disjoint_spans_of_text(fit_llm, architecture):
    model, samples = fit_llm(architecture, "demo-mabsa", max_new_tokens=400)
    edge_cases = ["x is [sentiment]positive. [SEP] x", "( a|b )* \\ ^ $ & ~ é 猫 😀 </s>", "one", "", "a a a"]
    samples += [Sample(f"edge-case-{index}", text) for index, text in enumerate(edge_cases)]
    predictions = index_by_id(model.predict(samples))
    for sample in samples:
        prediction = predictions[sample.id]
        words = sample.text.split()
        positions = [position for aspect in prediction.aspects for position in range(aspect.start, aspect.end)]
        assert all(aspect.term == " ".join(words[aspect.start : aspect.end]) for aspect in prediction.aspects)
        assert len(positions) == len(set(positions))
        assert (bool(prediction.aspects), prediction.unparseable) == (bool(sample.text), False)


@pytest.mark.parametrize("fast", [True, False])
def test_label_token_bias_determines_extraction_labels(fit_llm, fast):
    model, samples = fit_llm("qwen2", "demo-mabsa", calibrate=True, fast=fast, max_new_tokens=60)
    token_ids = dict(zip(model.context.brief.labels, model.label_token_bias, strict=True))
    for label, token_id in token_ids.items():
        model.label_token_bias = {token_id: 100}
        assert {aspect.label for prediction in model.predict(samples) for aspect in prediction.aspects} == {label}


def test_sampler_draws_from_tempered_softmax():
    logits = torch.tensor([0.0, 1.0, 2.0, -torch.inf])
    sampler = TokenSampler(2.0, "seed")
    tokens = torch.stack([(logits + sampler.draw_noise(4, logits.device)).argmax() for _ in range(2000)])
    frequencies = tokens.bincount(minlength=4) / len(tokens)
    assert frequencies.tolist() == pytest.approx((logits / 2).softmax(0).tolist(), abs=0.03)


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
@pytest.mark.parametrize("stop_string", [" [SEP]", "\n\n", "é", "ning ", "😀"])
def test_free_decoder_stops_at_the_token_that_completes_a_stop_string(tiny_checkpoint, architecture, stop_string):
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint(architecture))
    tokens = tokenizer.encode(f"a [good] day{stop_string}then more", add_special_tokens=False)
    expected_count = next(count for count in range(len(tokens)) if stop_string in tokenizer.decode(tokens[:count]))
    decoder = FreeDecoder(DecoderVocabulary(tokenizer, len(tokenizer), ()), 99, [stop_string])
    for token in tokens[:expected_count]:
        assert decoder.finish_reason is None
        decoder.accept_token(token)
    assert (decoder.finish_reason, decoder.text) == ("stop", "a [good] day")
