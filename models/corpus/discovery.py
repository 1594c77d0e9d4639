"""Lists the images of pre-training corpora in their distributed layouts: directories or tar shards."""

import itertools
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from timm.data.imagenet_info import ImageNetInfo

from bench.data.tabular import read_rows
from bench.errors import BenchError
from bench.system.files import read_text, walk_files

from ..vision.backbones import TarMember

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
MAX_SHARD_FILES = 1_000_000
MAX_MEMBER_BYTES = 256 * 10**6
STYLES = ("real", "sketch", "painting")

ImageSource = Path | TarMember


@dataclass(frozen=True)
class CorpusImage:
    name: str
    """Independent of the corpus's location. Its hash assigns the image to train or dev."""
    source: ImageSource
    text: str = ""
    """The class, style or caption."""


def iterate_class_images(root: Path) -> Iterator[CorpusImage]:
    """Yield each image in `root`, or in `root`/train, with its class name.

    As in ImageNet, each class has one directory or shard, whose name is a word or a WordNet id.
    """
    for name, source in _iterate_images(root / "train" if (root / "train").is_dir() else root):
        if len(name.parts) > 1:
            yield CorpusImage(str(name), source, _get_class_name(name.parts[0]))


def iterate_style_images(root: Path) -> Iterator[CorpusImage]:
    """Yield each image with its style. `root` has one directory for each of `STYLES`.

    If DomainNet's training list for a style is present, only the files that it lists are used.
    """
    for style in STYLES:
        if not (root / style).is_dir():
            raise BenchError(
                f"{root} has no {style}/ directory. The style objective requires the directories {', '.join(STYLES)}."
            )
        if (list_file := root / f"{style}_train.txt").exists():
            names = (line.rpartition(" ")[0] for line in read_text(list_file).splitlines() if line.strip())
            yield from (CorpusImage(name, root / name, style) for name in names)
        else:
            yield from (CorpusImage(f"{style}/{name}", source, style) for name, source in _iterate_images(root / style))


def iterate_captioned_images(root: Path) -> Iterator[CorpusImage]:
    """Yield each image in `root` that has a caption.

    Captions come from captions.csv if it exists. Otherwise each is in a .txt file with the image's stem, which is
    how img2dataset saves SBU.
    """
    if (table_file := root / "captions.csv").exists():
        for row in read_rows(table_file, ["image", "caption"]):
            candidates = [root / directory / row.get_text("image") for directory in ("images", "Images", ".")]
            if path := next(filter(Path.is_file, candidates), None):  # the table may cover a larger corpus
                yield CorpusImage(row.get_text("image"), path, row.get_text("caption"))
        return
    for _, group in itertools.groupby(_iterate_files(root), key=lambda file: file[0].with_suffix("")):
        files_by_suffix = {name.suffix.lower(): (name, source) for name, source in group}
        if ".txt" in files_by_suffix and (suffix := min(IMAGE_SUFFIXES & files_by_suffix.keys(), default=None)):
            image_name, image_source = files_by_suffix[suffix]
            _, text_source = files_by_suffix[".txt"]
            content = text_source.open().read() if isinstance(text_source, TarMember) else text_source.read_bytes()
            yield CorpusImage(str(image_name), image_source, content.decode("utf-8-sig", "replace").strip())


def iterate_photos(root: Path) -> Iterator[CorpusImage]:
    """Return an iterator over all images in `root`, without text."""
    return (CorpusImage(str(name), source) for name, source in _iterate_images(root))


def _iterate_images(root: Path) -> Iterator[tuple[PurePosixPath, ImageSource]]:
    return ((name, source) for name, source in _iterate_files(root) if name.suffix.lower() in IMAGE_SUFFIXES)


def _iterate_files(root: Path) -> Iterator[tuple[PurePosixPath, ImageSource]]:
    """Yield the relative path and source of each file, in order. A shard is listed as a directory with its stem."""
    for path in itertools.chain.from_iterable(walk_files(root)):
        name = PurePosixPath(path.relative_to(root).as_posix())
        if path.suffix != ".tar":
            yield name, path
            continue
        try:
            with tarfile.open(path, "r:") as shard:
                members = sorted((m.name, m.offset_data, m.size) for m in _iterate_members(path, shard) if m.isfile())
        except tarfile.TarError as error:
            raise BenchError(f"{path} is not a complete, uncompressed tar file ({error})") from None
        for member_name, offset, size in members:
            if not PurePosixPath(member_name).name.startswith("."):
                yield name.with_suffix("") / member_name, TarMember(path, offset, size)


def _iterate_members(path: Path, shard: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the members of `shard`, enforcing limits on their count and size.

    A shard is never extracted, but its member list is held in memory, and so is each member while it is read.
    """
    for member_count, member in enumerate(shard, 1):
        if member_count > MAX_SHARD_FILES:
            raise BenchError(
                f"{path} has more than the limit of {MAX_SHARD_FILES:,} files. Split it into smaller shards."
            )
        if member.size > MAX_MEMBER_BYTES:
            raise BenchError(f"{path}: {member.name} is larger than the limit of {MAX_MEMBER_BYTES // 10**6} MB")
        yield member


def _get_class_name(directory_name: str) -> str:
    try:
        return str(_load_imagenet_info().label_name_to_description(directory_name)).partition(",")[0]
    except KeyError:
        return directory_name.replace("_", " ")


@cache
def _load_imagenet_info() -> ImageNetInfo:
    return ImageNetInfo()
