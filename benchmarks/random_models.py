"""Creates Llama-2-7B, LLaVA-1.5-7B and MSAP from their configs, with random weights, and random samples for them."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image

from bench.config.loader import load_config
from bench.config.schema import Config
from bench.contracts import Runtime
from bench.models.common.precision import get_torch_dtype

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

from tiny import ENCODER_CONFIG, create_wordpiece_tokenizer

CLIP_LARGE_CONFIG = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
LLAVA_TEMPLATE = (
    "{% for message in messages %}{{ message.role | upper }}: {% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "{% endif %} {% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)
TRAIN_SAMPLE_COUNT = 40
MSAP_CONFIG = """
run = { models = ["msap"], tasks = ["posts"], seeds = [1] }
tasks.posts = { kind = "coarse", train = "train.csv", test = "test.csv" }
models.msap = { checkpoint = "./bert", backbone = "./backbone", objectives = [], image_tokens = 7 }
"""


def write_images(directory: Path, count: int) -> list[Path]:
    """Write `count` JPEGs of smooth noise to `directory`, at a typical Twitter size, and return their paths."""
    directory.mkdir(parents=True, exist_ok=True)

    def write_image(index: int) -> Path:
        noise = np.random.default_rng(index).integers(256, size=(75, 100, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((600, 450)).save(path := directory / f"{index}.jpg")
        return path

    with ThreadPoolExecutor() as pool:
        return list(pool.map(write_image, range(count)))


def save_llm_config(directory: Path, tokenizer: Any, has_images: bool, *, tiny: bool) -> None:
    """Save `tokenizer` and the config of LLaVA-1.5-7B if `has_images`, or else of Llama-2-7B, but no weights."""
    # LlamaConfig's defaults are the 7B model's.
    config: Any = hf.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=4096, **ENCODER_CONFIG if tiny else {}
    )
    preprocessor = tokenizer
    if has_images:
        image_size = 56 if tiny else 336
        vision = hf.CLIPVisionConfig(
            image_size=image_size, patch_size=14, **(ENCODER_CONFIG if tiny else CLIP_LARGE_CONFIG)
        )
        config = hf.LlavaConfig(
            vision_config=vision, text_config=config, image_token_index=tokenizer.convert_tokens_to_ids("<image>")
        )
        image_processor = hf.CLIPImageProcessor(
            size={"shortest_edge": image_size}, crop_size={"height": image_size, "width": image_size}
        )
        preprocessor = hf.LlavaProcessor(
            image_processor, tokenizer, 14, "default", LLAVA_TEMPLATE, num_additional_image_tokens=1
        )
    config.save_pretrained(directory)
    preprocessor.save_pretrained(directory)


def get_auto_class(config: Any) -> Any:
    """Return the transformers class that builds the language model of `config`."""
    return hf.AutoModelForImageTextToText if hasattr(config, "vision_config") else hf.AutoModelForCausalLM


def create_llm(checkpoint: str, runtime: Runtime, layer_count: int | None = None) -> Any:
    """Return the model of the config in `checkpoint`, built on `runtime` with the same random weights in each call.

    `layer_count` overrides the number of decoder layers.
    """
    config = hf.AutoConfig.from_pretrained(checkpoint)
    if layer_count:
        config.get_text_config().num_hidden_layers = layer_count
    torch.manual_seed(0)
    with torch.device(runtime.device):
        return get_auto_class(config).from_config(config, dtype=get_torch_dtype(runtime)).eval().requires_grad_(False)


def save_msap_encoders(directory: Path, *, tiny: bool) -> dict[str, str]:
    """Save BERT-base and NF-ResNet-50, or `tiny` models, in `directory`. Return the settings that name them."""
    create_wordpiece_tokenizer().save_pretrained(directory / "bert")
    hf.BertForMaskedLM(hf.BertConfig(**ENCODER_CONFIG if tiny else {})).save_pretrained(directory / "bert")
    backbone = timm.create_model("test_resnet" if tiny else "nf_resnet50")
    timm.models._hub.save_for_hf(backbone, directory / "backbone", safe_serialization=True)
    return {"checkpoint": str(directory / "bert"), "backbone": str(directory / "backbone")}


def create_msap_grid(directory: Path, *, tiny: bool, sample_count: int) -> Config:
    """Return the config of a grid in `directory`, with `sample_count` test samples of 8 to 28 words.

    Unless `tiny` is set, the model is BERT-base with NF-ResNet-50. It has the paper's 7×7 image tokens.
    """
    save_msap_encoders(directory, tiny=tiny)
    rng = random.Random(0)
    words = sorted(word for word in create_wordpiece_tokenizer().get_vocab() if word.isalpha())
    rows = [
        f"{' '.join(rng.choices(words, k=rng.randint(8, 28)))},{rng.choice(['negative', 'positive'])},{path.name}\n"
        for path in write_images(directory, TRAIN_SAMPLE_COUNT + sample_count)
    ]
    for split, split_rows in (("train", rows[:TRAIN_SAMPLE_COUNT]), ("test", rows[TRAIN_SAMPLE_COUNT:])):
        (directory / f"{split}.csv").write_text("text,label,image\n" + "".join(split_rows))
    (directory / "bench.toml").write_text(MSAP_CONFIG)
    return load_config(directory / "bench.toml")
