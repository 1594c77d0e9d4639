"""SHA-256 hashes of values, files and directories."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench.system.files import get_cache_directory, get_file_signature, read_json_cache, walk_files, write_text

type FileHasher = Callable[[Path], str | None]


def hash_values(*values: object) -> str:
    """Return the hash of the JSON-serialisable `values`. The order of dict keys does not affect it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the hash of the bytes of `path`, without caching."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path], hasher: FileHasher = hash_file) -> dict[Path, str | None]:
    """Return the result of `hasher` for each of `paths`, or None for a file that does not exist.

    Results are cached by the name of `hasher` and the file's signature.
    """
    paths_by_directory: defaultdict[Path, set[Path]] = defaultdict(set)
    for path in paths:
        paths_by_directory[path.parent].add(path)
    hashes: dict[Path, str | None] = {}
    for directory, files in paths_by_directory.items():
        cache_key = hash_values(str(directory.absolute()), hasher.__name__)[:24]
        cache_file = get_cache_directory() / "digests" / f"{cache_key}.json"
        cache = read_json_cache(cache_file)
        signatures = {path: signature for path in files if (signature := get_file_signature(path))}
        stale = [path for path, signature in signatures.items() if cache.get(path.name, [None])[0] != signature]
        if stale:
            with ThreadPoolExecutor() as pool:
                for path, file_hash in zip(stale, pool.map(hasher, stale), strict=True):
                    cache[path.name] = [signatures[path], file_hash]
            with suppress(OSError):  # the cache directory may be read-only
                write_text(cache_file, json.dumps(cache))
        hashes |= {path: cache[path.name][1] if path in signatures else None for path in files}
    return hashes


def hash_path(path: Path) -> str:
    """Return the hash of the file `path`, or of the names and bytes of all files in the directory `path`."""
    if not path.is_dir():
        return str(hash_files([path])[path])
    running_hash = ""
    for files in walk_files(path):
        hashes = hash_files(files)
        running_hash = hash_values(running_hash, [(file.relative_to(path).as_posix(), hashes[file]) for file in files])
    return running_hash
