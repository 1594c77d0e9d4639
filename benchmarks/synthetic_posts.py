"""Stand-ins for data: posts and images with Twitter-15's sizes, a tokenizer for them, and a pre-training corpus."""

import itertools
import json
import random
from pathlib import Path
from typing import Any

import transformers as hf
from random_models import write_images
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from bench import registry

LLAMA_VOCABULARY_SIZE = 32000
SYLLABLES = [consonant + vowel for consonant in "bcdfghjklmnprstvwz" for vowel in "aeiou"]
LABELS = ("negative", "neutral", "positive")
# The numbers of Twitter-15's test posts that have each number of aspects.
POSTS_BY_ASPECT_COUNT = {1: 416, 2: 173, 3: 66, 4: 18, 5: 1}
WORD_COUNT_RANGE = (8, 24)
# Handles, hashtags and links take several tokens. This fraction of such words gives posts of about 25 tokens.
RARE_WORD_FRACTION = 0.13
TRAINING_POST_COUNT = 64
# Each is one token of the tests' WordPiece tokenizer.
CORPUS_WORDS = ("sun", "storm", "house", "pattern", "snail", "pizza")


def train_tokenizer(*, tiny: bool) -> Any:
    """Return a BPE tokenizer of Llama 2's size, in which each word of the presets' templates is one token."""
    size = 1000 if tiny else LLAMA_VOCABULARY_SIZE
    rng = random.Random(0)
    words = " ".join(_draw_word(rng, rng.randint(2, 3)) for _ in range(3 * size))
    prompts = registry.get_presets("models")["llama2"].per_kind["mabsa"]["prompts"]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<unk>", "<s>", "</s>", "<pad>", "<image>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([words, *[*prompts.values(), *LABELS, "SEP"] * 100], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>")


def write_task(directory: Path, tokenizer: Any, test_count: int, with_images: bool) -> dict[str, str]:
    """Write an extraction task with `test_count` test posts into `directory`, and return its table for bench.toml."""
    rng = random.Random(0)
    common_words = sorted(token[1:] for token in tokenizer.get_vocab() if token[0] == "Ġ" and token[1:].isalpha())
    common_words = [word for word in common_words if word.isascii()]
    counts = {"train": TRAINING_POST_COUNT, "dev": 8, "test": test_count}
    image_paths = iter(write_images(directory, sum(counts.values())) if with_images else ())
    labels = itertools.cycle(LABELS)

    def create_row() -> dict[str, Any]:
        words = [
            _draw_word(rng, 6) if rng.random() < RARE_WORD_FRACTION else rng.choice(common_words)
            for _ in range(rng.randint(*WORD_COUNT_RANGE))
        ]
        (aspect_count,) = rng.choices(list(POSTS_BY_ASPECT_COUNT), list(POSTS_BY_ASPECT_COUNT.values()))
        aspects = [
            {"term": words[index], "label": next(labels), "start": index, "end": index + 1}
            for index in sorted(rng.sample(range(len(words)), aspect_count))
        ]
        return {"text": " ".join(words), "aspects": aspects} | (
            {"image": next(image_paths).name} if with_images else {}
        )

    for split, count in counts.items():
        (directory / f"{split}.jsonl").write_text("".join(f"{json.dumps(create_row())}\n" for _ in range(count)))
    return {"kind": "mabsa"} | {split: str(directory / f"{split}.jsonl") for split in counts}


def write_corpus(directory: Path, images_per_objective: int) -> dict[str, str]:
    """Write a corpus for MSAP's three objectives into `directory`, and return its table for bench.toml."""
    rng = random.Random(0)
    for key, names in (("classes", CORPUS_WORDS), ("styles", ("real", "sketch", "painting"))):
        for name in names:
            write_images(directory / key / name, images_per_objective // len(names))
    for path in write_images(directory / "captions", images_per_objective):
        path.with_suffix(".txt").write_text(" ".join(rng.choices(CORPUS_WORDS, k=rng.randint(*WORD_COUNT_RANGE))))
    return {key: str(directory / key) for key in ("classes", "styles", "captions")}


def _draw_word(rng: random.Random, syllable_count: int) -> str:
    return "".join(rng.choices(SYLLABLES, k=syllable_count))
