"""Times 4-shot classification with images on the Qwen2.5-VL and Gemma 3 architectures, against `fast = false`.

The models have about 0.5B random weights, and images are smaller than for the released checkpoints.

python benchmarks/vlm_architectures.py
"""

import argparse
import math
import random
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import random_models
import torch
import transformers as hf
from measurement import (
    Comparison,
    ModelUnderTest,
    TimedResult,
    format_agreement,
    measure_peak_flops,
    render_comparisons,
    scale_duration,
    time_call,
)
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from bench.config.loader import load_config
from bench.config.schema import Config
from bench.contracts import Example, Prediction
from bench.execution.parameters import count_parameters
from bench.models.common.cpu_linear import count_linear_weights
from bench.models.llm.local.chat_tokenizer import count_common_tokens, count_images
from bench.models.llm.settings import Instructions, PromptTemplates
from bench.system import hardware

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

from tiny import CORPUS, ENCODER_CONFIG
from tiny_architectures import GEMMA_TOKENS, QWEN_TOKENS, create_gemma3_model, create_qwen_model

TITLES = {"qwen": "Qwen2.5-VL", "gemma": "Gemma 3"}
LABELS = ("negative", "neutral", "positive")
WORDS = sorted({word for line in CORPUS for word in line.split() if word.isalpha()})
TRAIN_SAMPLE_COUNT = 40
# A 4:3 image has 48 tokens for Qwen2.5-VL, and any image has 36 for Gemma 3.
IMAGE_SIZES = {"qwen": 224, "gemma": 336}
GEMMA_IMAGE_TOKEN_COUNT = 36
VISION_CONFIG = {"hidden_size": 512, "num_hidden_layers": 12, "num_attention_heads": 8, "intermediate_size": 2048}
# The decoder of Qwen2.5-0.5B.
QWEN_TEXT_CONFIG = {
    "vocab_size": 151936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [8, 12, 12]},
}
# Five of six layers have a window. It shrinks with the images, so that the demonstrations exceed it.
GEMMA_TEXT_CONFIG = {
    "vocab_size": 262208,
    "hidden_size": 896,
    "intermediate_size": 3584,
    "num_hidden_layers": 18,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "sliding_window": 256,
}
TINY_TEXT_CONFIG = {
    "vocab_size": 4096,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
GRID_CONFIG = """
run = {{ models = ["qwen-vl"], tasks = ["posts"], seeds = [1], precision = "{precision}" }}
tasks.posts = {{ kind = "coarse", train = "train.csv", test = "test.csv" }}

[models.qwen-vl]
checkpoint = "./checkpoint"
shots = 4
max_image_size = {image_size}
calibrate = false
class_prior = "uniform"
"""


def create_tokenizer(special_tokens: Iterable[str], **options: Any) -> Any:
    """Return a tokenizer with one token for each word of the prompts, so that their lengths are realistic."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=4096,
        special_tokens=["<pad>", "<s>", "</s>", "<|start|>", *special_tokens],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    words = [*WORDS, *LABELS, "user", "assistant", "Image", "Sentiment"]
    texts = [Instructions().coarse, PromptTemplates().coarse, *(f"{word} {word}" for word in words)]
    backend.train_from_iterator(texts, trainer)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>", **options
    )


def save_checkpoint(name: str, directory: Path, *, tiny: bool) -> None:
    """Save a random model of the architecture `name`, "qwen" or "gemma", and its processor in `directory`."""
    text_overrides = TINY_TEXT_CONFIG if tiny else {}
    vision: dict[str, Any] = ENCODER_CONFIG if tiny else VISION_CONFIG
    if name == "qwen":
        depth = vision["num_hidden_layers"]
        vision = {key: vision[key] for key in ("hidden_size", "intermediate_size")} | {
            "depth": depth,
            "num_heads": vision["num_attention_heads"],
            "fullatt_block_indexes": [depth // 2 - 1, depth - 1],
        }
        tokenizer = create_tokenizer(QWEN_TOKENS.values())
        text = QWEN_TEXT_CONFIG | text_overrides
        model, processor = create_qwen_model("qwen2_5_vl", tokenizer, text, vision, IMAGE_SIZES[name] ** 2)
    else:
        vision = vision | {"image_size": IMAGE_SIZES[name], "patch_size": 14}
        tokenizer = create_tokenizer(GEMMA_TOKENS.values(), extra_special_tokens=GEMMA_TOKENS)
        text = GEMMA_TEXT_CONFIG | text_overrides
        model, processor = create_gemma3_model(tokenizer, text, vision, GEMMA_IMAGE_TOKEN_COUNT)
    model.to(torch.bfloat16).save_pretrained(directory)
    processor.save_pretrained(directory)


def create_grid(name: str, directory: Path, sample_count: int, precision: str) -> Config:
    """Return the config of a grid in `directory`, with `sample_count` test samples of 8 to 28 words and a JPEG each."""
    rng = random.Random(0)
    rows = [
        f"{' '.join(rng.choices(WORDS, k=rng.randint(8, 28)))},{LABELS[index % len(LABELS)]},{path.name}\n"
        for index, path in enumerate(random_models.write_images(directory, TRAIN_SAMPLE_COUNT + sample_count))
    ]
    for split, split_rows in (("train", rows[:TRAIN_SAMPLE_COUNT]), ("test", rows[TRAIN_SAMPLE_COUNT:])):
        (directory / f"{split}.csv").write_text("text,label,image\n" + "".join(split_rows))
    (directory / "bench.toml").write_text(GRID_CONFIG.format(precision=precision, image_size=IMAGE_SIZES[name]))
    return load_config(directory / "bench.toml")


def time_examples(subject: ModelUnderTest, examples: Sequence[Example]) -> TimedResult[dict[str, Prediction]]:
    """Return the predictions for `examples` and their duration, which includes encoding the demonstrations."""
    subject.predict_examples(subject.training.dev[:1])  # a longer warm-up would take much of the plain path's time
    return time_call(lambda: subject.predict_examples(examples), subject.context.runtime.device)


def count_flops(subject: ModelUnderTest, examples: Sequence[Example]) -> float:
    """Return the FLOPs of the matrix products for `examples`, with their common prefix encoded once."""
    encoder = subject.model.language_model.input_encoder
    requests = subject.model.build_requests([example.strip_gold() for example in examples])
    prompts = encoder.chat_tokenizer.encode_conversations([request.conversation for request in requests])
    prefix = prompts[0][: count_common_tokens(prompts)]
    prefix_length = len(encoder.expand_images(prefix))
    suffixes = [prompt[len(prefix) :] for prompt in prompts]
    indices = [*range(prefix_length)]  # each encoded token's index in its prompt
    for suffix in suffixes:
        indices += range(prefix_length, prefix_length + len(encoder.expand_images(suffix)))
    decoder = encoder.model.get_decoder()
    flops = 2.0 * count_linear_weights(decoder.layers) * len(indices)
    for layer in decoder.layers:
        window = layer.self_attn.sliding_window or math.inf
        flops += 4 * layer.self_attn.q_proj.out_features * sum(min(index + 1, window) for index in indices)
    image = next(token for token in prefix if not isinstance(token, int))  # all images have the same size
    inputs = encoder.chat_tokenizer.image_processor.process_rows([[image.load(encoder.chat_tokenizer.max_image_size)]])
    return flops + sum(map(count_images, [prefix, *suffixes])) * _count_vision_flops(encoder.model, inputs)


def _count_vision_flops(model: Any, inputs: dict[str, Any]) -> float:
    """Return the FLOPs of the vision encoder's layers for the one image in the processor's `inputs`."""
    config = model.config.vision_config
    if "image_grid_thw" in inputs:
        layers = model.base_model.visual.blocks
        patch_count = int(inputs["image_grid_thw"].prod())
        window = (config.window_size // config.patch_size) ** 2
        key_counts = [patch_count if index in config.fullatt_block_indexes else window for index in range(len(layers))]
    else:
        layers = model.base_model.vision_tower.encoder.layers
        patch_count = (config.image_size // config.patch_size) ** 2
        key_counts = [patch_count] * len(layers)
    return float(patch_count * (2 * count_linear_weights(layers) + 4 * config.hidden_size * sum(key_counts)))


def compare_paths(title: str, config: Config, plain_sample_count: int) -> Comparison:
    """Return the comparison of the default path on all test samples with the plain path on `plain_sample_count`."""
    subject = ModelUnderTest(config)
    examples = subject.test_examples
    ours = time_examples(subject, examples)
    model = subject.model.language_model.input_encoder.model
    workload = (
        f"4-shot classification with images, {title}, {count_parameters(subject.model) / 1e9:.2f}B random weights"
    )
    lower_bound_s = None
    if model.device.type == "cpu":
        lower_bound_s = scale_duration(count_flops(subject, examples) / measure_peak_flops(model.dtype), len(examples))
    path = subject.model.facts()["path"]
    del subject, model
    plain_examples = examples[:plain_sample_count]
    plain = time_examples(ModelUnderTest(config, fast=False), plain_examples)
    pairs = [(ours.value[example.id], plain.value[example.id]) for example in plain_examples]
    # Random weights give most samples one label, so the probabilities are compared too.
    difference = max(
        abs((first.probabilities or {})[label] - (second.probabilities or {})[label])
        for first, second in pairs
        for label in LABELS
    )
    agreement = format_agreement([first.label for first, _ in pairs], [second.label for _, second in pairs])
    return Comparison(
        f"{workload}, {path}",
        "the plain path",
        scale_duration(ours.elapsed_s, len(examples)),
        scale_duration(plain.elapsed_s, len(plain_examples)),
        f"{agreement}, probabilities within {difference:.1e}",
        lower_bound_s=lower_bound_s,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", choices=list(TITLES), help="the default is both")
    parser.add_argument("--samples", type=int, default=80, help="the sample count of the default path")
    parser.add_argument("--plain-samples", type=int, default=8, help="the sample count of the plain path")
    parser.add_argument("--precision", default="auto", help="the precision of both paths")
    parser.add_argument("--tiny", action="store_true", help="use tiny models, to check the script")
    arguments = parser.parse_args()
    if not 1 <= arguments.plain_samples <= arguments.samples:
        parser.error("--plain-samples must be between 1 and --samples")
    comparisons = []
    for name in arguments.models or TITLES:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as directory:
            save_checkpoint(name, Path(directory, "checkpoint"), tiny=arguments.tiny)
            config = create_grid(name, Path(directory), arguments.samples, arguments.precision)
            comparisons.append(compare_paths(TITLES[name], config, arguments.plain_samples))
            print(comparisons[-1], flush=True)
    detected = hardware.detect_hardware("auto")
    precision = detected.precision if arguments.precision == "auto" else arguments.precision
    print(f"\n{detected.name}, {precision}, seconds per 500 samples\n\n{render_comparisons(comparisons)}")


if __name__ == "__main__":
    main()
