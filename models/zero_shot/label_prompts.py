"""Builds the sentences that describe each label: NLI hypotheses and image prompts."""

from collections.abc import Mapping, Sequence

from bench.contracts import Brief
from bench.errors import BenchError

from ..common.templates import Slot, list_slot_names, parse_template
from .settings import ImageSettings, NliSettings

QUESTION_TEMPLATE = "{question} {word}."
TEXT_HYPOTHESIS = "The sentiment of this text is {word}."
ASPECT_HYPOTHESIS = "The sentiment towards {aspect} is {word}."
IMAGE_PROMPTS = ("a {word} picture", "a photo with a {word} sentiment", "a photo that evokes a {word} feeling")

type TemplateParts = list[str | Slot]


def parse_hypotheses(settings: NliSettings, brief: Brief) -> list[TemplateParts]:
    """Return the hypothesis of each label of `brief`, with every slot filled except {aspect}."""
    has_aspect = brief.kind == "aspect"
    hypothesis = settings.hypothesis
    if hypothesis is None and brief.question:
        hypothesis = "{aspect}: " + QUESTION_TEMPLATE if has_aspect else QUESTION_TEMPLATE
    elif hypothesis is None:
        hypothesis = ASPECT_HYPOTHESIS if has_aspect else TEXT_HYPOTHESIS
    templates = (
        [hypothesis] if isinstance(hypothesis, str) else {label: [template] for label, template in hypothesis.items()}
    )
    return [parts for (parts,) in _parse_label_templates("hypothesis", templates, brief, has_aspect=has_aspect)]


def build_image_prompts(settings: ImageSettings, brief: Brief) -> list[list[str]]:
    """Return the prompts of each label of `brief`."""
    templates = settings.prompts
    if templates is None:
        templates = (QUESTION_TEMPLATE,) if brief.question else IMAGE_PROMPTS
    groups = _parse_label_templates("prompts", templates, brief, has_aspect=False)
    return [[fill_aspect(parts, "") for parts in group] for group in groups]


def fill_aspect(parts: TemplateParts, aspect: str) -> str:
    """Return the text of `parts`, with `aspect` in each slot."""
    return "".join(part if isinstance(part, str) else aspect for part in parts)


def _parse_label_templates(
    setting: str, templates: Sequence[str] | Mapping[str, Sequence[str]], brief: Brief, *, has_aspect: bool
) -> list[list[TemplateParts]]:
    """Return the parsed `templates` of each label of `brief`. An invalid one raises `BenchError` that names `setting`.

    `templates` are shared by all labels, or given by label. Each must have an {aspect} slot if `has_aspect` is True.
    """
    if isinstance(templates, Mapping) and templates.keys() != set(brief.labels):
        raise BenchError(f"`{setting}` has the keys {list(templates)}, but the task's labels are {list(brief.labels)}")

    def parse_label_template(template: str, label: str) -> TemplateParts:
        try:
            parts = parse_template(template, ("word", "aspect") if has_aspect else ("word",), brief.question)
        except ValueError as error:
            raise BenchError(f"`{setting}` {template!r} is invalid for this {brief.kind} task: {error}") from None
        slot_names = list_slot_names(parts)
        if has_aspect and "aspect" not in slot_names:
            raise BenchError(f"`{setting}` {template!r} needs {{aspect}} on an aspect task. Set it with `per_task`.")
        if not isinstance(templates, Mapping) and "word" not in slot_names:
            raise BenchError(f"`{setting}` {template!r} needs {{word}}, or it is the same for every label")
        return [brief.label_words[label] if isinstance(part, Slot) and part.name == "word" else part for part in parts]

    by_label = templates if isinstance(templates, Mapping) else dict.fromkeys(brief.labels, templates)
    groups = [[parse_label_template(template, label) for template in by_label[label]] for label in brief.labels]
    for index, group in enumerate(groups):
        if (first_index := groups.index(group)) < index:
            raise BenchError(f"`{setting}` is the same for {brief.labels[first_index]!r} and {brief.labels[index]!r}")
    return groups
