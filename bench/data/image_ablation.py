"""Replaces the images of scored samples, to measure how much a model depends on them."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import replace

from bench.contracts import Example, TestImages
from bench.data.images import scan_images
from bench.errors import BenchError


def ablate_images(examples: Sequence[Example], mode: TestImages, seed: int) -> tuple[Example, ...]:
    """Return `examples` with their images and captions shuffled with `seed`, removed, or unchanged, as `mode` says."""
    if mode == "blank":
        return tuple(replace(e, image=None, caption=None if e.caption is None else "") for e in examples)
    return _shuffle_images(examples, seed) if mode == "shuffled" else tuple(examples)


def _shuffle_images(examples: Sequence[Example], seed: int) -> tuple[Example, ...]:
    """Give each post that has an image or a caption those of another post. The samples of a post get the same ones."""
    # Posts are identified by content, so that the permutation depends only on what a run's identity covers.
    image_hashes = scan_images(examples).hashes

    def get_key(example: Example) -> Hashable:
        return example.text, example.image and image_hashes[example.image], example.caption

    posts = {get_key(example): example for example in examples if example.image or example.caption}
    if len(posts) < 2:
        raise BenchError(f'test_images = "shuffled" needs at least 2 scored posts with an image, not {len(posts)}')
    originals = list(posts.values())
    sources = {key: originals[index] for key, index in zip(posts, _draw_derangement(len(posts), seed), strict=True)}
    pairs = ((example, sources.get(get_key(example), example)) for example in examples)
    return tuple(replace(example, image=source.image, caption=source.caption) for example, source in pairs)


def _draw_derangement(length: int, seed: int) -> list[int]:
    """Return a uniformly drawn permutation of `range(length)` without a fixed point. It takes about e attempts."""
    generator = random.Random(seed)
    indices = list(range(length))
    while any(position == index for position, index in enumerate(indices)):
        generator.shuffle(indices)
    return indices
