"""Finds, by rendering probe messages, the text that leads from a template's generation prompt to its final answer."""

import re
from collections.abc import Callable
from typing import NamedTuple

# Placeholders for the contents of probe messages.
SYSTEM_PROBE = "SystemProbe"
USER_PROBE = "UserProbe"
THOUGHT_PROBE = "ThoughtProbe"
ANSWER_PROBE = "AnswerProbe"

# The delimiters of a thought block, for templates that do not render a message's `reasoning_content`.
THOUGHT_DELIMITERS = {
    "<think>\n": "\n</think>\n\n",  # Qwen, DeepSeek, SmolLM3
    "<|channel>thought\n": "\n<channel|>",  # Gemma 4
    "[THINK]": "[/THINK]",  # Mistral
    "<seed:think>": "</seed:think>",
}

ProbeRenderer = Callable[[dict[str, str] | None], str]
"""Renders a user message, followed by the given assistant message or, for None, by the generation prompt."""


class AnswerPosition(NamedTuple):
    """An assistant turn is the generation prompt, `opening`, any thought, `closing`, and then the answer."""

    opening: str
    closing: str

    @property
    def stop_string(self) -> str:
        """The first tag of `closing`, with which the model ends its thought."""
        tag = re.search(r"<[^<>]+>|\[[^\[\]]+\]", self.closing)
        return tag[0] if tag else self.closing.strip()


def find_direct_position(render_probe: ProbeRenderer) -> AnswerPosition:
    """Return the position of an answer without a thought. `opening` closes a thought block, or selects a channel."""
    prompt = render_probe(None)
    before_answer, answer, _ = render_probe({"content": ANSWER_PROBE}).partition(ANSWER_PROBE)
    gap = before_answer[len(prompt) :] if answer and before_answer.startswith(prompt) else ""
    if gap.strip():
        return AnswerPosition(gap, "")
    for opening, closing in THOUGHT_DELIMITERS.items():
        if prompt.rstrip().endswith(opening.strip()):
            return AnswerPosition(closing, "")
    return AnswerPosition("", gap)


def find_thought_position(render_probe: ProbeRenderer, source: str) -> AnswerPosition | None:
    """Return the position of an answer after a thought, or None if the template in `source` has no open thought."""
    prompt = render_probe(None)
    rendered = render_probe({"content": ANSWER_PROBE, "reasoning_content": THOUGHT_PROBE})
    match = re.match(f"{re.escape(prompt)}(.*){THOUGHT_PROBE}(.*){ANSWER_PROBE}", rendered, re.DOTALL)
    if match and match[2].strip():
        return AnswerPosition(match[1], match[2])
    assistant_header = prompt.rpartition(USER_PROBE)[2]
    for opening, closing in THOUGHT_DELIMITERS.items():
        if closing.strip() in assistant_header:
            return None
        if opening.strip() in assistant_header:
            return AnswerPosition("", closing)
        if closing.strip() in source:
            return AnswerPosition(opening, closing)
    return None
