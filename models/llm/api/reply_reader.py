"""Separates the reasoning of an API reply from its answer, and parses or ranks that answer."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from bench.contracts import REFUSAL_REASONS, Brief

from ..prompting.conversation import FINAL_ANSWER_MARKER
from ..prompting.parsing import AnswerParser, ParsedAnswer
from ..prompting.reasoning_tags import split_reasoning
from ..prompting.reply import Reply
from .control_tokens import unescape_control_tokens
from .label_scores import compute_label_scores, find_label_index
from .responses import MAX_SAVED_TOKEN_COUNT


@dataclass(frozen=True)
class ReplyReading:
    reply: Reply
    """The reply, whose `text` has no reasoning if the two can be separated."""
    parsed: ParsedAnswer | None
    label_scores: list[float] | None = None
    """The log-likelihood of each label word, if labels are ranked and the reply has a candidate."""


@dataclass(frozen=True)
class ReplyReader:
    """Reads replies on the task that `brief` describes."""

    brief: Brief
    parser: AnswerParser
    uses_chain_of_thought: bool
    ranks_labels: bool

    def read_reply(self, reply: Reply) -> ReplyReading:
        """Return the answer in `reply`. A refusal has none."""
        if reply.finish_reason in REFUSAL_REASONS:
            return ReplyReading(reply, None)
        tagged_reasoning, answer = split_reasoning(reply.text)
        answer = unescape_control_tokens(answer)
        chain_of_thought = None
        if self.uses_chain_of_thought:
            chain_of_thought, answer = _split_json_reasoning(answer)
        expects_reasoning = self.uses_chain_of_thought and chain_of_thought is None
        is_cut_off = reply.finish_reason == "length"
        parsed = self.parser.parse_answer(answer, is_cut_off=is_cut_off, expects_reasoning=expects_reasoning)
        if expects_reasoning and FINAL_ANSWER_MARKER in answer:
            chain_of_thought, _, answer = map(str.strip, answer.rpartition(FINAL_ANSWER_MARKER))
        reasoning = "\n".join(filter(None, [reply.reasoning, tagged_reasoning, chain_of_thought]))
        reasoning_tokens = reply.reasoning_tokens
        if reasoning and reasoning_tokens is None and reply.output_tokens:
            # The server reports no count, so the output tokens are divided in proportion to the characters.
            reasoning_tokens = round(reply.output_tokens * len(reasoning) / (len(reasoning) + len(answer)))
        reply = replace(reply, text=answer, reasoning=reasoning or None, reasoning_tokens=reasoning_tokens)
        return ReplyReading(reply, parsed, self._score_labels(reply, parsed) if self.ranks_labels else None)

    def _score_labels(self, reply: Reply, parsed: ParsedAnswer | None) -> list[float] | None:
        tokens = reply.token_logprobs
        label_words = self.brief.label_words
        start_index: int | None = 0
        if self.uses_chain_of_thought or reply.reasoning or len(tokens) >= MAX_SAVED_TOKEN_COUNT:
            start_index = find_label_index(tokens, label_words[parsed.label]) if parsed and parsed.label else None
        return None if start_index is None else compute_label_scores(tokens[start_index:], list(label_words.values()))


def _split_json_reasoning(text: str) -> tuple[str | None, str]:
    """Return the "reasoning" field of the JSON object `text` and the object without it, or else None and `text`."""
    with suppress(ValueError, RecursionError):
        content = json.loads(text, strict=False)
        if isinstance(content, dict) and isinstance(reasoning := content.pop("reasoning", None), str):
            return reasoning, json.dumps(content, ensure_ascii=False)
    return None, text
