"""Resolves the prompt classifier's settings for one task, without loading a checkpoint."""

from bench.contracts import Brief
from bench.errors import BenchError, find_closest_match

from ..common.templates import list_slot_names, parse_template
from .settings import PromptSettings
from .templates import SLOTS, TEMPLATES, TemplatePair
from .weights import read_provenance

PAPER_GRID_SIDE = 7


class PromptDesign:
    """The template, label words and image token count that `settings` define for the task in `brief`.

    Settings that are invalid for the task raise `BenchError`.
    """

    def __init__(self, settings: PromptSettings, brief: Brief) -> None:
        is_coarse = brief.kind == "coarse"
        template = settings.template if is_coarse else settings.aspect_template or settings.template
        pair = TEMPLATES.get(template) or TemplatePair(template, template)
        self.template_parts = parse_template(pair.coarse if is_coarse else pair.aspect, SLOTS, brief.question)
        slots = list_slot_names(self.template_parts)
        if ("aspect" in slots) == is_coarse:
            raise BenchError(
                f"the template {template!r} does not match the task kind {brief.kind!r}. A template must have"
                " {aspect} on aspect tasks, and only there. Set `aspect_template` to use a separate template for them."
            )
        if slots.count("image") > 1 or slots.count("text") > 1:
            raise BenchError(f"the template {template!r} must have at most one {{image}} and one {{text}}")
        self.has_image_slot = "image" in slots
        self.has_vision = self.has_image_slot and brief.images != "captions"
        if settings.demonstrations and (self.has_vision or "soft" in slots):
            raise BenchError(
                f"`demonstrations` requires a text-only template, but {template!r} has {{soft}} or image tokens"
            )

        # An unmatched key is an error only if it looks like a typo, because other tasks may have other labels.
        for key in settings.label_words.keys() - set(brief.labels):
            if (match := find_closest_match(key, brief.labels, cutoff=0.8)) and match not in settings.label_words:
                raise BenchError(f"label_words: unknown label {key!r}. Did you mean {match!r}?")
        self.label_words = {
            label: settings.label_words.get(label) or pair.word_overrides.get(word, word)
            for label, word in brief.label_words.items()
        }

        pretraining = read_provenance(settings.pretrained) if settings.pretrained else settings.pretraining
        self.image_tokens = settings.image_tokens or (pretraining.image_tokens if pretraining else PAPER_GRID_SIDE)
        """The `image_tokens` setting with its default resolved. For grid pooling it is the side of the grid."""
        pooled_token_count = self.image_tokens**2 if settings.pooling == "grid" else self.image_tokens
        self.image_token_count = pooled_token_count if self.has_vision else 0
        """The number of image tokens in each prompt."""
