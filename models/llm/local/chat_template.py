"""Applies a checkpoint's chat template with fixed arguments, so that a prompt ends where its answer starts."""

import datetime
import inspect
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bench.errors import BenchError

from ..prompting.conversation import Conversation, PromptImage, Turn
from .answer_position import (
    ANSWER_PROBE,
    SYSTEM_PROBE,
    USER_PROBE,
    AnswerPosition,
    find_direct_position,
    find_thought_position,
)

# Replaces today's date, so that a prompt depends only on the run's identity. It is the default of Llama 3.1's template.
PINNED_DATE = datetime.date(2024, 7, 26)
# Marks an image inside a message's text until the template has been rendered. It is random, so no sample contains it.
_IMAGE_SENTINEL = uuid.uuid4().hex

Message = dict[str, Any]


@dataclass(frozen=True)
class ThoughtTurn(Turn):
    """A final assistant turn in which `parts` follow a thought block."""

    thought: str


def extend_answer(conversation: Conversation, text: str) -> list[Turn]:
    """Return `conversation` with `text` appended to its final assistant turn, which is added if there is none."""
    *turns, last_turn = conversation
    if last_turn.role != "assistant":
        return [*conversation, Turn("assistant", (text,))]
    return [*turns, replace(last_turn, parts=("".join(map(str, last_turn.parts)) + text,))]


class ChatTemplate:
    def __init__(
        self,
        tokenizer: Any,
        source: str,
        *,
        image_token: str | None,
        thinks: bool,
        arguments: Mapping[str, Any],
    ) -> None:
        """`source` is the Jinja template, and `arguments` override the default values of its variables.

        With an `image_token`, the content of a message is a list of parts. With `thinks`, a prompt ends inside a
        thought block, and otherwise after any such block.
        """
        self.tokenizer = tokenizer
        self.source = _pin_date(source) if "strftime_now" in source else source
        self.image_token = image_token
        reserved_names = {"messages", "conversations", *inspect.signature(tokenizer.apply_chat_template).parameters}
        if names := sorted(arguments.keys() & reserved_names):
            raise BenchError(f"`template_arguments` cannot set {', '.join(names)}, which transformers reserves")
        self.arguments = {
            "enable_thinking": thinks,
            "thinking": thinks,
            "date_string": PINNED_DATE.strftime("%d %b %Y"),
            **arguments,
        }
        if not thinks and "reasoning_effort" in source and "reasoning_effort" not in arguments:
            self._set_lowest_effort()
        self.has_system_role = self._renders_system_message()
        self.inlines_images = self._renders_images_first()

        render_probe = partial(self._render_probe, False)
        position = find_thought_position(render_probe, source) if thinks else find_direct_position(render_probe)
        if position is None:
            raise BenchError(
                f'`reasoning` is "native", but the chat template of {tokenizer.name_or_path} has no thought block.'
                ' Set reasoning = "chain-of-thought".'
            )
        self.answer_position = position
        self.appends_answer = thinks or bool(position.opening) or not self._continues_generation_prompt()
        """Whether a final assistant turn is appended to the generation prompt, instead of being rendered."""
        if self.appends_answer:
            self.source = _append_final_turn(self.source, position)
        if self.inlines_images:
            self.source = f"{{% filter replace({_IMAGE_SENTINEL!r}, {image_token!r}) %}}{self.source}{{% endfilter %}}"

    def encode_conversations(self, conversations: Sequence[Conversation]) -> list[list[int]]:
        """Return the token ids of each of `conversations`. Control tokens in their text are tokenised as plain text.

        They end with the generation prompt or, if they all end with an assistant turn, with that turn unterminated.
        """
        continues_turn = conversations[0][-1].role == "assistant" and not self.appends_answer
        encoding = self._apply_template(
            [self.build_messages(conversation) for conversation in conversations],
            add_generation_prompt=not continues_turn,
            continue_final_message=continues_turn,
            sanitize_control_tokens=True,
            tokenizer_kwargs={"verbose": False, "return_attention_mask": False},
        )
        return list(encoding["input_ids"])

    def build_messages(self, conversation: Conversation) -> list[Message]:
        """Return `conversation` in the message format of transformers' chat templates."""
        if conversation[0].role == "system" and not self.has_system_role:
            conversation = _merge_system_turn(conversation)
        messages = [{"role": turn.role, "content": self._build_content(turn)} for turn in conversation]
        if self.appends_answer and (turn := conversation[-1]).role == "assistant":
            thought = turn.thought if isinstance(turn, ThoughtTurn) else ""
            messages[-1] = {"role": turn.role, "thought": thought, "content": "".join(map(str, turn.parts))}
        return messages

    def _build_content(self, turn: Turn) -> object:
        if not self.image_token:
            return "".join(map(str, turn.parts))
        if self.inlines_images and any(isinstance(part, PromptImage) for part in turn.parts[1:]):
            text = "".join(part if isinstance(part, str) else _IMAGE_SENTINEL for part in turn.parts)
            return [{"type": "text", "text": text}]
        return [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in turn.parts]

    def _apply_template(self, messages: Sequence[object], **options: Any) -> Any:
        try:
            return self.tokenizer.apply_chat_template(messages, chat_template=self.source, **options, **self.arguments)
        except Exception as error:  # a template is a program, so it can raise any type
            reason = " ".join(str(error).split()) or type(error).__name__
            raise BenchError(
                f"the chat template of {self.tokenizer.name_or_path} failed: {reason.rstrip('.')}."
                ' Check `template_arguments`, or set `layout` to "message" or "completion".'
            ) from error

    def _render_probe(self, has_system_message: bool, assistant_fields: dict[str, str] | None) -> str:
        """Return the text of a user message, and of an assistant message or, for None, the generation prompt."""
        messages: list[Message] = [{"role": "system", "content": SYSTEM_PROBE}] if has_system_message else []
        messages.append({"role": "user", "content": USER_PROBE})
        messages += [{"role": "assistant", **assistant_fields}] if assistant_fields else []
        if self.image_token:
            messages = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in messages]
        return str(self._apply_template(messages, add_generation_prompt=not assistant_fields, tokenize=False))

    def _set_lowest_effort(self) -> None:
        """Set `reasoning_effort` to the lowest value that the template accepts, or leave it unset."""
        # gpt-oss has no level "none", but its template renders any value.
        for effort in ("low",) if "<|channel|>" in self.source else ("none", "low"):
            self.arguments["reasoning_effort"] = effort
            try:
                self._render_probe(False, None)
            except BenchError:
                del self.arguments["reasoning_effort"]
            else:
                return

    def _renders_system_message(self) -> bool:
        try:
            return SYSTEM_PROBE in self._render_probe(True, None)
        except BenchError:
            return False

    def _renders_images_first(self) -> bool:
        """Return whether the template renders a message's images before its text, as LLaVA-1.5's does."""
        if not self.image_token:
            return False
        content = [{"type": "text", "text": USER_PROBE}, {"type": "image"}]
        rendered = self._apply_template([{"role": "user", "content": content}], tokenize=False)
        return self.image_token in rendered.partition(USER_PROBE)[0]

    def _continues_generation_prompt(self) -> bool:
        """Return whether an assistant turn starts like the generation prompt. Gemma 4's lacks the thought channel."""
        prompt = self._render_probe(self.has_system_role, None)
        return self._render_probe(self.has_system_role, {"content": ANSWER_PROBE}).startswith(prompt.rstrip())


