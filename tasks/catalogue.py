"""The six public datasets, in the splits of UP-MPF (doi:10.1145/3503161.3548306)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from bench.contracts import Dataset, Download, Example, Task, TrainingData
from bench.data.splits import Split, exclude_examples
from bench.data.tabular import LabelParser, Row
from bench.errors import BenchError
from bench.system.files import read_text, walk_files
from bench.system.hashing import hash_files

from . import downloads
from .aspect_rows import ParsedRow, fill_placeholder, merge_aspect_rows, sort_aspects
from .task_settings import TaskSettings, read_captions

COLUMNS = ("id", "label", "image", "text", "aspect")


@dataclass(frozen=True)
class DatasetSpec:
    label_map: Mapping[str, str]
    """Maps each value in the files to its label."""
    majority_label: str
    """The most frequent label of the full training split. The few-shot splits are balanced, so they do not give it."""
    manual_image_source: str = ""
    """Where users get the images, if `bench data fetch` cannot download them."""
    has_image_subdirectories: bool = False


def _create_identity_map(*labels: str) -> dict[str, str]:
    return {label: label for label in labels}


_NAMED_POLARITIES = _create_identity_map("negative", "neutral", "positive")
_NUMERIC_POLARITIES = {"0": "negative", "1": "neutral", "2": "positive"}

DATASETS = {
    "mvsa-s": DatasetSpec(_NAMED_POLARITIES, "positive"),
    "mvsa-m": DatasetSpec(
        _NAMED_POLARITIES,
        "positive",
        "the data/ directory from https://mcrlab.net/research/mvsa-sentiment-analysis-on-multi-view-social-data/",
    ),
    "tumemo": DatasetSpec(
        _create_identity_map("angry", "bored", "calm", "fear", "happy", "love", "sad"),
        "happy",
        "all_data/ in all_data.zip, linked from https://github.com/YangXiaocui1215/MVAN",
    ),
    "twitter15": DatasetSpec(_NUMERIC_POLARITIES, "neutral"),
    "twitter17": DatasetSpec(_NUMERIC_POLARITIES, "neutral"),
    "masad": DatasetSpec(
        _create_identity_map("negative", "positive"),
        "positive",
        "the unpacked MASAD.zip, linked from https://github.com/DrJZhou/MASAD",
        has_image_subdirectories=True,
    ),
}


class CatalogueSettings(TaskSettings):
    dataset: str
    split: Literal["few1", "few2", "full"]


class CatalogueTask(Task[CatalogueSettings]):
    settings_type = CatalogueSettings
    training_fields = frozenset({"split"})

    def __init__(self, settings: CatalogueSettings, data_directory: Path) -> None:
        super().__init__(settings, data_directory)
        self.spec = DATASETS[settings.dataset]
        self.labels = LabelParser(self.spec.label_map)
        self.dataset_directory = data_directory / settings.dataset
        self.default_image_directory = self.dataset_directory / "images"
        self.image_directory = settings.image_path or self.default_image_directory

    def list_downloads(self) -> Sequence[Download]:
        files = downloads.list_downloads(self.settings.dataset, self.data_directory)
        if not self._reads_default_images:
            return [download for download in files if download.path in self._checksums]
        return [*files, *(self.list_extra_downloads() if self.settings.split == "full" else ())]

    def list_extra_downloads(self) -> Sequence[Download]:
        if not self._reads_default_images:
            return ()
        return downloads.list_training_images(self.settings.dataset, self.data_directory)

    def get_download_hint(self) -> str:
        if not self.spec.manual_image_source:
            return ""
        return (
            f"The images of {self.settings.dataset} must be downloaded manually: {self.spec.manual_image_source}."
            f" Put them in {self.default_image_directory}, or set the task's `images` to their directory."
        )

    def load(self, seed: int) -> Dataset:
        settings = self.settings
        is_extraction = settings.kind == "mabsa"
        is_few_shot = settings.split != "full"
        read_split = self._read_extraction_split if is_extraction else self._read_classification_split
        training = TrainingData(settings.split, read_split("train", settings.split), read_split("dev", settings.split))

        def load_full_training() -> TrainingData:
            return TrainingData("full", read_split("train"), read_split("dev"))

        fetch_hint = f"`bench data fetch {settings.dataset} --all-images` downloads them."
        return Dataset(
            settings.create_brief(self.labels.names, self.spec.majority_label, settings.image_mode),
            training,
            read_split("test"),
            load_held_out_dev=lambda: exclude_examples(read_split("dev"), training.dev),
            load_unlabelled=lambda: [example.strip_gold() for example in read_split("train")],
            aspect_training=self._read_aspect_training() if is_extraction else None,
            image_download_hint=self.get_download_hint() or fetch_hint,
            load_training_pool=load_full_training if is_few_shot else None,
            positive_label=settings.resolve_positive_label(self.labels),
        )

    def _read_aspect_training(self) -> TrainingData:
        """Return few-shot data of the aspect kind. It is "few1" if the task trains on the full split."""
        subset = "few1" if self.settings.split == "full" else self.settings.split
        return TrainingData(
            subset, self._read_classification_split("train", subset), self._read_classification_split("dev", subset)
        )

    def _read_classification_split(self, split: str, subset: str = "full") -> Split:
        return tuple(example for _, example in self._read_rows(split, subset, with_spans=False))

    def _read_extraction_split(self, split: str, subset: str = "full") -> Split:
        merged = merge_aspect_rows(self._read_rows(split, "full", with_spans=True), "image")
        # A few-shot file lists single aspects, so it only selects examples. Each keeps all its aspects from the full
        # file, or a tagger would learn the omitted ones as non-aspects.
        selected = merged
        if subset != "full":
            selected = merge_aspect_rows(self._read_rows(split, subset, with_spans=True), "image")
        return tuple(sort_aspects(parsed.example) for key, parsed in merged.items() if key in selected)

    def _read_rows(self, split: str, subset: str, *, with_spans: bool) -> list[ParsedRow]:
        """Return the rows of one TSV file. Its header is unreliable and skipped, and its cells are unquoted."""
        file_stem = split if subset == "full" else f"{split}_{subset}"
        path = self._require_file(f"{file_stem}.tsv")
        parsed_rows = []
        for ordinal, line in enumerate(read_text(path).split("\n")[1:], 1):
            if not line:
                continue
            cells = line.split("\t")
            row = Row(path, ordinal + 1, dict(zip(COLUMNS, cells, strict=False)))
            if len(cells) != len(COLUMNS):
                raise row.create_error(f"has {len(cells)} cells, but the columns are {', '.join(COLUMNS)}")
            _, _, image_name, text, term = cells
            label = self.labels.read_label(row, "label")
            text, aspect = fill_placeholder(text, term, label) if term else (text, None)
            example = Example(
                f"{file_stem}-{ordinal}",  # the ids in the files are not unique
                text,
                self._resolve_image(image_name),
                self._captions.get(image_name) if self.settings.images == "captions" else None,
                aspect=None if with_spans else term or None,
                label=None if with_spans else label,
                aspects=(aspect,) if with_spans and aspect else (),
            )
            parsed_rows.append(ParsedRow(row, example))
        self._verify_checksum(path)
        return parsed_rows

    def _require_file(self, file_name: str) -> Path:
        if not (path := self.dataset_directory / file_name).is_file():
            raise BenchError(f"{path} does not exist. Run `bench data fetch {self.settings.dataset}`, or pass --data.")
        return path

    def _verify_checksum(self, path: Path) -> None:
        """Reject a modified file. Modified copies of these datasets exist, and their scores are not comparable."""
        checksum = self._checksums[path]
        if not checksum.startswith("git:") and hash_files([path])[path] != checksum:
            raise BenchError(
                f"{path} differs from the published file. Move it and run `bench data fetch"
                f" {self.settings.dataset}`, or define a separate task for modified data."
            )

    def _resolve_image(self, image_name: str) -> Path | None:
        if self.settings.image_mode != "pictures":
            return None
        return self._nested_image_paths.get(image_name) or self.image_directory / image_name

    @property
    def _reads_default_images(self) -> bool:
        return self.settings.image_mode == "pictures" and self.image_directory == self.default_image_directory

    @cached_property
    def _checksums(self) -> dict[Path, str]:
        return downloads.read_checksums(self.settings.dataset, self.data_directory)

    @cached_property
    def _nested_image_paths(self) -> dict[str, Path]:
        if not self.spec.has_image_subdirectories:
            return {}
        return {path.name: path for paths in walk_files(self.image_directory) for path in paths}

    @cached_property
    def _captions(self) -> Mapping[str, str]:
        if not self.settings.captions and self.dataset_directory / "captions.json" not in self._checksums:
            raise BenchError(
                f"{self.settings.dataset} has no captions. Set `captions` to a JSON file that maps image names to them."
            )
        return read_captions(self.settings.captions or self._require_file("captions.json"))
