"""The prompt builder that all back ends share."""

from dataclasses import replace
from pathlib import Path

import pytest
from prompt_samples import (
    COARSE_BRIEF,
    DEMONSTRATION,
    LLM4SA_ANSWER,
    LLM4SA_SETTINGS,
    MABSA_BRIEF,
    QUERY,
    SARCASM_BRIEF,
)

from bench.models import PRESETS
from bench.models.llm.prompting.conversation import PromptBuilder, PromptImage, format_transcript, list_images
from bench.models.llm.settings import InContextSettings

LLM4SA_QUESTION = (
    "[Question]Assess the opinions in the above user comments, identifying which aspects of the text express"
    " positive, negative or neutral sentiment. [Answer]"
)


def test_builder_reproduces_llm4sa_prompt():
    builder = PromptBuilder(LLM4SA_SETTINGS, MABSA_BRIEF, "completion", "caption")
    assert format_transcript(builder.build_conversation(QUERY, [DEMONSTRATION])) == (
        f"[Image]a cup, [Text]tea or pie, {LLM4SA_QUESTION}{LLM4SA_ANSWER} [SEP] "
        f"[Image]a {{plate}}, [Text]{{text}} {{0}}, {LLM4SA_QUESTION}"
    )


def test_builder_reproduces_llm4sa_api_wrapper():
    settings = InContextSettings(**PRESETS["gpt-3.5"].settings | PRESETS["gpt-3.5"].per_kind["mabsa"])
    builder = PromptBuilder(settings, MABSA_BRIEF, "message", "none")
    assert format_transcript(builder.build_conversation(QUERY, [DEMONSTRATION])) == (
        f"Here is examples for MABSA: [Text]tea or pie, {LLM4SA_QUESTION}{LLM4SA_ANSWER}. Based on the above examples,"
        f" complete the following completion tasks: [Text]{{text}} {{0}}, {LLM4SA_QUESTION}"
    )


@pytest.mark.parametrize(("enabled", "expected_names"), [(False, ["q.jpg"]), (True, ["d.jpg", "q.jpg"])])
def test_builder_includes_demonstration_images_if_enabled(enabled, expected_names):
    builder = PromptBuilder(InContextSettings(demonstration_pictures=enabled), COARSE_BRIEF, "turns", "native")
    turns = builder.build_conversation(QUERY, [DEMONSTRATION])
    assert [turn.role for turn in turns] == ["user", "assistant", "user"]
    assert list_images(turns) == [PromptImage(Path(name)) for name in expected_names]


def test_builder_uses_custom_task_wording():
    builder = PromptBuilder(InContextSettings(), SARCASM_BRIEF, "completion", "none")
    assert format_transcript(builder.build_conversation(QUERY, [replace(DEMONSTRATION, label="1")])) == (
        "Is it sarcastic? Answer with not sarcastic or sarcastic.\n\n"
        "Post: tea or pie\nAnswer: sarcastic.\n\nPost: {text} {0}\nAnswer:"
    )


@pytest.mark.parametrize("layout", ["completion", "message", "turns"])
@pytest.mark.parametrize("demonstration_count", [0, 2])
def test_builder_puts_instruction_only_at_start(layout, demonstration_count):
    builder = PromptBuilder(InContextSettings(), COARSE_BRIEF, layout, "none")
    turns = builder.build_conversation(QUERY, [DEMONSTRATION] * demonstration_count)
    expected_instruction = "Classify the sentiment of each post. Answer with negative, neutral or positive."
    assert turns[0].parts[0].startswith(expected_instruction)
    assert format_transcript(turns).count("Classify") == 1
    assert format_transcript(turns).endswith("Post: {text} {0}\nSentiment:")


@pytest.mark.parametrize(
    ("brief", "as_json", "expected"),
    [
        (MABSA_BRIEF, False, 'Write each one as "TERM (LABEL);"'),
        (MABSA_BRIEF, True, '{"aspects": [{"term": TERM, "label": LABEL}]}'),
        (COARSE_BRIEF, True, '{"label": LABEL}'),
    ],
)
@pytest.mark.parametrize("demonstration_count", [0, 1])
def test_builder_states_answer_format_only_without_demonstrations(brief, as_json, expected, demonstration_count):
    builder = PromptBuilder(InContextSettings(), brief, "turns", "none", as_json=as_json)
    prompt = format_transcript(builder.build_conversation(QUERY, [DEMONSTRATION] * demonstration_count))
    assert (expected in prompt) == (demonstration_count == 0)
