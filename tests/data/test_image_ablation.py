from collections import Counter

import pytest
from helpers import load_datasets

from bench import BenchError
from bench.contracts import Example
from bench.data.image_ablation import ablate_images


@pytest.mark.parametrize("seed", range(5))
def test_shuffle_is_a_derangement_of_posts(seed):
    examples = load_datasets({"demo-aspect": {}})[1].test
    shuffled = ablate_images(examples, "shuffled", seed)
    pairs = {(old.image, new.image) for old, new in zip(examples, shuffled, strict=True)}
    assert len(pairs) < len(examples)
    assert Counter(old for old, _ in pairs) == Counter(new for _, new in pairs) == Counter({e.image for e in examples})
    assert all(old != new for old, new in pairs)
    assert shuffled == ablate_images(examples, "shuffled", seed) != ablate_images(examples, "shuffled", seed + 1)


def test_captions_are_ablated():
    examples = [Example("1", "a", caption="x"), Example("2", "b", caption="y"), Example("3", "c", caption="")]
    assert [example.caption for example in ablate_images(examples, "shuffled", 1)] == ["y", "x", ""]
    assert [example.caption for example in ablate_images(examples, "blank", 1)] == ["", "", ""]
    with pytest.raises(BenchError, match="at least 2"):
        ablate_images(examples[1:], "shuffled", 1)
