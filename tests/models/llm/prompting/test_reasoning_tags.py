"""The separation of delimited reasoning from an answer."""

import pytest

from bench.models.llm.prompting.reasoning_tags import split_reasoning

each_format = pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>\n", "\n</think>\n\n"),
        ("<Thinking>", "</Thinking>"),
        ("<thought>", "</thought>"),
        ("<reasoning>", "</reasoning>"),
        ("<seed:think>", "</seed:think>"),
        ("<mm:think>", "</mm:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|inner_prefix|>", "<|inner_suffix|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)


@each_format
def test_split_reasoning_separates_closed_block(opening, closing):
    assert split_reasoning(f"{opening}Maybe negative.{closing}positive") == ("Maybe negative.", "positive")


@each_format
def test_split_reasoning_returns_no_answer_from_unclosed_block(opening, closing):
    assert split_reasoning(f"{opening}Maybe negative.") == ("Maybe negative.", "")


@each_format
@pytest.mark.parametrize("starts_in_reasoning", [False, True])
def test_split_reasoning_accepts_closing_without_opening(opening, closing, starts_in_reasoning):
    reply = f"Maybe negative.{closing}positive"
    assert split_reasoning(reply, starts_in_reasoning=starts_in_reasoning) == ("Maybe negative.", "positive")


def test_split_reasoning_returns_no_answer_if_block_of_prompt_is_not_closed():
    assert split_reasoning("Maybe negative.", starts_in_reasoning=True) == ("Maybe negative.", "")


@pytest.mark.parametrize(
    "text", [" positive.\n", "analysis: positive", "finally positive", "<answer>positive</answer>"]
)
def test_split_reasoning_leaves_reply_without_reasoning_unchanged(text):
    assert split_reasoning(text) == (None, text)


def test_split_reasoning_omits_empty_block():
    assert split_reasoning("<think>\n\n</think>\n\npositive") == (None, "positive")


def test_split_reasoning_joins_several_blocks():
    assert split_reasoning("<think>one</think><think>two</think>positive") == ("one\ntwo", "positive")


def test_split_reasoning_ignores_closing_of_another_format():
    assert split_reasoning("<think>Use <reasoning>x</reasoning> positive").answer == ""
