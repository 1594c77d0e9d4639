"""A SQLite index of a corpus, so that memory use does not grow with the corpus's size.

An interrupted pre-training resumes from its index file, so the table and column names are a stored format. The table
`items` has the decodable images. The table `found` stages all images, and finally keeps only the undecodable ones.
"""

import itertools
import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from bench import pictures
from bench.errors import BenchError
from bench.system import console
from bench.system.files import write_atomically

from ..vision.backbones import TarMember
from .discovery import CorpusImage, ImageSource

CHUNK_SIZE = 256
MIN_SPLIT_IMAGES = 2
EXPECTED_LAYOUTS = {
    "class": "a subdirectory for each class, whose name is a single token",
    "style": "images in real/, sketch/ and painting/",
    "caption": "a .txt file next to each image, or a captions.csv",
    "rotation": "upright photos",
}


@dataclass(frozen=True)
class CorpusItem:
    """An indexed image, with its class, style or caption as `text`."""

    row_id: int
    objective: str
    name: str
    source: ImageSource
    text: str


def hash_to_unit_interval(*key: object) -> float:
    """Return a pseudo-random number in [0, 1) that depends only on `key`."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=6).digest()) / 2**48


def build_index(
    file: Path, images_by_objective: Mapping[str, Iterator[CorpusImage]], dev_share: float, seed: int
) -> None:
    """Write the index of `images_by_objective` to `file`. Undecodable images are excluded and counted.

    Each image goes to dev with probability `dev_share`, determined by its name and `seed`.
    """
    with (
        write_atomically(file) as temporary_file,
        closing(sqlite3.connect(temporary_file)) as database,
        ThreadPoolExecutor() as pool,
        console.show_progress("Indexing images", None) as advance,
    ):
        database.execute("CREATE TABLE found (objective, dev, name, path, offset, size, text, broken)")
        for objective, images in images_by_objective.items():
            while chunk := list(itertools.islice(images, CHUNK_SIZE)):
                sources = list({image.source for image in chunk})
                is_decodable = dict(zip(sources, pool.map(_is_decodable, sources), strict=True))
                for image in chunk:
                    is_dev = hash_to_unit_interval(seed, image.name) < dev_share
                    location = _serialize_source(image.source)
                    row = (objective, is_dev, image.name, *location, image.text, not is_decodable[image.source])
                    database.execute("INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
                    advance()
        # Each split of each objective gets consecutive row ids, so that an item can be sampled by row id.
        database.execute(
            "CREATE TABLE items AS SELECT * FROM found WHERE NOT broken ORDER BY objective, dev, name, rowid"
        )
        database.execute("DELETE FROM found WHERE NOT broken")
        database.commit()


def _serialize_source(source: ImageSource) -> tuple[str, int | None, int | None]:
    """Return the values of the columns `path`, `offset` and `size`."""
    if isinstance(source, TarMember):
        return str(source.shard), source.offset, source.size
    return str(source), None, None


def _is_decodable(source: ImageSource) -> bool:
    try:
        pictures.load(source.open() if isinstance(source, TarMember) else source, min_size=32)
    except pictures.DECODE_ERRORS:
        return False
    return True


class CorpusIndex:
    """Reads an index `file`."""

    def __init__(self, file: Path) -> None:
        self.database = sqlite3.connect(file)
        self.database.create_function("hash_to_unit_interval", -1, hash_to_unit_interval, deterministic=True)
        query = "SELECT objective, dev, MIN(rowid), MAX(rowid) + 1 FROM items GROUP BY objective, dev"
        self.row_id_ranges = {
            (objective, bool(is_dev)): range(start, stop)
            for objective, is_dev, start, stop in self.database.execute(query)
        }
        self.undecodable_count: int = self.database.execute(
            "SELECT COUNT(DISTINCT objective || name) FROM found"
        ).fetchone()[0]
        """The number of undecodable images."""

    def check_split_sizes(self, objective: str, directory: Path) -> None:
        """Raise `BenchError` if train or dev has too few images for `objective`. The message names `directory`."""
        query = "SELECT COUNT(DISTINCT name) FROM items WHERE objective = ? AND dev = ?"
        train_count, dev_count = (
            self.database.execute(query, (objective, is_dev)).fetchone()[0] for is_dev in (False, True)
        )
        if min(train_count, dev_count) < MIN_SPLIT_IMAGES:
            raise BenchError(
                f"{directory} has {train_count} train and {dev_count} dev images for the {objective} objective, and"
                f" each split requires at least {MIN_SPLIT_IMAGES}. It must contain {EXPECTED_LAYOUTS[objective]}."
            )

    def count_train_items(self) -> int:
        """Return the number of training items of all objectives."""
        return sum(len(row_ids) for (_, is_dev), row_ids in self.row_id_ranges.items() if not is_dev)

    def list_texts(self, objective: str) -> list[str]:
        """Return the distinct texts of `objective`, sorted."""
        query = "SELECT DISTINCT text FROM items WHERE objective = ? ORDER BY text"
        return [text for (text,) in self.database.execute(query, (objective,))]

    def iterate_train_items(self, seed: str) -> Iterator[CorpusItem]:
        """Return an iterator over the training items of all objectives, in a random order determined by `seed`."""
        return self._select_items("NOT dev ORDER BY hash_to_unit_interval(?, rowid)", seed)

    def iterate_dev_items(self) -> Iterator[CorpusItem]:
        """Return an iterator over the dev items of all objectives, in a fixed order."""
        return self._select_items("dev ORDER BY rowid")

    def sample_negative(self, item: CorpusItem, seed: str) -> CorpusItem:
        """Return an item with a different image from the objective and split of `item`, determined by `seed`."""
        row_ids = next(row_ids for row_ids in self.row_id_ranges.values() if item.row_id in row_ids)
        fractions = (hash_to_unit_interval(seed, item.row_id, attempt) for attempt in itertools.count())
        sampled_row_ids = (row_ids[int(fraction * len(row_ids))] for fraction in fractions)
        candidates = (next(self._select_items("rowid = ?", row_id)) for row_id in sampled_row_ids)
        return next(candidate for candidate in candidates if candidate.name != item.name)

    def _select_items(self, condition: str, *parameters: object) -> Iterator[CorpusItem]:
        query = f"SELECT rowid, objective, name, path, offset, size, text FROM items WHERE {condition}"
        for row_id, objective, name, path, offset, size, text in self.database.execute(query, parameters):
            source = Path(path) if offset is None else TarMember(Path(path), offset, size)
            yield CorpusItem(row_id, objective, name, source, text)
