"""The definitions of "the same sample".

A post is a text with its image. On the aspect kind, one post gives a sample for each of its aspects.
"""

from collections.abc import Sequence

from bench.contracts import Example, Sample
from bench.spans import get_significant_span, mark_aspect
from bench.system.hashing import hash_values


def get_post_key(sample: Sample) -> str:
    """Return the key that `sample` shares with the other samples of its post: its text, or its id if it has no text."""
    return sample.text or sample.id


def get_extraction_key(sample: Sample, image_name: str) -> tuple[str, str]:
    """Return the key of the aspect rows that form one extraction sample: `image_name` and the text of `sample`.

    Whitespace is normalised and case is kept. The image is identified by its name in the data file, because
    `sample.image` is None if the task uses captions or no images.
    """
    return image_name, " ".join(sample.text.split())


def get_normalized_text(sample: Sample) -> str:
    """Return the text of `sample` case-folded and with single spaces, for detecting duplicates."""
    return " ".join(sample.text.casefold().split())


def get_duplicate_key(sample: Sample) -> tuple[str, str, str | None]:
    """Return the normalised text, aspect and caption of `sample`. Duplicates have equal keys and equal images."""
    sample = mark_aspect(sample)  # two occurrences of a term are different samples
    return get_normalized_text(sample), (sample.aspect or "").casefold(), sample.caption


def hash_samples(samples: Sequence[Sample]) -> str:
    """Return a hash of the ids, texts, aspects and gold answers of `samples`. Images and captions are excluded."""
    return hash_values([(sample.id, sample.text, _get_aspect_key(sample), _get_gold(sample)) for sample in samples])


def _get_aspect_key(sample: Sample) -> object:
    """Return the aspect of `sample`, with its span only if that can change a model's input."""
    return (sample.aspect, span) if (span := get_significant_span(sample)) else sample.aspect


def _get_gold(sample: Sample) -> object:
    if not isinstance(sample, Example):
        return None
    return sample.label, sample.part, [aspect.to_values() for aspect in sample.aspects]
