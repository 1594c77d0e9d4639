"""Selects demonstrations from the training split. The selection depends only on the seed and the query."""

import itertools
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from bench.contracts import Example, Sample
from bench.data.sample_keys import get_normalized_text
from bench.data.splits import get_stratum


def shuffle_examples(examples: Sequence[Example], seed: int, *, balanced: bool) -> list[Example]:
    """Return `examples` shuffled with `seed`. If `balanced`, the strata are interleaved round-robin."""
    rng = random.Random(seed)
    shuffled = rng.sample(examples, len(examples))
    if not balanced:
        return shuffled
    strata = defaultdict(list)
    for example in shuffled:
        strata[get_stratum(example)].append(example)
    rounds = ([example for example in group if example] for group in itertools.zip_longest(*strata.values()))
    return [example for group in rounds for example in rng.sample(group, len(group))]


def select_demonstrations(candidates: Iterable[Example], query: Sample, count: int) -> list[Example]:
    """Return the first `count` of `candidates` whose content differs from that of `query`.

    Some datasets repeat test texts in the training split, and such a demonstration would leak the answer.
    """
    query_key = _get_content_key(query)
    return list(itertools.islice((example for example in candidates if _get_content_key(example) != query_key), count))


def _get_content_key(sample: Sample) -> Hashable:
    """Return the normalised text of `sample`, or its image and caption if it has no text.

    Unlike `get_duplicate_key`, this ignores the aspect: no demonstration has the query's text with another aspect.
    """
    return get_normalized_text(sample) or (sample.image, sample.caption)
