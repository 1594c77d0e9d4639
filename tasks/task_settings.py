"""The settings that every built-in task has."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bench.contracts import Brief, ImageMode, Kind
from bench.data.tabular import LabelParser
from bench.errors import BenchError, describe_unknown_name
from bench.settings import AnyPath, Settings
from bench.system.files import read_text


class TaskSettings(Settings):
    kind: Kind
    images: Annotated[Literal["captions", "none"] | AnyPath | None, Field(union_mode="left_to_right")] = None
    """A directory, a pattern such as photos/{id}.jpg, "captions" or "none"."""
    captions: AnyPath | None = None
    """A JSON file that maps image names to captions."""
    question: str | None = Field(default=None, min_length=1)
    label_words: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    positive_label: Annotated[str, BeforeValidator(str)] | None = None

    @property
    def image_mode(self) -> ImageMode:
        return self.images if isinstance(self.images, str) else "pictures"

    @property
    def image_path(self) -> Path | None:
        """The directory or pattern in `images`, if it is one."""
        return self.images if isinstance(self.images, Path) else None

    def resolve_positive_label(self, labels: LabelParser) -> str | None:
        """Return the one of `labels` that `positive_label` denotes, or None if that setting is unset."""
        if self.positive_label is None:
            return None
        if len(labels.names) != 2 or self.kind == "mabsa":
            raise BenchError(
                f"`positive_label` requires classification with two labels, but the task has the kind {self.kind!r}"
                f" and the labels {labels.names}. Remove `positive_label`."
            )
        if not (label := labels.find_label(self.positive_label)):
            raise BenchError(f"positive_label: {describe_unknown_name('label', self.positive_label, labels.names)}")
        return label

    def create_brief(self, labels: Sequence[str], majority_label: str, image_mode: ImageMode) -> Brief:
        """Return the description of a task with `labels`, `majority_label` and `image_mode`.

        A label's word is its entry in `label_words`, or else the label in lower case.
        """
        words = {label: label.lower() for label in labels}
        labels_by_folded_name = {label.casefold(): label for label in labels}
        for label, word in self.label_words.items():
            if label.casefold() not in labels_by_folded_name:
                raise BenchError(f"label_words: {describe_unknown_name('label', label, labels)}")
            words[labels_by_folded_name[label.casefold()]] = word.strip()
        if len({word.casefold() for word in words.values()}) < len(words):
            raise BenchError(f"label_words: two labels have the same word in {words}. Give each a distinct word.")
        return Brief(self.kind, tuple(labels), words, self.question, majority_label, image_mode)


def read_captions(path: Path) -> Mapping[str, str]:
    """Return the captions in the JSON file `path`, by image name."""
    try:
        captions = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BenchError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    if not (isinstance(captions, dict) and all(isinstance(caption, str) for caption in captions.values())):
        raise BenchError(f"{path}: should be one JSON object that maps image names to captions")
    return captions
