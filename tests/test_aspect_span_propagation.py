"""Aspect spans survive each step between a task's file and a report."""

import pytest

from bench.contracts import Aspect, Brief, Example, Prediction, Sample
from bench.data.splits import expand_aspects
from bench.models.llm.api.control_tokens import EscapingPromptBuilder
from bench.models.llm.prompting.conversation import format_transcript
from bench.models.llm.settings import InContextSettings
from bench.report.error_examples import format_answer
from bench.scoring.outcomes import build_outcomes
from bench.spans import locate
from bench.storage.record_scores import count_predictions

TEXT = "汤很好喝但是服务很差"


@pytest.fixture
def subword_answers():
    gold = Example("1", TEXT, aspects=locate(TEXT, [Aspect("汤", "good"), Aspect("服务", "good")]))
    return {"gold": [gold], "predicted": {"1": Prediction("1", aspects=locate(TEXT, [Aspect("服务", "good")]))}}


def test_expand_aspects_keeps_the_labelled_occurrence():
    (example,) = expand_aspects([Example("1", "Paris loves Paris", aspects=(Aspect("Paris", "good", 2, 3),))])
    assert example.aspect_span == (12, 17)


def test_escaped_prompt_marks_the_labelled_occurrence():
    brief = Brief("aspect", ("bad", "good"), {"bad": "bad", "good": "good"}, None, "good", "none")
    builder = EscapingPromptBuilder(InContextSettings(), brief, "turns", "none")
    sample = Sample("1", "<s> Paris loves Paris", aspect="Paris", aspect_span=(16, 21))
    assert "Paris loves [[Paris]]" in format_transcript(builder.build_conversation(sample, []))


def test_count_predictions_separates_aspects_in_one_word(subword_answers):
    assert count_predictions(**subword_answers) == {"correct_aspects": 1, "gold_aspects": 2, "predicted_aspects": 1}


def test_format_answer_prints_subword_terms(subword_answers):
    (outcome,) = build_outcomes("mabsa", **subword_answers)
    assert format_answer(outcome.gold, TEXT) == "汤: good; 服务: good"
