"""`bench data fetch`: downloads the files of tasks and pre-training corpora."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.config.resolver import resolve_sources
from bench.config.schema import Config
from bench.contracts import Download
from bench.data.download import download_files


@dataclass(frozen=True)
class FetchResult:
    file_count: int
    errors: list[str]
    """A message for each file that is missing or differs from its checksum."""
    hints: list[str]
    """Instructions for the files that cannot be downloaded."""


def fetch_sources(config: Config, names: Sequence[str], mirror: str | None, *, all_images: bool = False) -> FetchResult:
    """Download the tasks and corpora in `names`, from `mirror` if that is set, and return the result.

    The whole training set's images are included with `all_images`, and for a task that draws its few-shot split.
    A task's `train_task` is downloaded with it.
    """
    downloads: list[Download] = []
    hints = []
    sources = [source for name in names for source in resolve_sources(config, name)]
    for source in [*sources, *(source.train_task for source in sources if source.train_task)]:
        adapter = source.create_adapter()
        downloads += adapter.list_downloads()
        if all_images or (source.few_shot.is_enabled and not source.train_task):
            downloads += adapter.list_extra_downloads()
        hints.append(adapter.get_download_hint())
    downloads = list(dict.fromkeys(downloads))
    errors = download_files(downloads, config.directories.data, mirror)
    return FetchResult(len(downloads), errors, list(dict.fromkeys(filter(None, hints))))
