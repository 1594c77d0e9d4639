"""The selection of demonstrations."""

from collections import Counter

from prompt_samples import LABELS

from bench.contracts import Example, Sample
from bench.models.llm.prompting.demonstrations import select_demonstrations, shuffle_examples

TRAIN = tuple(Example(str(index), f"text {index}", label=LABELS[min(index % 10, 2)]) for index in range(100))


def test_shuffle_examples_is_determined_by_seed():
    assert shuffle_examples(TRAIN, 1, balanced=False) == shuffle_examples(TRAIN, 1, balanced=False)
    assert shuffle_examples(TRAIN, 1, balanced=False) != shuffle_examples(TRAIN, 2, balanced=False)


def test_shuffle_examples_balances_labels():
    examples = shuffle_examples(TRAIN, 1, balanced=True)[:9]
    assert Counter(example.label for example in examples) == dict.fromkeys(LABELS, 3)


def test_select_demonstrations_skips_duplicate_of_query():
    assert [example.id for example in select_demonstrations(TRAIN, Sample("test", "TEXT  1"), 2)] == ["0", "2"]
