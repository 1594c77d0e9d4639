"""The answer parser that all back ends share."""

import random
import time
from dataclasses import replace

import llm_replies
import pytest
from prompt_samples import COARSE_BRIEF, DEMONSTRATION, LLM4SA_ANSWER, LLM4SA_SETTINGS, MABSA_BRIEF, SARCASM_BRIEF

from bench.contracts import Aspect
from bench.models.llm.prompting.conversation import PromptBuilder
from bench.models.llm.prompting.parsing import AnswerParser, ParsedAnswer
from bench.models.llm.settings import InContextSettings

DEFAULT_SETTINGS = InContextSettings()


def create_parser(brief, settings=DEFAULT_SETTINGS, answer_pattern=None):
    stop_sequences = PromptBuilder(settings, brief, "completion", "none").stop_sequences
    return AnswerParser(brief, settings.prompts, stop_sequences, answer_pattern)


def create_brief(words, kind="coarse"):
    return replace(COARSE_BRIEF, kind=kind, labels=words, label_words={word: word for word in words})


def get_label(parsed):
    return parsed and parsed.label


def get_pairs(parsed):
    return parsed and [(aspect.term, aspect.label) for aspect in parsed.aspects]


@pytest.mark.parametrize(("reply", "expected_label"), llm_replies.SENTIMENT_REPLIES)
def test_parser_returns_only_unambiguous_label(reply, expected_label):
    assert get_label(create_parser(COARSE_BRIEF).parse_answer(reply)) == expected_label


@pytest.mark.parametrize(("reply", "expected_label"), llm_replies.REASONED_REPLIES)
def test_parser_reads_conclusion_of_requested_reasoning(reply, expected_label):
    assert get_label(create_parser(COARSE_BRIEF).parse_answer(reply, expects_reasoning=True)) == expected_label


@pytest.mark.parametrize(("reply", "expects_reasoning", "expected_label"), llm_replies.CUT_OFF_REPLIES)
def test_parser_reads_only_completed_answer_of_cut_off_reply(reply, expects_reasoning, expected_label):
    parsed = create_parser(COARSE_BRIEF).parse_answer(reply, is_cut_off=True, expects_reasoning=expects_reasoning)
    assert get_label(parsed) == expected_label


@pytest.mark.parametrize(("words", "reply", "expected_label"), llm_replies.CUSTOM_LABEL_REPLIES)
def test_parser_matches_custom_label_words(words, reply, expected_label):
    assert get_label(create_parser(create_brief(words)).parse_answer(reply)) == expected_label


@pytest.mark.parametrize(("reply", "expected_pairs"), llm_replies.EXTRACTION_REPLIES)
def test_parser_reads_aspects(reply, expected_pairs):
    assert get_pairs(create_parser(MABSA_BRIEF).parse_answer(reply)) == expected_pairs


@pytest.mark.parametrize(
    ("reply", "expected_pairs"),
    [
        (LLM4SA_ANSWER, llm_replies.TEA_AND_PIE),
        (f"{LLM4SA_ANSWER} [SEP] {LLM4SA_ANSWER}", llm_replies.TEA_AND_PIE),
        (f"{LLM4SA_ANSWER}\n[Text]invented, [Answer]{LLM4SA_ANSWER}", llm_replies.TEA_AND_PIE),
        ("- The opinion of [aspect] **St . Ives** is [sentiment] Neutral", [("St . Ives", "neutral")]),
        (LLM4SA_ANSWER.replace("positive", "tasty"), [("pie", "negative")]),
        ("No opinion.", []),
        ("the opinion of [aspect]tea is", None),
    ],
)
def test_parser_reads_custom_clauses_of_first_answer(reply, expected_pairs):
    assert get_pairs(create_parser(MABSA_BRIEF, LLM4SA_SETTINGS).parse_answer(reply)) == expected_pairs


def test_parser_returns_label_rather_than_its_word():
    assert create_parser(SARCASM_BRIEF).parse_answer("Not sarcastic") == ParsedAnswer("0")


def test_parser_rejects_cut_off_label_that_starts_longer_one():
    parser = create_parser(create_brief(("hate", "hate speech")))
    assert parser.parse_answer("Final answer: hate") == ParsedAnswer("hate")
    assert parser.parse_answer("Final answer: hate", is_cut_off=True) is None


