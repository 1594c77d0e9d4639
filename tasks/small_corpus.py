"""A corpus that two CPU cores can train on: subsets of Tiny ImageNet, PACS and Flickr8k."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.contracts import Corpus, Download
from bench.errors import BenchError
from bench.settings import Settings

from . import downloads

CORPUS_NAME = "pretrain-small"


class SmallCorpus(Corpus[Settings]):
    def list_downloads(self) -> Sequence[Download]:
        return downloads.list_downloads(CORPUS_NAME, self.data_directory)

    def get_pretraining_settings(self) -> Mapping[str, Any]:
        if missing_paths := [download.path for download in self.list_downloads() if not download.path.exists()]:
            raise BenchError(
                f"{missing_paths[0]} does not exist. Run `bench data fetch {CORPUS_NAME}`, or pass --data."
            )
        directory = self.data_directory / CORPUS_NAME
        return {
            "classes": directory / "classes",
            "styles": directory / "styles",
            "captions": directory / "captions",
            "photos": directory / "captions" / "images",
            # With the paper's learning rate of 1e-5 and this few steps, the projector's accuracy stays near chance.
            "learning_rate": 1e-3,
            "train_backbone": False,
            "dropout": False,
            "image_tokens": 2,
            "batch_size": 16,
            "epochs": 3,
            "dev_share": 0.2,
        }
