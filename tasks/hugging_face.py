"""Exports a Hugging Face dataset or a Parquet file to the cache, once, as JSON Lines files and image files."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock
lazy import datasets
lazy from pyarrow import ArrowException, parquet

from bench.errors import BenchError, describe_unknown_name, require_extra
from bench.system import hub
from bench.system.files import get_cache_directory, read_text, write_atomically, write_text
from bench.system.hashing import hash_path, hash_values

from .file_settings import SplitName

# Existing caches have this directory name, and their JSON Lines files refer to it.
IMAGE_DIRECTORY_NAME = "pictures"


def export_selected_splits(
    dataset_name: str, subset: str | None, revision: str | None, split_names: Mapping[SplitName, str] | None
) -> dict[str, Path]:
    """Return the JSON Lines files for train, dev and test of `dataset_name`, in that order and where they exist.

    `subset` and `revision` are passed to `datasets.load_dataset`. `split_names` maps standard split names to the
    dataset's. Without it the conventional names are used, and a dataset's only split is returned as train.
    """
    paths = _export_dataset(dataset_name, subset, revision)
    split_names = split_names or _infer_split_names(dataset_name, list(paths))
    for name in split_names.values():
        if name not in paths:
            raise BenchError(f"{dataset_name}: {describe_unknown_name('split', name, paths)}")
    return {split: paths[split_names[split]] for split in get_args(SplitName) if split in split_names}


def convert_parquet_file(path: Path) -> str:
    """Return the Parquet file `path` as JSON Lines. An embedded image becomes the absolute path of a cached copy."""
    if not path.is_file():
        raise BenchError(f"{path}: No such file")
    directory = get_cache_directory().absolute() / "parquet" / hash_values(hash_path(path))[:24]
    directory.mkdir(parents=True, exist_ok=True)
    export_path = directory / f"{hash_values(str(directory))[:8]}.jsonl"  # a moved cache is exported again
    with FileLock(directory / ".lock"):
        if not export_path.exists():
            require_extra("datasets", "huggingface", "A Parquet file")
            try:
                _export_split(datasets.Dataset(parquet.read_table(path)), export_path, image_prefix=directory)
            except (ArrowException, OSError, ValueError) as error:
                raise BenchError(f"{path}: cannot be read as Parquet: {error}") from None
    return read_text(export_path)


def _infer_split_names(dataset_name: str, available_names: list[str]) -> dict[SplitName, str]:
    if len(available_names) == 1:
        return {"train": available_names[0]}
    if not {"train", "test"}.issubset(available_names):
        raise BenchError(
            f"{dataset_name} has the splits {', '.join(available_names)}."
            ' Set splits = { train = "...", test = "..." }.'
        )
    split_names: dict[SplitName, str] = {"train": "train", "test": "test"}
    if (dev_name := "validation" if "validation" in available_names else "dev") in available_names:
        split_names["dev"] = dev_name
    return split_names


def _export_dataset(dataset_name: str, subset: str | None, revision: str | None) -> dict[str, Path]:
    """Return the cached file of each split. A Hub dataset is not downloaded again until `revision` changes."""
    content_key = hash_path(Path(dataset_name)) if hub.is_local_checkpoint(dataset_name) else dataset_name
    directory = get_cache_directory() / "huggingface" / hash_values(content_key, subset, revision)[:24]
    directory.mkdir(parents=True, exist_ok=True)
    manifest_path = directory / "splits.json"
    with FileLock(directory / ".lock"):
        if not manifest_path.exists():
            splits = _load_splits(dataset_name, subset, revision)
            for split, rows in splits.items():
                _export_split(rows, directory / f"{split}.jsonl")
            write_text(manifest_path, json.dumps([*map(str, splits)]))
    return {split: directory / f"{split}.jsonl" for split in json.loads(manifest_path.read_bytes())}


def _load_splits(dataset_name: str, subset: str | None, revision: str | None) -> Mapping[str, Any]:
    require_extra("datasets", "huggingface", "`huggingface`")
    is_saved_to_disk = hub.is_local_checkpoint(dataset_name) and any(
        Path(dataset_name, file_name).exists() for file_name in ("dataset_dict.json", "state.json")
    )
    try:
        if is_saved_to_disk:
            dataset = datasets.load_from_disk(dataset_name)
        else:
            dataset = datasets.load_dataset(dataset_name, subset, revision=revision)
    except Exception as error:  # the library's exceptions have no common base class
        raise BenchError(f"cannot load the dataset {dataset_name}: {' '.join(str(error).split())[:400]}") from None
    return dataset if isinstance(dataset, Mapping) else {"train": dataset}


def _export_split(rows: Any, path: Path, image_prefix: Path = Path()) -> None:
    """Write `rows` to `path` as JSON Lines, and their images beside it. Image cells start with `image_prefix`."""
    features = dict(rows.features)
    for column, feature in features.items():
        if isinstance(feature, datasets.Image):
            rows = rows.cast_column(column, datasets.Image(decode=False))
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as stream:
        for row in rows:
            cells = {
                column: _export_cell(features[column], value, path.parent, image_prefix)
                for column, value in row.items()
            }
            stream.write(json.dumps(cells, default=str) + "\n")


def _export_cell(feature: Any, value: Any, directory: Path, image_prefix: Path) -> Any:
    """Return `value` as a JSON cell. A class index becomes its name, and an image is written under `directory`."""
    if value is not None and isinstance(feature, datasets.ClassLabel):
        return feature.names[value] if value >= 0 else None  # a withheld label is -1
    # Without the library's metadata, as pandas writes it, an image is a {bytes, path} struct or a binary value.
    if isinstance(value, dict) and value.keys() in ({"bytes", "path"}, {"bytes"}):
        if value["bytes"] or not value.get("path"):
            value = value["bytes"]
        elif isinstance(feature, datasets.Image) and Path(value["path"]).is_file():
            value = Path(value["path"]).read_bytes()
        else:
            return value["path"]
    if not isinstance(value, bytes):
        return value
    if not value:
        return None
    relative_path = Path(IMAGE_DIRECTORY_NAME, hashlib.sha256(value).hexdigest()[:24])
    with write_atomically(directory / relative_path) as temporary_path:
        temporary_path.write_bytes(value)
    return (image_prefix / relative_path).as_posix()
