import random
from functools import partial

import pytest
from sklearn import metrics as reference

from bench.contracts import Aspect, Example, Prediction
from bench.scoring import metrics
from bench.spans import locate


def score_values(kind, field, gold, predicted):
    examples = [Example(str(n), "", **{field: value}) for n, value in enumerate(gold)]
    predictions = {str(n): Prediction(str(n), **{field: value}) for n, value in enumerate(predicted)}
    return metrics.score_predictions(kind, gold=examples, predicted=predictions)


score_labels = partial(score_values, "coarse", "label")
score_aspects = partial(score_values, "mabsa", "aspects")


@pytest.mark.parametrize("seed", range(40))
def test_classification_equals_scikit_learn(seed):
    rng = random.Random(seed)
    labels = list("abcdefg")[: rng.randint(2, 7)]
    sample_count = rng.randint(1, 200)
    gold = rng.choices(labels, [rng.random() ** 3 for _ in labels], k=sample_count)
    predicted = [label if rng.random() < 0.4 else rng.choice([*labels, None]) for label in gold]
    predicted_labels = [label or "?" for label in predicted]
    present_labels = sorted({*gold, *predicted} - {None})
    expected = {"accuracy": reference.accuracy_score(gold, predicted_labels)} | {
        f"{average}_f1": reference.f1_score(
            gold, predicted_labels, labels=present_labels, average=average, zero_division=0
        )
        for average in ("weighted", "macro")
    }
    actual = score_labels(gold=gold, predicted=predicted)
    assert actual == pytest.approx({name: 100 * value for name, value in expected.items()})


@pytest.mark.parametrize("seed", range(20))
def test_extraction_equals_scikit_learn(seed):
    rng = random.Random(seed)
    spans = [(start, start + width, label) for start in range(3) for width in (1, 2) for label in "ab"]
    gold, predicted = ([rng.sample(spans, rng.randint(0, 4)) for _ in range(30)] for _ in range(2))
    matrices = [[[span in sample_spans for span in spans] for sample_spans in side] for side in (gold, predicted)]
    expected = reference.precision_recall_fscore_support(*matrices, average="micro")[:3]
    gold, predicted = (
        [[Aspect("x", label, start, end) for start, end, label in sample_spans] for sample_spans in side]
        for side in (gold, predicted)
    )
    actual = score_aspects(gold=gold, predicted=predicted)
    assert [actual[name] / 100 for name in ("precision", "recall", "micro_f1")] == pytest.approx(expected)


def test_extraction_gives_partial_credit_only_in_secondary_metrics():
    text = "tea beats Tea and cake"
    gold = [Aspect("Tea", "good", 2, 3), Aspect("cake", "bad", 4, 5)]
    predicted = locate(text, [Aspect("tea", "good"), Aspect("cake", "good"), Aspect("pie", "bad")])
    actual = score_aspects(gold=[gold], predicted=[predicted])
    assert actual == {"micro_f1": 0, "precision": 0, "recall": 0, "span_f1": 40, "string_f1": 40}


def test_score_predictions_requires_keyword_arguments():
    with pytest.raises(TypeError, match="positional"):
        metrics.score_predictions("coarse", [], {})


def test_extraction_credits_a_gold_pair_once():
    gold = [Aspect("tea", "good", 0, 1)]
    actual = score_aspects(gold=[gold], predicted=[locate("tea for two", [Aspect("tea", "good")] * 2)])
    assert (actual["precision"], actual["recall"], round(actual["string_f1"])) == (50, 100, 67)
