"""The cache that runs share. Entries are named by the content and settings that they come from, and written whole."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from jaxsurg.errors import InputError
from jaxsurg.scratch import has_lock, remove_abandoned, scratch_folder
from jaxsurg.storage import (
    PARTIAL,
    atomic,
    cache_folders,
    copy,
    digest,
    fingerprint,
    on_bucket,
    read_format,
    read_json,
    write_array,
    write_json,
    write_text,
)

FORMAT = 1
"""Of the folder's layout. What an entry's content depends on is in its name."""
SCRATCH = "scratch-"
USES = "uses"
"""The folder of the records of which entries each dataset has needed."""
REMEMBERED_BYTES = 2**20
ABANDONED_AFTER_S = 24 * 3600
SCRATCH_CONTENT = ("jaxsurg-cache.json", "frames", "checkpoint*")
"""One of these tells a scratch folder from a folder of the user's that has a similar name."""


class Cache:
    """A folder: by default `$JAXSURG_CACHE`, or `jaxsurg` in the user's cache folder.

    Entries are always used from disk. If the cache is on a bucket, the default folder holds this host's copies.
    """

    def __init__(self, folder: Path | str | None = None) -> None:
        self.folder, self.bucket = cache_folders(folder)
        # It holds frames of patients, so it starts private.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in dict.fromkeys(folder / "jaxsurg-cache.json" for folder in (self.bucket, self.folder) if folder):
            if not file.exists():
                write_json(file, {"format": FORMAT})
            read_format(file, FORMAT, "Upgrade it, or give another --cache.")
        remove_abandoned(self.folder, SCRATCH)
        self._asked_for: set[str] = set()

    def entry(self, kind: str, key: str, suffix: str = ".npy") -> Path:
        self._asked_for.add(name := f"{kind}/{key}{suffix}")
        return self.folder / name

    def note_use(self, dataset: Path) -> None:
        """Records that all entries that were asked for so far belong to a dataset, so that they can go with it."""
        name = str(dataset if on_bucket(dataset) else dataset.resolve())
        file = self.folder / USES / f"{digest(name)}.json"
        with suppress(InputError, OSError):  # A full disk is left for the next result to report.
            earlier = read_json(file)["entries"] if file.exists() else []
            write_json(file, {"dataset": name, "entries": sorted({*earlier, *self._asked_for.copy()})})

    def original(self, entry: Path) -> Path:
        """Where an entry is kept for all hosts."""
        return self.bucket / entry.relative_to(self.folder).as_posix() if self.bucket else entry

    def has(self, entry: Path) -> bool:
        return entry.exists() or self.original(entry).exists()

    def fetch(self, entry: Path) -> bool:
        """Brings an entry to this host, and returns whether the cache has it."""
        if self.bucket and not entry.exists() and self.original(entry).exists():
            copy(self.original(entry), entry)
        return entry.exists()

    def publish(self, entry: Path) -> None:
        """Sends an entry that was written on this host to the bucket, if there is one."""
        if not self.original(entry).exists():
            copy(entry, self.original(entry))

    def content_key(self, path: Path) -> str:
        """A hash of the file's bytes. That of a large file is remembered until the file changes."""
        note = self.entry("hashes", digest(*fingerprint(path)), "")
        if (large := path.stat().st_size > REMEMBERED_BYTES) and self.fetch(note):
            return note.read_text()
        with path.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()
        if large:
            write_text(note, key)
            self.publish(note)
        return key

    def array(self, kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """A small array, computed the first time."""
        if not self.fetch(path := self.entry(kind, key)):
            write_array(path, compute())
            self.publish(path)
        return np.load(path)

    def tidy(self) -> None:
        """Deletes the scratch files of runs that were killed. Those that have no lock are given a day."""
        remove_abandoned(self.folder, SCRATCH)
        for path in (*self.folder.glob(f"*/{PARTIAL}"), *self.folder.glob(f"{SCRATCH}*")):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime <= ABANDONED_AFTER_S:
                    continue
                if path.match(PARTIAL) and path.is_file():
                    path.unlink()
                elif path.match(PARTIAL) or _is_scratch_without_lock(path):
                    shutil.rmtree(path)

    @contextmanager
    def scratch(self) -> Iterator["Cache"]:
        """An empty cache on the same disk, which is deleted afterwards."""
        self.tidy()
        with scratch_folder(self.folder, SCRATCH) as folder:
            yield Cache(folder)


def _is_scratch_without_lock(folder: Path) -> bool:
    return not has_lock(folder) and any(any(folder.glob(name)) for name in SCRATCH_CONTENT)


@contextmanager
def row_writer(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[Callable[[np.ndarray], object]]:
    """Yields a function that adds a block of rows to a .npy file. The file appears once it is whole."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        yield lambda block: file.write(np.ascontiguousarray(block, dtype).data)
        written = file.tell() - start
        assert written == np.prod(shape) * np.dtype(dtype).itemsize, f"{path} got {written} bytes for {shape}"


def write_rows(path: Path, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[np.ndarray]) -> None:
    """Writes a .npy file from consecutive blocks of its rows, holding one block at a time."""
    with row_writer(path, shape, dtype) as write:
        for block in blocks:
            write(block)
