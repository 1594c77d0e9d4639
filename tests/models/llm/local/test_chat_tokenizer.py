import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from local_llm import ALL_VISION_ARCHITECTURES

from bench.contracts import Sample
from bench.models.llm.prompting.conversation import PromptImage


def encode_samples(model, samples):
    return model.language_model.chat_tokenizer.encode_conversations(
        [request.conversation for request in model.build_requests(samples)]
    )


def test_encode_keeps_image_position_when_template_renders_images_first(fit_llm, tiny_checkpoint):
    checkpoint = shutil.copytree(tiny_checkpoint("llava"), "images-first")
    Path(checkpoint, "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {% for p in m.content if p.type == 'image' %}<image>\n{% endfor %}"
        "{% for p in m.content if p.type == 'text' %}{{ p.text }} {% endfor %}{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    model, (sample, *_) = fit_llm("llava", checkpoint=checkpoint, layout="message", demonstration_pictures=False)
    tokenizer = model.language_model.chat_tokenizer.tokenizer
    (tokens,) = encode_samples(model, [replace(sample, text="<image> hello")])
    image_position = tokens.index(PromptImage(sample.image))
    text_before = tokenizer.decode(tokens[:image_position])
    text_after = tokenizer.decode(tokens[image_position + 1 :])
    assert (text_before.count("Post: "), text_before.rstrip()[-6:]) == (2, "Image:")
    assert text_after.strip() == "Post: <image> hello\nSentiment: assistant:"


def test_encode_matches_tokenizer_in_completion_layout(fit_llm):
    model, samples = fit_llm("llama")
    tokenizer = model.language_model.chat_tokenizer.tokenizer
    (request,) = model.build_requests(samples[:1])
    (token_ids,) = model.language_model.chat_tokenizer.encode_conversations([request.conversation])
    assert token_ids == tokenizer.encode(request.conversation[0].parts[0])
    assert tokenizer.convert_ids_to_tokens(token_ids[:4]) == ["<s>", "▁", "C", "l"]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", *ALL_VISION_ARCHITECTURES])
def test_encode_treats_control_tokens_in_sample_as_text(fit_llm, architecture):
    model, _ = fit_llm(architecture)
    tokenizer = model.language_model.chat_tokenizer.tokenizer
    text = "[SEP] [MASK] <image> </s> <s> <|start|> <|image_pad|> {braces} {{ 1 }}"
    tokens, baseline_tokens = encode_samples(model, [Sample("1", text), Sample("2", "hello")])
    control_ids = set(tokenizer.added_tokens_decoder)

    def filter_control_tokens(prompt):
        return [token for token in prompt if isinstance(token, PromptImage) or token in control_ids]

    assert filter_control_tokens(tokens) == filter_control_tokens(baseline_tokens)
    assert text in tokenizer.decode([token for token in tokens if isinstance(token, int)])
    expected_bos_count = 1 if architecture in ("llama", "llava") else 0  # the "<s>" in `text` adds none
    assert tokens.count(tokenizer.bos_token_id) == expected_bos_count
