import pytest

from bench.contracts import Prediction
from bench.models.llm.early_stop import UnparseableRepliesError, check_first_replies
from bench.models.llm.settings import InContextSettings

SAMPLE_IDS = [str(index) for index in range(100)]


def generate_results(unparseable_ids, sample_ids=SAMPLE_IDS, answer="", finish_reason="length"):
    for sample_id in sample_ids:
        if sample_id in unparseable_ids:
            yield Prediction(sample_id, answer=answer, finish_reason=finish_reason, unparseable=True)
        else:
            yield Prediction(sample_id, "positive")


def list_result_ids(results, sample_ids=SAMPLE_IDS, **settings):
    return sorted((r.id for r in check_first_replies(results, sample_ids, InContextSettings(**settings))), key=int)


@pytest.mark.parametrize(
    ("reply", "settings", "expected"),
    [
        ({}, {}, 'cut off. If the model reasons before it answers, set reasoning = "native"'),
        ({}, {"reasoning": "native"}, "Raise `max_reasoning_tokens`, which is 4096"),
        ({"finish_reason": "stop"}, {}, "empty. Check `layout`"),
        ({"finish_reason": "stop", "answer": "5 stars"}, {}, "answered '5 stars'. Set `answer_pattern`"),
    ],
)
def test_check_first_replies_names_the_setting(reply, settings, expected):
    with pytest.raises(UnparseableRepliesError, match=expected):
        list_result_ids(generate_results(SAMPLE_IDS[1:], **reply), **settings)


def test_check_first_replies_stores_no_unparseable_reply_before_it_stops():
    results = generate_results(SAMPLE_IDS)
    with pytest.raises(UnparseableRepliesError):
        next(check_first_replies(results, SAMPLE_IDS, InContextSettings()))
    assert results.gi_frame is None


def test_check_first_replies_passes_a_run_with_two_answers():
    assert list_result_ids(generate_results({*SAMPLE_IDS} - {"3", "15"})) == SAMPLE_IDS


def test_check_first_replies_ignores_arrival_order():
    unparseable_ids = SAMPLE_IDS[::3]
    arrival_order = sorted(SAMPLE_IDS, key=lambda sample_id: sample_id not in unparseable_ids)
    assert list_result_ids(generate_results(unparseable_ids, arrival_order)) == SAMPLE_IDS


def test_check_first_replies_passes_refusals():
    assert list_result_ids(generate_results(SAMPLE_IDS, finish_reason="content_filter")) == SAMPLE_IDS


def test_check_first_replies_passes_a_split_below_the_probe_size():
    sample_ids = SAMPLE_IDS[:15]
    assert list_result_ids(generate_results(sample_ids, sample_ids), sample_ids) == sample_ids
