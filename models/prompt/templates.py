"""The papers' prompt templates. The prompt builder adds `[CLS]` and the final `[SEP]`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SLOTS = ("text", "aspect", "image", "mask", "soft", "sep")


@dataclass(frozen=True)
class TemplatePair:
    """A template for each of the coarse and aspect task kinds."""

    coarse: str
    aspect: str
    word_overrides: Mapping[str, str] = field(default_factory=dict)
    """Maps the task's label words to the replacements that this template requires."""


def _add_prefix(prefix: str, pair: TemplatePair) -> TemplatePair:
    return TemplatePair(prefix + pair.coarse, prefix + pair.aspect)


def _build_pvlm_pair(ending: str, word_overrides: Mapping[str, str]) -> TemplatePair:
    sentence = 'the sentence " {text} " ' + ending
    return TemplatePair("{image} {sep} " + sentence, '{image} {sep} for " {aspect} " , ' + sentence, word_overrides)


_PF1 = TemplatePair("{question} {mask} {soft} {text} {soft}", "{question} {mask} {soft} {aspect} {soft} {text} {soft}")
_PF2 = TemplatePair(
    'Text : " {text} " . {question:Sentiment of text :} {mask} .',
    'Text : " {text} " . Aspect : " {aspect} " . {question:Sentiment of aspect :} {mask} .',
)
_MSAP = {
    "P1": TemplatePair(
        "Image: {image}. Text: {text}. {question:Sentiment of the text:} {mask}.",
        'Text: "{text}". Aspect: "{aspect}". {question:Sentiment of aspect:} {mask}.',
    ),
    "P2": TemplatePair(
        "Given the image {image} and text {text}, {question:the sentiment is} {mask}.",
        'Given the text "{text}" and the aspect "{aspect}", {question:the associated sentiment is} {mask}.',
    ),
    "P3": TemplatePair(
        "For the image {image} and the description {text}, {question:the predicted sentiment is} {mask}.",
        'In the text "{text}", {question:the sentiment} related to the aspect "{aspect}" is {mask}.',
    ),
    "P4": TemplatePair(
        "Analyze the image {image} and the text {text}. {question:The emotional tone is} {mask}.",
        'Analyze the text "{text}". For the aspect "{aspect}", {question:the detected sentiment is} {mask}.',
    ),
}

TEMPLATES = {
    # MSAP prints its aspect templates without an image slot. It is added here; "-literal" keeps them as printed.
    **{name: TemplatePair(pair.coarse, "Image: {image}. " + pair.aspect) for name, pair in _MSAP.items()},
    **{f"{name}-literal": pair for name, pair in _MSAP.items()},
    "PF1": _PF1,
    "PF2": _PF2,
    "UP-MPF1": _add_prefix("{image} {soft} ", _PF1),
    "UP-MPF2": _add_prefix("{image} {sep} ", _PF2),
    "PVLM1": _build_pvlm_pair(
        "{question:has} {mask} emotion", {"negative": "bad", "neutral": "no", "positive": "good"}
    ),
    "PVLM2": _build_pvlm_pair("{question:presents a} {mask} sentiment", {}),
    "PVLM3": TemplatePair(
        "{image} {soft:3} {question} {mask} {soft:3} {text} {soft:3}",
        "{image} {soft:3} {question} {mask} {soft:3} {aspect} {soft:3} {text} {soft:3}",
    ),
}

# The templates of the alignment pre-training objectives.
OBJECTIVE_TEMPLATES = {
    "class": "Image: {image} The class of the picture: {mask}",
    "style": "Image: {image}. The style of the picture: {mask}",
    "caption": "If the picture: {image} matches the description: {text}? {mask}",
    "rotation": 'Image : " {image} " . Rotation direction of the image : {mask} .',
}
