"""A task that reads the user's files or a Hugging Face dataset, and creates the splits that those lack."""

import glob
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from bench.contracts import Dataset, Example, FileSchema, ImageMode, Task, TrainingData
from bench.data.sample_keys import get_normalized_text, hash_samples
from bench.data.splits import Split, build_aspect_training, split_by_group, split_dev
from bench.data.tabular import LabelParser, Row, read_table_text, require_columns
from bench.errors import BenchError
from bench.system.console import log_message
from bench.system.hashing import hash_files, hash_values

from .data_file import DataFile
from .example_reader import ExampleReader
from .file_settings import FileSettings
from .formats import MISSING_TEXT_COLUMN, parse_data_file
from .label_inference import infer_label_map
from .task_settings import read_captions
lazy from .hugging_face import convert_parquet_file, export_selected_splits

UNSPLIT = "row"
"""The split name of a single file that the task splits. It is also the prefix of default ids, which are stored."""
SEED_PLACEHOLDER = "{seed}"


@dataclass(frozen=True)
class ParsedFiles:
    """The content of one seed's files. The primary file is the train file, or the single file."""

    primary_path: Path
    splits: Mapping[str, Split]
    group_keys: Mapping[str, str]
    """Maps each id of the primary file to a key. Examples with the same key go to the same split."""
    labels: LabelParser
    unusable_reason: str


@dataclass(frozen=True)
class TrainTestSplit:
    train: Split
    """It includes the examples that dev is taken from, if there is no dev file."""
    test: Split
    seed_dependent_splits: frozenset[str]
    source_hashes: Mapping[str, str]


