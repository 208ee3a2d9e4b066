"""The cache that runs share. Entries are named by the content and settings that they come from, and written whole."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from jaxsurg.storage import atomic, digest, write_text

SCRATCH = "scratch-"
REMEMBERED_BYTES = 2**20
ABANDONED_AFTER_S = 24 * 3600


class Cache:
    """A folder: by default `$JAXSURG_CACHE`, or `jaxsurg` in the user's cache folder."""

    def __init__(self, folder: Path | str | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        self.folder = Path(folder or os.environ.get("JAXSURG_CACHE") or home / "jaxsurg").expanduser().absolute()
        # It holds frames of patients, so it starts private.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def entry(self, kind: str, key: str, suffix: str = ".npy") -> Path:
        return self.folder / kind / f"{key}{suffix}"

    def content_key(self, path: Path) -> str:
        """A hash of the file's bytes. That of a large file is remembered until the file changes."""
        stat = path.stat()
        note = self.entry("hashes", digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), "")
        if note.exists():
            return note.read_text()
        with path.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()
        if stat.st_size > REMEMBERED_BYTES:
            write_text(note, key)
        return key

    def array(self, kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """A small array, computed the first time."""
        path = self.entry(kind, key)
        if not path.exists():
            with atomic(path) as scratch:
                np.save(scratch, compute())
        return np.load(path)

    def tidy(self) -> None:
        """Deletes the scratch files of runs that were killed."""
        for path in (*self.folder.glob("*/.*.partial*"), *self.folder.glob(f"{SCRATCH}*")):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_AFTER_S:
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)

    @contextmanager
    def scratch(self) -> Iterator["Cache"]:
        """An empty cache on the same disk, which is deleted afterwards."""
        self.tidy()
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=self.folder) as folder:
            yield Cache(folder)


def write_rows(path: Path, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[np.ndarray]) -> None:
    """Writes a .npy file from consecutive blocks of its rows, holding one block at a time."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
        np.lib.format.write_array_header_1_0(file, header)
        written = sum(file.write(np.ascontiguousarray(block, dtype).data) for block in blocks)
        assert written == np.prod(shape) * np.dtype(dtype).itemsize, f"{path} got {written} bytes for {shape}"
