"""Finds the samples of one split that also occur in another."""

from collections.abc import Sequence
from dataclasses import replace

from bench.contracts import Sample, TrainingData
from bench.data.sample_keys import get_duplicate_key
from bench.errors import BenchError
from bench.system.hashing import hash_files

# A dev split repeats the test split if more than this share of either occurs in the other.
MAX_DEV_OVERLAP_SHARE = 0.5
# If this share of train occurs in test, a small dev split that is drawn from the same rows may overlap by chance.
HIGH_TRAIN_OVERLAP_SHARE = 0.1


def find_duplicate_ids(samples: Sequence[Sample], others: Sequence[Sample]) -> frozenset[str]:
    """Return the ids of the `samples` that have the text, aspect and image of one of `others`, whatever its label."""
    shared_keys = {*map(get_duplicate_key, samples)} & {*map(get_duplicate_key, others)}
    samples, others = ([s for s in split if get_duplicate_key(s) in shared_keys] for split in (samples, others))
    hashes = hash_files(sample.image for sample in (*samples, *others) if sample.image)  # an image may have two paths

    def get_input_key(sample: Sample) -> object:
        return get_duplicate_key(sample), sample.image and (hashes[sample.image] or sample.image)

    other_keys = set(map(get_input_key, others))
    return frozenset(sample.id for sample in samples if get_input_key(sample) in other_keys)


def find_text_duplicate_ids(samples: Sequence[Sample], others: Sequence[Sample]) -> frozenset[str]:
    """Return the ids of the `samples` that have the text and aspect of one of `others`. Empty texts do not match."""
    samples, others = ([replace(s, image=None, caption=None) for s in split if s.text] for split in (samples, others))
    return find_duplicate_ids(samples, others)


def check_dev_overlap(training: TrainingData, test: Sequence[Sample]) -> None:
    """Raise `BenchError` if the dev split of `training` repeats `test`, since models would be selected on test."""
    test_count = len(find_duplicate_ids(test, training.dev))
    if not test_count:  # duplicates are symmetric, so no dev sample is in test either
        return
    dev_count = len(find_duplicate_ids(training.dev, test))
    if test_count > MAX_DEV_OVERLAP_SHARE * len(test):
        overlap = f"{test_count} of the {len(test)} test samples are also in dev"
    elif dev_count > MAX_DEV_OVERLAP_SHARE * len(training.dev) and (
        len(find_duplicate_ids(training.train, test)) < HIGH_TRAIN_OVERLAP_SHARE * len(training.train)
    ):
        overlap = f"{dev_count} of the {len(training.dev)} dev samples are also in test"
    else:
        return
    raise BenchError(
        f"the dev split repeats the test split: {overlap}, so models would be selected on test data."
        " Remove these samples from dev, or unset `dev` to hold out a part of train. `bench data check` lists them."
    )