class FileTask(Task[FileSettings]):
    settings_type = FileSettings

    def __init__(self, settings: FileSettings, data_directory: Path) -> None:
        super().__init__(settings, data_directory)
        self._parse_cache: dict[tuple[Path, ...], ParsedFiles] = {}

    def get_file_schema(self) -> FileSchema:
        settings = self.settings
        captions = read_captions(settings.captions) if settings.captions else None
        columns = {str(standard_name): name for standard_name, name in settings.columns.items()}
        return FileSchema(columns, settings.encoding, settings.image_path, captions)

    def load(self, seed: int) -> Dataset:
        settings = self.settings
        paths = {split: Path(str(path).replace(SEED_PLACEHOLDER, str(seed))) for split, path in self._paths.items()}
        if (cache_key := tuple(paths.values())) not in self._parse_cache:
            self._parse_cache[cache_key] = self._parse_files(paths)
        parsed = self._parse_cache[cache_key]
        split = self._split_single_file(parsed, seed) if UNSPLIT in paths else self._get_predefined_split(parsed)
        training = self._create_training_data(parsed, split.train)
        majority_label = _find_majority_label(split.train, parsed.labels.names)
        return Dataset(
            settings.create_brief(parsed.labels.names, majority_label, self._resolve_image_mode(parsed)),
            training,
            split.test,
            load_unlabelled=lambda: [example.strip_gold() for example in training.train],
            aspect_training=build_aspect_training(training) if settings.kind == "mabsa" else None,
            seed_dependent_splits=split.seed_dependent_splits,
            folds=settings.folds,
            source_hashes=split.source_hashes,
            positive_label=settings.resolve_positive_label(parsed.labels),
            unusable_reason=parsed.unusable_reason,
        )

    @cached_property
    def _paths(self) -> Mapping[str, Path]:
        """The path of each split's file, starting with the primary one. A path may contain {seed}."""
        settings = self.settings
        if settings.huggingface:
            paths = export_selected_splits(settings.huggingface, settings.subset, settings.revision, settings.splits)
            if len(paths) == 1:
                paths = {UNSPLIT: paths["train"]}
        else:
            configured = {"train": settings.train, "dev": settings.dev, "test": settings.test, UNSPLIT: settings.file}
            paths = {split: path for split, path in configured.items() if path}
        if "test" in paths and (settings.folds or "test_share" in settings.model_fields_set):
            raise BenchError(
                "`folds` and `test_share` apply to a single file or split, but this task has a test split. Remove them."
            )
        return paths

    @cached_property
    def _per_seed_splits(self) -> frozenset[str]:
        """The splits that have a file for each seed."""
        return frozenset(split for split, path in self._paths.items() if SEED_PLACEHOLDER in str(path))

    @cached_property
    def _source_hashes(self) -> Mapping[str, str]:
        """Hashes of the files of all seeds, if a path has {seed}, so that editing any starts a new leaderboard row."""
        if not self._per_seed_splits:
            return {}
        return {"train": self._hash_split_files("train", "dev", UNSPLIT), "test": self._hash_split_files("test")}

    def _hash_split_files(self, *splits: str) -> str:
        patterns = [
            glob.escape(str(path)).replace(SEED_PLACEHOLDER, "[0-9]*")
            for split, path in self._paths.items()
            if split in splits
        ]
        paths = [Path(match) for pattern in patterns for match in sorted(glob.glob(pattern))]  # noqa: PTH207
        return hash_values([*map(hash_files(paths).get, paths)], self.settings.labels, self.settings.columns)

    def _parse_files(self, paths: Mapping[str, Path]) -> ParsedFiles:
        settings = self.settings
        reader = ExampleReader(self.get_file_schema(), settings.image_mode, settings.kind)
        for split in paths.keys() & {"train", "dev"}:
            if paths[split].resolve() == paths["test"].resolve():
                raise BenchError(f"{paths['test']} is both `{split}` and `test`. Use a separate file for `test`.")
        primary_split = next(iter(paths))
        rows = {
            split: self._read_rows(path, reader, is_primary=split == primary_split) for split, path in paths.items()
        }
        labels = LabelParser(settings.labels or infer_label_map(reader, rows[primary_split], rows.get("test", ())))
        if len(labels.names) < 2 and settings.kind != "mabsa":
            raise BenchError(f"{paths[primary_split]}: has only the label {labels.names}. List all in `labels`.")
        parsed_rows = {split: reader.read_examples(rows[split], labels, id_prefix=split) for split in rows}
        _warn_about_empty_image_cells(list(chain.from_iterable(parsed_rows.values())))
        return ParsedFiles(
            primary_path=paths[primary_split],
            splits={split: tuple(parsed.example for parsed in parsed_rows[split]) for split in rows},
            group_keys={example.id: self._get_group_key(row, example) for row, example in parsed_rows[primary_split]},
            labels=labels,
            unusable_reason=_describe_missing_texts(chain.from_iterable(rows.values())),
        )

    def _read_rows(self, path: Path, reader: ExampleReader, *, is_primary: bool) -> list[Row]:
        settings = self.settings
        standard_columns = ["text", *(["label"] if settings.kind == "coarse" else []), *settings.columns]
        required_columns = [*map(reader.get_column_name, standard_columns), *reader.list_image_columns()]
        if is_primary and settings.group:
            required_columns.append(settings.group)
        if path.suffix.lower() == ".parquet":
            text = convert_parquet_file(path)
        else:
            text = read_table_text(path, settings.encoding, required_columns)
        file = DataFile(path, text, settings.encoding, settings.kind, settings.labels or {})
        rows = parse_data_file(file, dict.fromkeys(required_columns))
        require_columns(rows[0], reader.list_image_columns())
        reader.require_gold_columns(rows[0])
        return rows

    def _get_group_key(self, row: Row, example: Example) -> str:
        """Return the `group` cell of `row`. Without that setting, examples with the same text form a group."""
        if not (column := self.settings.group):
            return get_normalized_text(example) or example.id
        if not (value := row.get_identifier(column)):
            raise row.create_error(f"the `group` column {column!r} is empty")
        return value.casefold()

    def _get_predefined_split(self, parsed: ParsedFiles) -> TrainTestSplit:
        seed_dependent = self._per_seed_splits
        if "train" in seed_dependent and "dev" not in parsed.splits:
            seed_dependent |= {"dev"}
        return TrainTestSplit(parsed.splits["train"], parsed.splits["test"], seed_dependent, self._source_hashes)

    def _split_single_file(self, parsed: ParsedFiles, seed: int) -> TrainTestSplit:
        """Return the single file split by `test_share`, or with the fold that `seed` selects as the test split."""
        settings = self.settings
        examples = parsed.splits[UNSPLIT]
        fractions = [1.0] * settings.folds if settings.folds else [settings.test_share, 1 - settings.test_share]
        subsets = self._split_by_group(parsed, examples, fractions)
        test = subsets[(seed - 1) % settings.folds if settings.folds else 0]
        test_ids = {example.id for example in test}
        content_hash = self._source_hashes["train"] if self._per_seed_splits else [*map(hash_samples, subsets)]
        source_hash = hash_values(content_hash, settings.split_seed, fractions, settings.group)
        depends_on_seed = settings.folds or self._per_seed_splits
        return TrainTestSplit(
            train=tuple(example for example in examples if example.id not in test_ids),
            test=test,
            seed_dependent_splits=frozenset({"train", "dev", "test"} if depends_on_seed else ()),
            source_hashes={"train": source_hash, "test": source_hash},
        )

    def _create_training_data(self, parsed: ParsedFiles, examples: Split) -> TrainingData:
        """Return `examples` with the dev file's examples, or split into train and dev if there is no dev file."""
        settings = self.settings
        if "dev" in parsed.splits:
            train, dev = examples, parsed.splits["dev"]
        elif settings.group:
            dev, train = self._split_by_group(parsed, examples, [settings.dev_share, 1 - settings.dev_share])
        else:
            train, dev = split_dev(examples, settings.dev_share, settings.split_seed)
        if not dev:
            raise BenchError(f"{parsed.primary_path}: too few rows to hold out a dev split. Add rows, or set `dev`.")
        return TrainingData("own", train, dev)

    def _split_by_group(self, parsed: ParsedFiles, examples: Split, fractions: Sequence[float]) -> list[Split]:
        subsets = split_by_group(examples, parsed.group_keys, fractions, self.settings.split_seed)
        if not all(subsets):
            groups = f"values of {self.settings.group!r}" if self.settings.group else "texts"
            raise BenchError(f"{parsed.primary_path}: has too few distinct {groups} for {len(subsets)} splits")
        return subsets

    def _resolve_image_mode(self, parsed: ParsedFiles) -> ImageMode:
        """Return the configured image mode, or "none" if that is the default and no row has an image."""
        has_images = any(example.image for split in parsed.splits.values() for example in split)
        if has_images or self.settings.image_mode != "pictures":
            return self.settings.image_mode
        if self.settings.image_path:
            raise BenchError(
                f"{parsed.primary_path}: `images` is set, but no row has an 'image'. Name its column with `columns`,"
                ' or set `images` to a pattern such as "photos/{id}.jpg".'
            )
        return "none"


def _find_majority_label(examples: Split, labels: Sequence[str]) -> str:
    counts = Counter(label for e in examples for label in [e.label, *(aspect.label for aspect in e.aspects)])
    return max(labels, key=counts.__getitem__)


def _warn_about_empty_image_cells(parsed_rows: Sequence[tuple[Row, Example]]) -> None:
    """Log the file and line of the first of `parsed_rows` that names no image, if other rows name one."""
    rows = [row for row, example in parsed_rows if example.image is None]
    if 0 < len(rows) < len(parsed_rows):
        cause = f"names no image. Such rows get a blank image ({len(rows):,} in all)."
        log_message(f"Warning: {rows[0].create_error(cause)}")


def _describe_missing_texts(rows: Iterable[Row]) -> str:
    paths = [path for row in rows if (path := row.cells.get(MISSING_TEXT_COLUMN))]
    return f"{len(paths):,} samples have no text file, such as {paths[0]}" if paths else ""
