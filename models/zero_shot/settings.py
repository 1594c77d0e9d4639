"""Settings of the zero-shot baselines. Field names are hashed into the identity of their runs."""

from typing import Annotated, Literal

from pydantic import Field

from bench.settings import Checkpoint, Settings

# TOML has labels such as 0 and 1 as integers.
LabelName = Annotated[str, Field(coerce_numbers_to_str=True)]
Templates = Annotated[tuple[str, ...], Field(min_length=1)]


class TextInputSettings(Settings):
    checkpoint: Checkpoint
    max_length: int = Field(default=512, ge=8)
    """The token limit of an input, including special tokens. The checkpoint's limit applies if it is lower."""
    clean_text: bool = False
    """Remove URLs, a retweet prefix and the spaces around punctuation before tokenisation."""


class ClassifierSettings(TextInputSettings):
    checkpoint: Checkpoint = "cardiffnlp/twitter-roberta-base-sentiment-latest"
    label_map: dict[str, LabelName] = Field(default_factory=dict)
    """Maps checkpoint labels to task labels. A label that is absent maps to the task label with the same name."""
    ignored_labels: tuple[LabelName, ...] = ()
    """The checkpoint labels whose probability is discarded."""
    missing_labels: tuple[LabelName, ...] = ()
    """The task labels that no checkpoint label maps to. Their probability is 0."""
    aspect_input: Literal["text", "pair"] = "text"
    """On an aspect task, "pair" passes the aspect as the second sentence, and "text" omits it."""


class NliSettings(TextInputSettings):
    checkpoint: Checkpoint = "facebook/bart-large-mnli"
    hypothesis: str | dict[str, str] | None = None
    """One template for all labels, or a template for each label. None selects the default for the task."""
    entailment_label: LabelName | None = None
    """The checkpoint label that means entailment. None selects the one whose name starts with "entail"."""


class ImageSettings(Settings):
    checkpoint: Checkpoint = "google/siglip-base-patch16-224"
    prompts: Templates | dict[str, Templates] | None = None
    """Templates for all labels, or templates for each label. None selects the defaults for the task."""
