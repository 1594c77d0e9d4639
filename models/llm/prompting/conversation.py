"""Builds prompts as conversations. Local and API models receive the same ones."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

lazy from PIL.Image import Image

from bench.contracts import Brief, Example, Sample
from bench.spans import mark_aspect
lazy from bench import pictures

from ...common.templates import Slot, parse_template
from ..settings import InContextSettings, Layout

POLARITY_WORDS = {"negative", "neutral", "positive"}
# Fills `{heading:...}` on a task that has a custom question.
CUSTOM_HEADING = "Answer"
# A shorter template prefix could occur inside a valid answer, so it is not used as a stop sequence.
MIN_STOP_PREFIX_LENGTH = 4
# These phrases elicit a chain of thought (Kojima et al., 2022, arXiv:2205.11916).
REASONING_REQUEST = 'Explain your reasoning step by step first. Then write "Final answer:" and the answer.'
JSON_REASONING_REQUEST = 'Explain your reasoning step by step in a "reasoning" field, before the answer field.'
REASONING_OPENING = "Let's think step by step."
FINAL_ANSWER_MARKER = "Final answer:"

ImageInput = Literal["none", "caption", "native", "prefix"]
"""How an image enters a prompt: the `picture` setting, resolved for a task."""


@dataclass(frozen=True)
class PromptImage:
    """An image in a prompt."""

    path: Path | None
    """None represents a blank image."""

    def load(self, max_size: int) -> Image:
        """Return the image, downscaled so that neither side exceeds `max_size` pixels."""
        image = pictures.load(self.path, min_size=max_size)
        image.thumbnail((max_size, max_size))
        return image


PromptPart = str | PromptImage


@dataclass(frozen=True)
class Turn:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[PromptPart, ...]


Conversation = Sequence[Turn]


@dataclass(frozen=True)
class Request:
    """The prompt for one sample."""

    sample: Sample
    """The sample as it appears in the prompt: truncated to `max_length`."""
    conversation: Conversation
    demonstration_ids: tuple[str, ...] = ()
    """The ids of the demonstrations, in prompt order."""


def list_images(conversation: Conversation) -> list[PromptImage]:
    """Return the images of `conversation`, in order."""
    return [part for turn in conversation for part in turn.parts if isinstance(part, PromptImage)]


def format_transcript(conversation: Conversation) -> str:
    """Return `conversation` as the text that is stored in `Prediction.prompt`. A single turn has no role prefix."""
    if len(conversation) == 1:
        return _format_turn(conversation[0])
    return "\n".join(f"{turn.role}: {_format_turn(turn)}" for turn in conversation)


class PromptBuilder:
    """Fills the templates in `settings` for the task that `brief` describes. With `as_json`, answers are JSON."""

    def __init__(
        self,
        settings: InContextSettings,
        brief: Brief,
        layout: Layout,
        image_input: ImageInput,
        *,
        as_json: bool = False,
    ) -> None:
        self.settings = settings
        self.brief = brief
        self.layout = layout
        self.image_input = image_input
        self.as_json = as_json
        self.states_format = True
        """Whether a prompt without demonstrations describes the answer format."""

        *leading_words, last_word = brief.label_words.values()
        self.label_choices = f"{', '.join(leading_words)} or {last_word}" if leading_words else last_word
        sample_question = instruction_question = brief.question
        if brief.kind == "mabsa" and not brief.question and set(brief.label_words.values()) != POLARITY_WORDS:
            sample_question = f"Name each aspect of the text above, and say whether it is {self.label_choices}."
            instruction_question = "List the aspects of each post."
        instruction_template = parse_template(
            getattr(settings.instructions, brief.kind), ["labels"], instruction_question
        )
        self.instruction = "".join(map(str, _fill_template(instruction_template, labels=[self.label_choices])))

        template: str = getattr(settings.prompts, brief.kind)
        self.sample_template = [
            (CUSTOM_HEADING if sample_question else part.argument)
            if isinstance(part, Slot) and part.name == "heading"
            else part
            for part in parse_template(
                template.removesuffix(" "), ["text", "aspect", "labels", "heading"], sample_question
            )
        ]
        # Tokenizers join a space to the next word, so a template's trailing space moves into the answer.
        self.answer_space = " " if template.endswith(" ") else ""
        self.answer_prefix = self.answer_space if layout == "completion" else ""
        self.image_template = parse_template(settings.prompts.image, ["image"])
        self.wrapper_template = (
            parse_template(settings.wrapper, ["demonstrations", "query"]) if settings.wrapper else None
        )

    @property
    def stop_sequences(self) -> tuple[str, ...]:
        """The stop sequences: the separator, and the prefixes with which a model would start another sample."""
        first_parts = (self.sample_template[0], self.image_template[0])
        prefixes = [part.strip() for part in first_parts if isinstance(part, str)]
        separator = self.settings.separator.strip(" ") if self.layout != "turns" else ""
        return tuple(filter(None, [separator, *(text for text in prefixes if len(text) >= MIN_STOP_PREFIX_LENGTH)]))

    def build_conversation(self, query: Sample, demonstrations: Sequence[Example]) -> list[Turn]:
        """Return the prompt for `query`: any system turn, the instruction, `demonstrations` and then the query."""
        settings = self.settings
        turns = [Turn("system", (settings.system,))] if settings.system else []
        answer_format = self._describe_format() if self.states_format and not demonstrations else ""
        instruction = " ".join(filter(None, [self.instruction, answer_format]))
        instruction_parts = [f"{instruction}\n\n"] if instruction else []
        query_parts = self._render_sample(query, include_image=True)
        if settings.reasoning == "chain-of-thought" and self.layout != "completion":
            # The demonstrations have no reasoning, so the request must follow them to take effect.
            query_parts.append(f"\n\n{JSON_REASONING_REQUEST if self.as_json else REASONING_REQUEST}")
        rendered_demonstrations = [
            (self._render_sample(example, include_image=settings.demonstration_pictures), self.format_answer(example))
            for example in demonstrations
        ]
        if self.layout == "turns":
            for sample_parts, answer in rendered_demonstrations:
                turns.append(_create_turn("user", [*instruction_parts, *sample_parts]))
                turns.append(_create_turn("assistant", [answer]))
                instruction_parts = []
            return [*turns, _create_turn("user", [*instruction_parts, *query_parts])]

        demonstration_parts = [
            part
            for sample_parts, answer in rendered_demonstrations
            for part in (*sample_parts, self.answer_space, answer, settings.separator)
        ]
        body: Iterable[PromptPart] = [*demonstration_parts, *query_parts]
        if self.wrapper_template and demonstration_parts:  # the wrapper's text replaces the last separator
            body = _fill_template(self.wrapper_template, demonstrations=demonstration_parts[:-1], query=query_parts)
        return [*turns, _create_turn("user", [*instruction_parts, *body])]

    def format_answer(self, example: Example) -> str:
        """Return the gold answer of `example`, in the format that the model is expected to generate."""
        label_words = self.brief.label_words
        if self.brief.kind != "mabsa":
            word = label_words[str(example.label)]
            return json.dumps({"label": word}, ensure_ascii=False) if self.as_json else f"{word}."
        if self.as_json:
            aspects = [{"term": aspect.term, "label": label_words[aspect.label]} for aspect in example.aspects]
            return json.dumps({"aspects": aspects}, ensure_ascii=False)
        prompts = self.settings.prompts
        clauses = [
            prompts.clause.format(aspect=aspect.term, label=label_words[aspect.label]) for aspect in example.aspects
        ]
        return " ".join(clauses) or prompts.no_aspect

    def _describe_format(self) -> str:
        """Return the answer format, for a prompt in which neither a demonstration nor the instruction shows it."""
        label_choices = f"LABEL is {self.label_choices}"
        if self.brief.kind != "mabsa":
            if self.as_json:
                return f'Reply with JSON of the form {{"label": LABEL}}, where {label_choices}.'
            states_labels = self.label_choices in self.instruction or Slot("labels") in self.sample_template
            return "" if states_labels else f"Answer with {self.label_choices}."
        definitions = f"TERM is copied from the text and {label_choices}"
        if self.as_json:
            return (
                f'Reply with JSON of the form {{"aspects": [{{"term": TERM, "label": LABEL}}]}}, where {definitions}.'
            )
        prompts = self.settings.prompts
        clause = prompts.clause.format(aspect="TERM", label="LABEL")
        return f'Write each one as "{clause}", where {definitions}. If there is none, write "{prompts.no_aspect}"'

    def _render_sample(self, sample: Sample, *, include_image: bool) -> list[PromptPart]:
        """Return the prompt parts of `sample`. A caption is included regardless of `include_image`."""
        sample = mark_aspect(sample)
        parts: list[PromptPart] = []
        if self.image_input == "caption":
            parts += _fill_template(self.image_template, image=[sample.caption or ""])
        elif self.image_input != "none" and include_image:
            parts += _fill_template(self.image_template, image=[PromptImage(sample.image)])
        parts += _fill_template(
            self.sample_template, text=[sample.text], aspect=[sample.aspect or ""], labels=[self.label_choices]
        )
        return parts


def _fill_template(template: Sequence[str | Slot], **slot_values: Sequence[PromptPart]) -> Iterator[PromptPart]:
    for part in template:
        yield from slot_values[part.name] if isinstance(part, Slot) else [part]


def _create_turn(role: Literal["user", "assistant"], parts: Iterable[PromptPart]) -> Turn:
    """Return a turn in which adjacent strings of `parts` are concatenated."""
    merged_parts: list[PromptPart] = []
    for is_text, group in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if is_text:  # lone surrogates are replaced, since they cannot be tokenised or sent
            merged_parts.append("".join(map(str, group)).encode(errors="replace").decode())
        else:
            merged_parts += group
    return Turn(role, tuple(merged_parts))


def _format_turn(turn: Turn) -> str:
    return "".join(
        part if isinstance(part, str) else f"<picture {part.path.name if part.path else 'blank'}>"
        for part in turn.parts
    )
