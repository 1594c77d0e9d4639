"""Adapters of the supervised baselines: the inputs that each needs, its checks, and the notes of its leaderboard row.

An adapter's "module:Class" is hashed into the identity of its runs, so the classes must not be renamed or moved.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.contracts import Brief, Context, Example, Needs, Sample
from bench.errors import BenchError, require_extra
from bench.system import hub

from ..common.checkpoint_names import describe_substitution, get_short_name
from .base import SupervisedAdapter
from .settings import (
    AomSettings,
    DqpsaSettings,
    DtcaSettings,
    EfCatrBertSettings,
    LxmertSettings,
    MgnnsSettings,
    MvanSettings,
    PlusSettings,
    ProbeSettings,
    TomBertSettings,
    TwoViewSettings,
)
from .two_step import Tagger as Tagger
from .two_step import TwoStepExtraction
lazy from ..common.checkpoints import load_model_config
lazy from ..training.trainer import load_weights, save_weights

CLASSIFICATION_KINDS = frozenset[Any]({"coarse", "aspect"})


def _build_image_needs(*checkpoints: str) -> Needs:
    """Return the needs of a model that loads `checkpoints` and reads images, but not captions."""
    return Needs(checkpoints=checkpoints, captions=False)


class Probe(SupervisedAdapter[ProbeSettings]):
    settings_type = ProbeSettings
    network_name = "probe:Probe"
    supports_int8 = True
    kinds = CLASSIFICATION_KINDS

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        has_captions = brief.images == "captions"
        is_used = {
            settings.checkpoint: settings.inputs != "picture" or has_captions,
            settings.backbone: settings.inputs != "text" and not has_captions,
        }
        return Needs(settings.inputs != "text", tuple(name for name in is_used if is_used[name]))

    def notes(self, context: Context) -> Sequence[str]:
        return [f"Frozen {' and '.join(map(get_short_name, self.needs(context.brief).checkpoints))}."]


class PlusClassifier(SupervisedAdapter[PlusSettings]):
    settings_type = PlusSettings
    network_name = "plus:Plus"
    version = 3
    supports_int8 = True

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        uses_images = brief.images == "pictures" and self.settings.inputs == "both"
        checkpoints = (settings.checkpoint, settings.backbone) if uses_images else (settings.checkpoint,)
        estimates_prior = settings.class_prior == "estimated" and settings.unlabelled > 0
        return Needs(
            uses_images,
            checkpoints,
            learns_dev=True,
            unlabelled=estimates_prior,
            unlabelled_sample_count=settings.unlabelled,
            deterministic=True,
        )

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        settings = self.settings
        settings.parse_hypothesis(context.brief)
        if settings.layers > (layer_count := load_model_config(settings.checkpoint).num_hidden_layers):
            raise BenchError(
                f"`layers` is {settings.layers}, but must be at most {layer_count} for {settings.checkpoint}"
            )
        if context.brief.images == "pictures" and load_model_config(settings.backbone).model_type not in (
            "siglip",
            "clip",
        ):
            raise BenchError(f"`backbone` {settings.backbone} is not a SigLIP or CLIP model in transformers' format")

    def notes(self, context: Context) -> Sequence[str]:
        encoders = " and ".join(map(get_short_name, self.needs(context.brief).checkpoints))
        count = len(context.unlabelled)
        return [
            f"Frozen {encoders}, under a linear head that is fitted on the train and dev rows.",
            *([f"The class prior is estimated from {count:,} unlabelled training samples."] if count else []),
            "This is the recipe's second version, developed on the dev labels of MVSA-S, Twitter-15 and Twitter-17.",
            *([] if context.aspect_training else ["It draws nothing at random, so seeds agree on one split."]),
        ]

    def save(self, directory: Path) -> None:
        save_weights(self.network.get_submodule("head"), directory)

    def load(self, directory: Path, train: Sequence[Example], context: Context) -> None:
        self._build_network(train, context)
        load_weights(self.network.get_submodule("head"), directory, context.runtime)


class Plus(TwoStepExtraction, PlusClassifier):
    """msap-plus on every task kind."""


class Dtca(SupervisedAdapter[DtcaSettings]):
    settings_type = DtcaSettings
    network_name = "dtca:Dtca"
    kinds = frozenset({"mabsa"})

    def needs(self, brief: Brief) -> Needs:
        require_extra("torchcrf", "baselines", "its CRF")
        return _build_image_needs(self.settings.checkpoint, self.settings.backbone)

    def notes(self, context: Context) -> Sequence[str]:
        return describe_substitution(self.settings.backbone, "ViT-B/16", "vit-base-patch16-224-in21k")


class Aom(SupervisedAdapter[AomSettings]):
    settings_type = AomSettings
    network_name = "aom:Aom"
    kinds = frozenset({"mabsa"})

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        return _build_image_needs(
            settings.checkpoint, settings.backbone, *filter(hub.is_local_checkpoint, [settings.parser])
        )

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        parser = self.settings.parser
        require_extra("spacy", "baselines", "its dependency graph")
        require_extra("vaderSentiment", "baselines", "its graph's sentiment values")
        if not (hub.is_local_checkpoint(parser) or (parser.isidentifier() and find_spec(parser))):
            raise BenchError(f"the spaCy pipeline {parser} is not installed. Run: python -m spacy download {parser}")

    def notes(self, context: Context) -> Sequence[str]:
        return [
            *describe_substitution(self.settings.backbone, "ResNet-152", "resnet152"),
            *([] if self.settings.lexicon else ["VADER stands in for SenticNet."]),
            "The aspect-aware attention starts from random weights, not from pre-training on TRC.",
        ]


class Dqpsa(SupervisedAdapter[DqpsaSettings]):
    settings_type = DqpsaSettings
    network_name = "dqpsa:Dqpsa"
    kinds = frozenset({"mabsa"})

    def needs(self, brief: Brief) -> Needs:
        return _build_image_needs(self.settings.checkpoint, self.settings.backbone)

    def notes(self, context: Context) -> Sequence[str]:
        return [
            *describe_substitution(self.settings.backbone, "OpenCLIP ViT-bigG/14", "vit_gigantic_patch14_clip"),
            f"{get_short_name(self.settings.checkpoint)} stands in for the authors' pre-trained checkpoint.",
        ]


class TomBert(SupervisedAdapter[TomBertSettings]):
    settings_type = TomBertSettings
    network_name = "tombert:TomBert"
    kinds = frozenset({"aspect"})

    def needs(self, brief: Brief) -> Needs:
        return _build_image_needs(self.settings.checkpoint, self.settings.backbone)

    def notes(self, context: Context) -> Sequence[str]:
        return describe_substitution(self.settings.backbone, "ResNet-152", "resnet152")


class EfCatrBert(SupervisedAdapter[EfCatrBertSettings]):
    settings_type = EfCatrBertSettings
    network_name = "ef_catrbert:EfCatrBert"
    kinds = frozenset({"aspect"})

    def needs(self, brief: Brief) -> Needs:
        captioner = [self.settings.captioner] if brief.images == "pictures" else []
        return Needs(checkpoints=(self.settings.checkpoint, *captioner))

    def notes(self, context: Context) -> Sequence[str]:
        return (
            describe_substitution(self.settings.captioner, "CATR", "catr") if context.brief.images == "pictures" else []
        )


class Lxmert(SupervisedAdapter[LxmertSettings]):
    settings_type = LxmertSettings
    network_name = "lxmert:Lxmert"
    kinds = CLASSIFICATION_KINDS

    def needs(self, brief: Brief) -> Needs:
        return _build_image_needs(
            self.settings.checkpoint, *([] if self.settings.regions else [self.settings.backbone])
        )

    def check(self, train: Sequence[Example], samples: Sequence[Sample], context: Context) -> None:
        if directory := self.settings.regions:
            for sample in (*train, *samples):
                if sample.image and not (file := directory / f"{sample.image.stem}.npz").exists():
                    raise BenchError(f"`regions` has no {file.name} for the image {sample.image.name}")

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        grid = f"A 6×6 grid of {get_short_name(settings.backbone)} stands in for Faster R-CNN's regions."
        weights = describe_substitution(settings.checkpoint, "LXMERT's pre-trained weights", "lxmert")
        return ["The use of LXMERT for sentiment is a reconstruction.", *weights, *([] if settings.regions else [grid])]


class TwoViews[V: TwoViewSettings](SupervisedAdapter[V]):
    kinds = frozenset({"coarse"})

    def needs(self, brief: Brief) -> Needs:
        settings = self.settings
        return _build_image_needs(
            settings.backbone, settings.scene_backbone, *([] if settings.glove else [settings.checkpoint])
        )

    def notes(self, context: Context) -> Sequence[str]:
        settings = self.settings
        return [
            *describe_substitution(settings.backbone, "ResNet-101", "resnet101"),
            *describe_substitution(settings.scene_backbone, "a Places365 network", "places365"),
            *(
                []
                if settings.glove
                else [f"{get_short_name(settings.checkpoint)}'s input embeddings stand in for GloVe."]
            ),
        ]


class Mvan(TwoViews[MvanSettings]):
    settings_type = MvanSettings
    network_name = "mvan:Mvan"

    def notes(self, context: Context) -> Sequence[str]:
        return ["MVAN-style: a reconstruction from the paper's abstract.", *super().notes(context)]


class Mgnns(TwoViews[MgnnsSettings]):
    settings_type = MgnnsSettings
    network_name = "mgnns:Mgnns"

    def notes(self, context: Context) -> Sequence[str]:
        return [*super().notes(context), "Each backbone's own top classes stand in for detected objects and scenes."]
