"""A tiny pre-training corpus of drawings, in the directory layout of the real corpora. It has no sentiment labels."""

from collections.abc import Mapping
from typing import Any, get_args

from bench.contracts import Corpus
from bench.settings import Settings
from bench.system.files import write_text

from . import drawings
from .task import CAPTIONS

IMAGES_PER_MOTIF = 6


class DemoCorpus(Corpus[Settings]):
    def get_pretraining_settings(self) -> Mapping[str, Any]:
        for motif in get_args(drawings.Motif):
            for index in range(IMAGES_PER_MOTIF):
                drawings.ensure_image(f"corpus/classes/{motif}/{index}.png", motif)
                style = get_args(drawings.Style)[index % 3]
                drawings.ensure_image(f"corpus/styles/{style}/{motif}/{index}.png", motif, style=style)
                caption_file = drawings.ensure_image(f"corpus/captions/{motif}-{index}.png", motif).with_suffix(".txt")
                if not caption_file.exists():
                    write_text(caption_file, CAPTIONS[motif])
        directory = drawings.get_image_directory() / "corpus"
        return {
            **{name: directory / name for name in ("classes", "styles", "captions")},
            "photos": directory / "classes",
            "learning_rate": 1e-3,
            "train_backbone": False,
            "dropout": False,
            "image_tokens": 2,
            "batch_size": 8,
            "epochs": 2,
            "dev_share": 0.25,
        }