def _pin_date(source: str) -> str:
    """Return `source` with a macro that shadows `strftime_now`. transformers passes no function to a template."""
    directives = {f"%{letter}": PINNED_DATE.strftime(f"%{letter}") for letter in "aAbBcdeFHIjmMpSTwxXyYzZ"}
    directives |= {"%-d": str(PINNED_DATE.day), "%-m": str(PINNED_DATE.month)}
    filters = "".join(f" | replace({directive!r}, {value!r})" for directive, value in directives.items())
    return f"{{% macro strftime_now(format) %}}{{{{ format{filters} }}}}{{% endmacro +%}}{source}"


def _append_final_turn(source: str, position: AnswerPosition) -> str:
    """Return a template that renders the generation prompt of `source`, and then any final assistant message."""
    return (
        "{% set final_turn = messages[-1] if messages[-1].role == 'assistant' else none %}"
        "{% set messages = messages[:-1] if final_turn else messages +%}"
        + source.removesuffix("\n")  # Jinja ignores a template's last line break
        + f"{{{{ {position.opening!r} }}}}"
        + f"{{{{ final_turn.thought ~ {position.closing!r} ~ final_turn.content if final_turn else '' }}}}"
    )


def _merge_system_turn(conversation: Conversation) -> list[Turn]:
    """Return `conversation` with the text of its system turn at the start of its first user turn."""
    system_turn, user_turn, *later_turns = conversation
    text = "".join(map(str, system_turn.parts)) + "\n\n"
    first_part, *parts = user_turn.parts
    first_parts = [text + first_part] if isinstance(first_part, str) else [text, first_part]
    return [Turn("user", (*first_parts, *parts)), *later_turns]
