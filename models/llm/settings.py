"""The settings of in-context learning: those that local models and APIs share."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bench.contracts import Kind
from bench.settings import Checkpoint, Settings

from ..common.templates import list_slot_names, parse_template

# The token limit of a generated caption, and of a caption that the projector is trained on.
MAX_CAPTION_TOKENS = 40

Layout = Literal["completion", "message", "turns"]
Selection = Literal["random", "balanced", "retrieved"]
Reasoning = Literal["off", "native", "chain-of-thought"]

DEFAULT_REASONING_TOKENS = {"native": 4096, "chain-of-thought": 512}
DEFAULT_VOTE_TEMPERATURE = 0.7


def create_optional_field(default: Any) -> Any:
    """Return a field that is not serialised while it equals `default`, so that adding it changes no run identity."""
    return Field(default=default, exclude_if=lambda value: value == default)


def _validate_answer_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.PatternError as error:
        raise ValueError(f"{pattern!r} is not a valid regular expression: {error}") from None
    return pattern


def _require_slots(*required: str, optional: tuple[str, ...] = ()) -> AfterValidator:
    """Return a validator of templates that have each `required` slot once, and otherwise only `optional` slots."""

    def validate_template(template: str) -> str:
        names = list_slot_names(parse_template(template, [*required, *optional]))
        if sorted(name for name in names if name in required) != sorted(required):
            slots = ", ".join(f"{{{name}}}" for name in required)
            raise ValueError(f"template {template!r} must contain each of these slots exactly once: {slots}")
        return template

    return AfterValidator(validate_template)


def _validate_clause(clause: str) -> str:
    if not re.fullmatch(r"[^{}]*\{aspect\}[^{}]*[^{}\s][^{}]*\{label\}[^{}]*", clause):
        raise ValueError(f"template {clause!r} must contain {{aspect}}, then words or punctuation, then {{label}}")
    return clause


class Instructions(Settings):
    """The text at the start of a prompt, for each task kind. It is part of the shared prefix, and may be empty."""

    coarse: Annotated[str, _require_slots(optional=("labels",))] = (
        "{question:Classify the sentiment of each post.} Answer with {labels}."
    )
    aspect: Annotated[str, _require_slots(optional=("labels",))] = (
        "{question:Classify the sentiment that each post expresses towards the given aspect.} Answer with {labels}."
    )
    mabsa: Annotated[str, _require_slots(optional=("labels",))] = (
        "{question:List the people, organisations, places and things that each post is about, each with the sentiment"
        " towards it.} Label each one {labels}."
    )


class PromptTemplates(Settings):
    """The templates of one sample and of an extraction answer."""

    coarse: Annotated[str, _require_slots("text", optional=("labels", "heading"))] = (
        "Post: {text}\n{heading:Sentiment}: "
    )
    aspect: Annotated[str, _require_slots("text", "aspect", optional=("labels", "heading"))] = (
        "Post: {text}\n{heading:Sentiment} towards {aspect}: "
    )
    mabsa: Annotated[str, _require_slots("text", optional=("labels", "heading"))] = "Post: {text}\n{heading:Targets}: "
    image: Annotated[str, _require_slots("image")] = "Image: {image}\n"
    """Precedes a sample whose image or caption is in the prompt."""
    clause: Annotated[str, AfterValidator(_validate_clause)] = "{aspect} ({label});"
    no_aspect: str = Field(default="none.", min_length=1)


class InContextSettings(Settings):
    """The settings that local models and APIs share: demonstrations, prompt format, image input and decoding."""

    shots: int | None = Field(default=None, ge=0)
    """The default depends on the task kind, and is limited to the size of the training split."""
    selection: Selection | None = None
    retriever: Checkpoint = "sentence-transformers/all-MiniLM-L6-v2"

    instructions: Instructions = Field(default_factory=Instructions)
    prompts: PromptTemplates = Field(default_factory=PromptTemplates)
    layout: Layout | None = None
    """The default is "completion" for a local text model, and "turns" for an API or a vision chat model."""
    separator: str = Field(default="\n\n", min_length=1)
    wrapper: Annotated[str, _require_slots("demonstrations", "query")] | None = None
    system: str | None = None

    picture: Literal["auto", "none", "caption", "native", "prefix"] = "auto"
    """How images enter the prompt. "auto" is "caption" on a task with `images = "captions"`, and otherwise "none"."""
    demonstration_pictures: bool = False
    max_image_size: int = Field(default=512, ge=32)
    captioner: Checkpoint = "HuggingFaceTB/SmolVLM-256M-Instruct"

    decoding: Literal["free", "constrained"] = "constrained"
    max_length: int = Field(default=256, ge=1)
    """A sample's text is truncated to this many tokens."""
    max_new_tokens: int | None = Field(default=None, ge=1)
    """The token limit of an answer, without its reasoning."""

    reasoning: Reasoning = create_optional_field("off")
    max_reasoning_tokens: Annotated[int, Field(ge=1)] | None = create_optional_field(None)
    vote_count: Annotated[int, Field(ge=1)] = create_optional_field(1)
    """Above 1, this many answers are sampled, and the majority is the prediction."""
    answer_pattern: Annotated[str, AfterValidator(_validate_answer_pattern)] | None = create_optional_field(None)
    """A regular expression that replaces the built-in search for the answer."""
    stop_early: bool = Field(default=True, exclude=True)
    """Whether a run stops if nearly all of its first replies are unparseable. It changes no prediction."""

    def get_reasoning_token_limit(self) -> int:
        """Return the number of tokens that reasoning may use in addition to the answer's."""
        if self.reasoning == "off":
            return 0
        return self.max_reasoning_tokens or DEFAULT_REASONING_TOKENS[self.reasoning]

    def get_shot_count(self, kind: Kind) -> int:
        """Return the maximum number of demonstrations on a task of `kind`."""
        if self.shots is not None:
            return self.shots
        return 24 if kind == "mabsa" else 12

    def get_selection(self, kind: Kind) -> Selection:
        """Return the selection method on a task of `kind`. Balancing would distort extraction's label distribution."""
        return self.selection or ("random" if kind == "mabsa" else "balanced")

    @model_validator(mode="after")
    def _validate_wrapper_layout(self) -> Self:
        if self.wrapper and self.layout not in ("completion", "message"):
            raise ValueError(f'`wrapper` requires layout = "completion" or "message", but `layout` is {self.layout!r}')
        return self
