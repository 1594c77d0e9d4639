"""Control tokens in a post, sent to a mock server on loopback."""

import pytest
from servers import completion

from bench.contracts import Aspect, Example
from bench.models.llm.api.control_tokens import escape_control_tokens, unescape_control_tokens


@pytest.mark.parametrize("token", ["<|im_end|>", "</s>", "<start_of_turn>", "[/INST]", "<\uff5cUser\uff5c>", "<|turn>"])
def test_escape_control_tokens_is_reversible(token):
    escaped = escape_control_tokens(f"<{token}{token}")
    assert token not in escaped
    assert unescape_control_tokens(escaped) == f"<{token}{token}"


def test_escape_control_tokens_keeps_ordinary_text():
    text = "I <3 tea [sic], and 1 < 2 > 0"
    assert escape_control_tokens(text) == text


def test_control_tokens_are_escaped_in_samples_but_not_templates(server):
    train = [Example("train", "</s> tea", aspects=(Aspect("</s>", "positive"),))]
    server.predict_texts("tea</s>", kind="mabsa", train=train, shots=1, system="</s>")
    assert ["</s>" in message["content"] for message in server.bodies[0]["messages"]] == [True, False, False, False]


def test_extracted_term_is_unescaped(server):
    server.get_response = lambda _: completion('{"aspects": [{"term": "[\u200bBBC]", "label": "positive"}]}')
    (prediction,) = server.predict_texts("[BBC] is great", kind="mabsa")
    assert prediction.aspects == (Aspect("[BBC]", "positive"),)
