"""The demo set, in all three kinds, from one file.

In posts.tsv, `{term:label}` marks an aspect. A row with the label `picture` has a neutral text and gives one example
for each motif, so a model that ignores images has an accuracy of exactly one third on that part.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.contracts import Aspect, Dataset, Example, Task, TrainingData
from bench.data.splits import Split, build_aspect_training, expand_aspects
from bench.data.tabular import LabelParser

from ..task_settings import TaskSettings
from . import drawings

IMAGE_ONLY_PART = "picture-only"
IMAGE_DEPENDENT_LABEL = "picture"
MOTIFS_BY_LABEL: dict[str, drawings.Motif] = {"negative": "storm", "neutral": "house", "positive": "sun"}
CAPTIONS = {
    "sun": "A bright sun over a field.",
    "storm": "A dark cloud with rain and lightning.",
    "house": "A small house with two windows.",
    "pattern": "Some scattered shapes.",
}
_ASPECT_MARKUP = re.compile(r"\{(?P<term>.+?):(?P<label>\w+)\}")


class DemoTask(Task[TaskSettings]):
    settings_type = TaskSettings

    def load(self, seed: int) -> Dataset:
        settings = self.settings
        labels = LabelParser({label: label for label in MOTIFS_BY_LABEL})
        training = TrainingData("demo", self._read_split("train"), self._read_split("dev"))
        return Dataset(
            settings.create_brief(labels.names, "neutral", settings.image_mode),
            training,
            self._read_split("test"),
            load_unlabelled=lambda: [example.strip_gold() for example in training.train],
            aspect_training=build_aspect_training(training) if settings.kind == "mabsa" else None,
            positive_label=settings.resolve_positive_label(labels),
        )

    def _read_split(self, split: str) -> Split:
        examples = list(self._iterate_examples(split))
        if self.settings.kind == "aspect":
            return expand_aspects(examples)
        if self.settings.kind == "coarse":
            return tuple(replace(example, aspects=()) for example in examples)
        return tuple(replace(example, label=None) for example in examples)

    def _iterate_examples(self, split: str) -> Iterator[Example]:
        """Yield the examples of `split`, each with both its label and its aspects."""
        lines = Path(__file__).with_name("posts.tsv").read_text(encoding="utf-8").splitlines()
        rows = [line.split("\t")[1:] for line in lines if line.startswith(f"{split}\t")]
        expanded_rows = [
            (markup, label, row_label == IMAGE_DEPENDENT_LABEL)
            for row_label, markup in rows
            for label in MOTIFS_BY_LABEL
            if row_label in (label, IMAGE_DEPENDENT_LABEL)
        ]
        image_mode = self.settings.image_mode
        for ordinal, (markup, label, depends_on_image) in enumerate(expanded_rows, 1):
            example_id = f"{split}-{ordinal}"
            motif = MOTIFS_BY_LABEL[label] if depends_on_image else "pattern"
            image = None
            if image_mode == "pictures":
                image = drawings.ensure_image(f"posts/{example_id}.png", motif, held_out=split == "test")
            yield Example(
                example_id,
                _ASPECT_MARKUP.sub(r"\g<term>", markup),
                image,
                CAPTIONS[motif] if image_mode == "captions" else None,
                label=label,
                aspects=tuple(_parse_aspects(markup, label)),
                part=IMAGE_ONLY_PART if depends_on_image else None,
            )


def _parse_aspects(markup: str, example_label: str) -> Iterator[Aspect]:
    """Yield the aspects in `markup`. One whose label depends on the image gets `example_label`."""
    for match in _ASPECT_MARKUP.finditer(markup):
        start = len(markup[: match.start()].split())
        label = example_label if match["label"] == IMAGE_DEPENDENT_LABEL else match["label"]
        yield Aspect(match["term"], label, start, start + len(match["term"].split()))