@pytest.mark.parametrize(
    ("reply", "expected_pairs"),
    [
        ("Perhaps\ntea (neutral)?\n\nIt is praised.\n\ntea (positive);", llm_replies.TEA),
        ("tea (positive) is praised.\n\npie (negative) was cold.", None),
    ],
)
def test_parser_requires_last_paragraph_of_reasoning_to_list_all_terms(reply, expected_pairs):
    assert get_pairs(create_parser(MABSA_BRIEF).parse_answer(reply, expects_reasoning=True)) == expected_pairs


def test_parser_takes_no_aspects_from_cut_off_chain_of_thought():
    reply = "First, tea (positive); then"
    assert create_parser(MABSA_BRIEF).parse_answer(reply, is_cut_off=True, expects_reasoning=True) is None


@pytest.mark.parametrize(
    ("answer_pattern", "reply", "expected_label"),
    [
        (r"=> (\w+)", "=> negative\n\nPost: x => positive\nFinal answer: neutral", "positive"),
        (r"\w+$", "Negative at first, then positive", "positive"),
        (r"=> (\w+)", "<think>=> negative</think>positive", None),
        (r"=> (\w+)", "positive => mixed", None),
        (r"=> (\w+)|positive", "positive", None),
    ],
)
def test_answer_pattern_selects_label(answer_pattern, reply, expected_label):
    assert get_label(create_parser(COARSE_BRIEF, answer_pattern=answer_pattern).parse_answer(reply)) == expected_label


def test_answer_pattern_selects_aspects():
    parser = create_parser(MABSA_BRIEF, answer_pattern="RESULT (.*)")
    assert get_pairs(parser.parse_answer("pie (negative);\nRESULT tea (positive);")) == llm_replies.TEA


LABEL_WORD_SETS = [
    ("negative", "neutral", "positive"),
    llm_replies.HATE,
    llm_replies.FIVE_POINT,
    llm_replies.STARS,
    ("yes", "no"),
    ("满意", "不满意"),
    ("บวก", "ลบ"),
    ("u.s. politics", "c++", "sci/tech", "off_topic", "Größe"),
]
TERM_WORDS = [
    "tea",
    "St",
    ".",
    "Ives",
    "#",
    "@a_b",
    "O'Neil",
    "&",
    "绿茶",
    "positive",
    "not",
    "2016",
    "(UK)",
    "is",
    "-",
]
REPLY_TEMPLATES = [
    "{answer}",
    " {answer}\n\n{prefix} invented\nAnswer: {other}",
    "<think>Final answer: {other}</think>\n\n{answer}",
    "It might be {other}\n\nFinal answer: {answer}",
    "```\n{answer}\n```",
    "<answer>{answer}</answer>",
]


@pytest.mark.parametrize("kind", ["coarse", "mabsa"])
@pytest.mark.parametrize("settings", [DEFAULT_SETTINGS, LLM4SA_SETTINGS], ids=["default", "llm4sa"])
def test_parser_inverts_format_answer(kind, settings):
    rng = random.Random(0)

    def create_example(words):
        terms = [" ".join(["X", *rng.choices(TERM_WORDS, k=rng.randrange(4))]) for _ in range(rng.randrange(4))]
        aspects = tuple(Aspect(term, rng.choice(words)) for term in terms)
        return replace(DEMONSTRATION, label=rng.choice(words), aspects=aspects)

    for _ in range(300):
        words = rng.choice(LABEL_WORD_SETS)
        brief = create_brief(words, kind)
        builder = PromptBuilder(settings, brief, "completion", "none", as_json=rng.random() < 0.3)
        example = create_example(words)
        template = rng.choice(REPLY_TEMPLATES)
        reply = template.format(
            answer=builder.format_answer(example),
            other=builder.format_answer(create_example(words)),
            prefix=builder.stop_sequences[1],
        )
        expected = ParsedAnswer(aspects=example.aspects) if kind == "mabsa" else ParsedAnswer(example.label)
        assert create_parser(brief, settings).parse_answer(reply) == expected, reply


@pytest.mark.parametrize(
    "unit",
    [
        *' \n*_({["',
        "<think>",
        "</think>",
        "<answer>",
        "\\boxed{",
        '{"a":',
        '{"aspects": [], "label": 1} ',
        "final answer ",
        "it is not so very positive ",
        "x (positive",
        "the opinion of [aspect]",
    ],
)
def test_parser_reads_100_kb_of_repetition_quickly(unit):
    reply = f"x{unit * (100_000 // len(unit))}x"
    start_s = time.process_time()
    create_parser(COARSE_BRIEF).parse_answer(reply, expects_reasoning=True)
    create_parser(MABSA_BRIEF).parse_answer(reply)
    assert time.process_time() - start_s < 2  # quadratic time would be 10 billion steps
