"""Infers the labels of a file task that does not set `labels`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from bench.data.tabular import Row, normalize_label
from bench.errors import BenchError, find_closest_match

from .data_file import POLARITY_TAGS
from .example_reader import ExampleReader

MAX_INFERRED_LABELS = 100
# Without a test file, a label is treated as a typo of a similar one that is this many times as frequent.
TYPO_FREQUENCY_RATIO = 10
TYPO_MIN_SIMILARITY = 0.8
# A label is an outlier if every established label is this many times as frequent.
OUTLIER_FREQUENCY_RATIO = 10
STANDARD_LABELS = frozenset({*POLARITY_TAGS.values(), "conflict"})


def infer_label_map(reader: ExampleReader, train_rows: Sequence[Row], test_rows: Sequence[Row]) -> dict[str, str]:
    """Return an identity map of the labels that `reader` finds in `train_rows`, each in its most frequent spelling.

    A label that is not in `test_rows` raises `BenchError` if it resembles a more frequent one or is an outlier,
    since a typo or a placeholder such as -100 would otherwise become a class.
    """
    spelling_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    first_rows: dict[str, Row] = {}
    for row in train_rows:
        for value in reader.read_label_values(row):
            label = normalize_label(value)
            spelling_counts[label][value] += 1
            first_rows.setdefault(label, row)
    if not 0 < len(spelling_counts) <= MAX_INFERRED_LABELS:
        raise BenchError(
            f"{train_rows[0].path}: has {len(spelling_counts)} distinct labels, but 1 to {MAX_INFERRED_LABELS} can be"
            " inferred. Check `columns`, or set `labels`."
        )
    test_labels = {normalize_label(value) for row in test_rows for value in reader.read_label_values(row)}
    label_counts = {label: counts.total() for label, counts in spelling_counts.items()}
    for label in sorted(spelling_counts.keys() - test_labels):
        count = label_counts[label]
        min_count = count + 1 if test_rows or count == 1 else count * TYPO_FREQUENCY_RATIO
        frequent_labels = [other for other, other_count in label_counts.items() if other_count >= min_count]
        if match := find_closest_match(label, frequent_labels, cutoff=TYPO_MIN_SIMILARITY):
            raise first_rows[label].create_error(
                f"the label {label!r} is rare{', and is not in the test file' if test_rows else ''}."
                f" Did you mean {match!r}? If it is correct, set `labels`."
            )
        if _is_outlier(label, label_counts, test_labels):
            raise first_rows[label].create_error(
                f"the label {label!r} occurs in {count} of {sum(label_counts.values())} training samples"
                f"{', and is not in the test file' if test_rows else ''}."
                " Correct or remove those rows or, if it is a class, list all labels in `labels`."
            )
    names = [spelling_counts[label].most_common(1)[0][0] for label in sorted(spelling_counts)]
    return {name: name for name in names}


def _is_outlier(label: str, label_counts: Mapping[str, int], test_labels: Collection[str]) -> bool:
    """Return whether `label` is far rarer than the established labels, or is the only number among the labels.

    The established labels are the `test_labels` or, without a test file, those whose `label_counts` exceed 1.
    """
    established_counts = {
        other: count for other, count in label_counts.items() if (other in test_labels if test_labels else count > 1)
    }
    if label in STANDARD_LABELS or label in established_counts or not established_counts:
        return False
    is_only_number = [other for other in label_counts if re.fullmatch(r"-?\d+", other)] == [label]
    is_rare = label_counts[label] * OUTLIER_FREQUENCY_RATIO <= min(established_counts.values())
    return is_rare or (is_only_number and len(label_counts) > 2)
