"""The pinned URL and checksum of every file that `bench data fetch` can download."""

from pathlib import Path

from bench.contracts import Download


def list_downloads(dataset: str, data_directory: Path) -> list[Download]:
    """Return the files of `dataset` under `data_directory`, except the images that no few-shot run reads."""
    return _read_downloads("sources.tsv", dataset, data_directory)


def list_training_images(dataset: str, data_directory: Path) -> list[Download]:
    """Return the remaining training images of `dataset`, under `data_directory`."""
    return _read_downloads("training_images.tsv", dataset, data_directory)


def read_checksums(dataset: str, data_directory: Path) -> dict[Path, str]:
    """Return the checksum of each file of `dataset` that is not an image, by its path under `data_directory`."""
    rows = _read_rows("sources.tsv", dataset)
    return {data_directory / path: checksum for path, checksum, _ in rows if "/images/" not in path}


def _read_downloads(file_name: str, dataset: str, data_directory: Path) -> list[Download]:
    return [Download(data_directory / path, url, checksum) for path, checksum, url in _read_rows(file_name, dataset)]


def _read_rows(file_name: str, dataset: str) -> list[list[str]]:
    lines = Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines if line.startswith(f"{dataset}/")]
