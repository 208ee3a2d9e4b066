"""From cached arrays to batches: rows by number, and a Grain pipeline that prepares them in the background."""

import mmap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

T = TypeVar("T")
PREFETCHED = 4
OPEN_FILES = 128
LARGE_ROW_BYTES = 2**15


def _announce(part: np.ndarray, rows: np.ndarray) -> None:
    """Tells the system which large rows of a mapped file are about to be read. It would read their neighbours too."""
    mapped, row_bytes = getattr(part.base, "base", None), part.strides[0]
    if not isinstance(mapped, mmap.mmap) or row_bytes < LARGE_ROW_BYTES or not hasattr(mmap, "MADV_WILLNEED"):
        return
    for row in rows.clip(0, len(part) - 1).tolist():
        start = len(mapped) - part.nbytes + row * row_bytes
        mapped.madvise(mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, row_bytes + start % mmap.PAGESIZE)


class Store:
    """Arrays with alike rows, in memory or in .npy files, whose rows are numbered through."""

    def __init__(self, parts: Mapping[str, Path | np.ndarray]) -> None:
        self._parts = list(parts.values())
        self.files = tuple(self._parts) if all(isinstance(part, Path) for part in self._parts) else None
        """Its parts if all are files, in which case they identify its content."""
        self._place = {name: i for i, name in enumerate(parts)}
        # Each map holds a file descriptor, and a study can have more files than a process may keep open.
        self.part = lru_cache(OPEN_FILES)(self._open)
        described = [(part.shape, part.dtype) for part in map(self.part, range(len(parts)))]
        self.starts = np.cumsum([0] + [shape[0] for shape, _ in described])
        self.shape = (int(self.starts[-1]), *described[0][0][1:])
        self.dtype = np.result_type(*{dtype for _, dtype in described})

    def _open(self, place: int) -> np.ndarray:
        part = self._parts[place]
        return np.asarray(np.load(part, mmap_mode="r")) if isinstance(part, Path) else part

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape)) * self.dtype.itemsize

    def rows(self, name: str, steps: np.ndarray | None = None) -> np.ndarray:
        """The numbers of a part's rows: all, or those at `steps`. Steps past its end repeat its last row."""
        start, end = self.starts[self._place[name] :][:2]
        return (np.arange(start, end) if steps is None else np.minimum(start + steps, end - 1)).astype(np.int32)

    def take(self, rows: np.ndarray) -> np.ndarray:
        flat = rows.ravel()
        # XLA adopts host memory without a copy only if it starts on a 64-byte boundary.
        size = len(flat) * self.nbytes // self.shape[0]
        memory = np.empty(size + 64, np.uint8)
        taken = memory[-memory.ctypes.data % 64 :][:size].view(self.dtype).reshape(-1, *self.shape[1:])
        places = self.starts.searchsorted(flat, side="right") - 1
        edges = [0, *(np.flatnonzero(np.diff(places)) + 1), len(flat)]
        for first, last in pairwise(edges):
            part = self.part(places[first])
            wanted = flat[first:last] - self.starts[places[first]]
            _announce(part, wanted)
            if part.dtype == self.dtype:
                part.take(wanted, 0, taken[first:last], "clip")
            else:
                taken[first:last] = part[wanted]
        return taken.reshape(*rows.shape, *self.shape[1:])

    def blocks(self, rows: np.ndarray, values: int = 2**22) -> Iterator[np.ndarray]:
        """The rows, a bounded number at a time."""
        size = max(values // int(np.prod(self.shape[1:])), 1)
        return (self.take(rows[at : at + size]) for at in range(0, len(rows), size))


@contextmanager
def prefetched(make: Callable[[int], T], start: int, stop: int, ahead: int = PREFETCHED) -> Iterator[Iterator[T]]:
    """`make(step)` for each step in order, computed `ahead` by as many threads, which can all wait for a disk."""
    import grain

    options = grain.ReadOptions(num_threads=ahead, prefetch_buffer_size=ahead)
    iterator = iter(grain.MapDataset.range(start, stop).map(make).to_iter_dataset(options))
    try:
        yield iterator
    finally:
        iterator.close()
