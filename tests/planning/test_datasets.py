from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import load_datasets

from bench import BenchError
from bench.data.splits import FewShotSettings
from bench.planning.datasets import load_datasets_by_seed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label_words": {"positive": "c", "neutral": "b", "negative": "a"}}, "same order"),
        ({"label_words": {"negative": "a", "neutral": "b"}}, "same order"),
        ({"label_words": {"negative": "a", "neutral": "a", "positive": "c"}}, "distinct"),
        ({"majority_label": "Positive"}, "`majority_label` is 'Positive'"),
    ],
)
def test_load_datasets_rejects_a_brief_that_does_not_match_its_labels(changes, message):
    dataset = load_datasets({"demo-coarse": {}})[1]
    brief = replace(dataset.brief, labels=("negative", "neutral", "positive"))
    brief = replace(replace(brief, label_words={label: label for label in brief.labels}), **changes)
    adapter = SimpleNamespace(load=lambda seed: replace(dataset, brief=brief))
    task = SimpleNamespace(train_task=None, name="custom", create_adapter=lambda: adapter, few_shot=FewShotSettings())
    with pytest.raises(BenchError, match=message):
        load_datasets_by_seed(task, [1])
