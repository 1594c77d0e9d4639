from dataclasses import replace
from pathlib import Path

import pytest
import tiny
import transformers
from PIL import Image

from bench.models.llm.captioning import Captioner
from bench.models.llm.local.image_processing import ImageProcessor, pad_thin_image


@pytest.fixture
def internvl_processor():
    tokens = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<context>"}
    tokenizer = tiny.create_bpe_tokenizer("$A", extra_special_tokens=tokens | {"video_token": "<video>"})
    images = transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    return transformers.InternVLProcessor(images, tokenizer, transformers.InternVLVideoProcessor(), image_seq_length=4)


@pytest.mark.parametrize(("image_splitting", "tile_count"), [(False, 1), (True, 13)])
def test_token_count_covers_tiles_of_wide_image(internvl_processor, image_splitting, tile_count):
    processor = ImageProcessor(internvl_processor, image_splitting)
    token_count = processor.process_rows([[Image.new("RGB", (40, 30))]])["input_ids"].shape[1]
    assert token_count == processor.count_max_tokens(40) == 2 + 4 * tile_count


@pytest.mark.parametrize(("size", "expected"), [((512, 2), (512, 6)), ((1, 300), (3, 300)), ((512, 6), (512, 6))])
def test_pad_thin_image_limits_aspect_ratio(size, expected):
    assert pad_thin_image(Image.new("RGB", size)).size == expected


@pytest.fixture
def thin_image():
    Image.new("RGB", (728, 3), "red").save("thin.png")
    return Path("thin.png")


def test_qwen_vl_predicts_on_thin_image(fit_llm, thin_image):
    model, samples = fit_llm("qwen_vl", shots=0)
    (prediction,) = model.predict([replace(samples[0], image=thin_image)])
    assert prediction.label in model.context.brief.labels


def test_captioner_describes_thin_image(fit_llm, tiny_checkpoint, thin_image):
    runtime = fit_llm("llama")[0].context.runtime
    assert Captioner(tiny_checkpoint("qwen_vl"), 512, runtime, reuse=False)([thin_image])[thin_image]
