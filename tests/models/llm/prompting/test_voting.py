import pytest

from bench.contracts import Aspect, Failure, Prediction, Sample
from bench.models.llm.prompting.conversation import Request
from bench.models.llm.prompting.voting import collect_votes, combine_votes

SAMPLE = Sample("s", "good soup , bad soup and rice")


def create_vote(label, **fields):
    return Prediction("vote", label, unparseable=label is None, **fields)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("abb", "b"), ("ab", "a"), ("ba", "b"), ([None, None, "b"], "b"), ([None, None], None)],
)
def test_combine_votes_selects_majority_of_parseable_labels(labels, expected):
    prediction = combine_votes(SAMPLE, [*map(create_vote, labels)])
    assert (prediction.id, prediction.label, prediction.unparseable) == ("s", expected, expected is None)


def test_combine_votes_keeps_reasoning_of_a_majority_vote():
    votes = [create_vote(label, reasoning=str(index)) for index, label in enumerate("abb")]
    assert combine_votes(SAMPLE, votes).reasoning == "1"


def test_combine_votes_sums_usage_of_all_votes():
    votes = [
        create_vote(label, input_tokens=10, output_tokens=3, reasoning_tokens=2, cost=0.5) for label in ("a", None)
    ]
    total = combine_votes(SAMPLE, votes)
    assert (total.input_tokens, total.output_tokens, total.reasoning_tokens, total.cost) == (20, 6, 4, 1.0)


def test_combine_votes_keeps_spans_with_a_majority():
    answers = [
        [("soup", "a"), ("soup", "b"), ("rice", "a")],
        [("Soup", "b"), ("soup", "b")],
        [("soup", "b")],
    ]
    votes = [Prediction("vote", aspects=tuple(Aspect(*pair) for pair in answer)) for answer in answers]
    assert [(a.start, a.label) for a in combine_votes(SAMPLE, votes).aspects] == [(1, "b"), (4, "b")]


def test_collect_votes_is_independent_of_arrival_order():
    def answer_in_reverse(requests):
        yield from reversed([Prediction(r.sample.id, label) for r, label in zip(requests, "ab", strict=True)])

    assert [p.label for p in collect_votes(answer_in_reverse, [Request(SAMPLE, [])], 2)] == ["a"]


def test_collect_votes_fails_a_sample_with_a_failed_vote():
    def answer_with_failure(requests):
        yield from (Prediction(requests[0].sample.id, "a"), Failure(requests[1].sample.id, "timeout"))

    assert list(collect_votes(answer_with_failure, [Request(SAMPLE, [])], 2)) == [Failure("s", "timeout")]
