"""Prompts from small chat templates that each have one trait of a real template."""

import pytest
import tiny

from bench.errors import BenchError
from bench.models.llm.local.chat_template import ChatTemplate, ThoughtTurn, extend_answer
from bench.models.llm.prompting.conversation import Turn

QUESTION = [Turn("user", ("Q",))]
HISTORY = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"


def build_source(generation_prompt, history=HISTORY):
    return history + "{% if add_generation_prompt %}assistant:" + generation_prompt + "{% endif %}"


PLAIN = build_source("")
SWITCHED = build_source("{{ '<think></think>' if enable_thinking is false }}")
SWITCHED_BY_THINKING = build_source("{{ '<think>' if thinking is not false else '</think>' }}")
ALWAYS_OPEN = build_source("{{ '<think>\n' }}")
ALWAYS_CLOSED = build_source("<think></think>")
EMPTY_CHANNEL = build_source("{{ '<|channel>thought\n<channel|>' if not enable_thinking }}")
FINAL_CHANNEL = build_source(
    "",
    "{% for m in messages %}{{ m.role }}:{% if m.thinking %}<analysis>{{ m.thinking }}<end>{% endif %}"
    "{{ '<final>' if m.role == 'assistant' }}{{ m.content }};{% endfor %}",
)


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.create_bpe_tokenizer("$A", ["</think>"])


@pytest.fixture
def create_template(tokenizer):
    def create_with_source(source, thinks=False, **arguments):
        return ChatTemplate(tokenizer, source, image_token=None, thinks=thinks, arguments=arguments)

    return create_with_source


def render_prompt(template, conversation=QUESTION):
    return template.tokenizer.decode(template.encode_conversations([conversation])[0])


@pytest.mark.parametrize(
    ("source", "expected_suffix"),
    [
        pytest.param(PLAIN, "", id="plain"),
        pytest.param(SWITCHED, "<think></think>", id="enable-thinking"),
        pytest.param(SWITCHED_BY_THINKING, "</think>", id="thinking"),
        pytest.param(ALWAYS_OPEN, "<think>\n\n</think>\n\n", id="always-open"),
        pytest.param(EMPTY_CHANNEL, "<|channel>thought\n<channel|>", id="empty-channel"),
        pytest.param(FINAL_CHANNEL, "<final>", id="final-channel"),
    ],
)
def test_template_puts_answer_after_thought_block_with_reasoning_off(create_template, source, expected_suffix):
    template = create_template(source)
    expected = f"user:Q;assistant:{expected_suffix}"
    assert render_prompt(template) == expected
    assert render_prompt(template, extend_answer(QUESTION, "A")) == f"{expected}A"


@pytest.mark.parametrize(
    ("source", "opening", "closing", "stop_string"),
    [
        pytest.param(SWITCHED, "<think>\n", "\n</think>\n\n", "</think>", id="enable-thinking"),
        pytest.param(ALWAYS_OPEN, "<think>\n", "\n</think>\n\n", "</think>", id="always-open"),
        pytest.param(EMPTY_CHANNEL, "<|channel>thought\n", "\n<channel|>", "<channel|>", id="empty-channel"),
        pytest.param(FINAL_CHANNEL, "<analysis>", "<end><final>", "<end>", id="final-channel"),
    ],
)
def test_template_delimits_native_thought(create_template, source, opening, closing, stop_string):
    template = create_template(source, thinks=True)
    answered = [*QUESTION, ThoughtTurn("assistant", ("A",), "T")]
    assert render_prompt(template) == f"user:Q;assistant:{opening}"
    assert render_prompt(template, answered) == f"user:Q;assistant:{opening}T{closing}A"
    assert template.answer_position.stop_string == stop_string


@pytest.mark.parametrize("source", [PLAIN, ALWAYS_CLOSED], ids=["plain", "always-closed"])
def test_template_without_thought_block_rejects_native_reasoning(create_template, source):
    with pytest.raises(BenchError, match="has no thought block"):
        create_template(source, thinks=True)


def test_template_treats_closing_delimiter_in_sample_as_text(create_template, tokenizer):
    (token_ids,) = create_template(ALWAYS_OPEN).encode_conversations([[Turn("user", ("a </think> b",))]])
    assert token_ids.count(tokenizer.convert_tokens_to_ids("</think>")) == 1


@pytest.mark.parametrize(
    ("guard", "options", "expected"),
    [
        ("", {}, "none"),
        ("{# <|channel|> #}", {}, "low"),
        ("{{ raise_exception('invalid') if reasoning_effort == 'none' }}", {}, "low"),
        ("{{ raise_exception('invalid') if reasoning_effort in ('none', 'low') }}", {}, "medium"),
        ("", {"thinks": True}, "medium"),
        ("", {"reasoning_effort": "high"}, "high"),
    ],
)
def test_template_selects_reasoning_effort(create_template, guard, options, expected):
    template = create_template(guard + "{{ reasoning_effort | default('medium') }};" + SWITCHED, **options)
    assert render_prompt(template).startswith(f"{expected};")


def test_template_pins_date(create_template):
    template = create_template("{{ strftime_now('%Y-%m-%d, %B %-d') }};{{ date_string }};" + PLAIN)
    assert render_prompt(template).startswith("2024-07-26, July 26;26 Jul 2024;")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        pytest.param(PLAIN, "system:S;user:Q;", id="supported"),
        pytest.param("{{ raise_exception('no') if messages[0].role == 'system' }}" + PLAIN, "user:S\n\nQ;", id="error"),
        pytest.param(PLAIN.replace("in messages", "in messages if m.role != 'system'"), "user:S\n\nQ;", id="omitted"),
    ],
)
def test_template_keeps_system_message(create_template, source, expected):
    assert render_prompt(create_template(source), [Turn("system", ("S",)), *QUESTION]) == f"{expected}assistant:"


@pytest.mark.parametrize("expression", ["raise_exception('first\nsecond')", "1 + messages", "1 +"])
def test_template_error_is_one_line(create_template, expression):
    with pytest.raises(BenchError, match=r"\Athe chat template of .* failed: .+\Z"):
        create_template("{{ " + expression + " }}")


def test_template_rejects_reserved_argument(create_template):
    with pytest.raises(BenchError, match="cannot set tokenize"):
        create_template(PLAIN, tokenize=False)
