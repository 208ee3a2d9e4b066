"""Video as frames on the model's clock, decoded once into the cache."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.data import images, video
from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import Source, latest, step_count
from jaxsurg.progress import Log
from jaxsurg.storage import digest

FORMAT = 1
"""Part of every key. Raise it when the same file would decode to other frames."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _content(path: Path, hz: float | None, cache: Cache) -> str:
    """A hash of a file. For a folder of frames, of its rate, its first frame, and each frame's name, size and date."""
    if not path.is_dir():
        video.require_within_limits(path)
        return cache.content_key(path)
    files = list(images.numbered(path).values())
    stats = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return digest(hz, cache.content_key(files[0]), stats)


@dataclass(frozen=True)
class Video:
    """A video stream that has been looked at but not decoded, to be sampled at `hz` from the recording's time zero."""

    source: Source
    hz: float
    parts: tuple[Path, ...]
    content: tuple[str, ...]

    @classmethod
    def open(cls, source: Source, hz: float, cache: Cache) -> "Video":
        parts = tuple(parts_of(source.path))
        return cls(source, hz, parts, tuple(_content(part, source.hz, cache) for part in parts))

    @property
    def key(self) -> str:
        return digest(FORMAT, self.content, self.source.offset_s, self.source.half, self.hz)

    def _part_edges(self, cache: Cache) -> list[np.ndarray]:
        keys = (digest(FORMAT, content) for content in self.content)
        return [cache.array("times", key, partial(self._read_edges, path)) for path, key in zip(self.parts, keys)]

    def _read_edges(self, path: Path) -> np.ndarray:
        return images.frame_edges(path, self.source.hz) if path.is_dir() else video.frame_edges(path)

    def edges(self, cache: Cache) -> np.ndarray:
        """When each frame appears on the recording's clock, and then when the last one ends."""
        parts = self._part_edges(cache)
        starts = self.source.offset_s + np.cumsum([0] + [edges[-1] for edges in parts])
        return np.concatenate([edges[:-1] + start for edges, start in zip(parts, starts)] + [starts[-1:]])

    def steps(self, cache: Cache) -> int:
        return step_count(self.edges(cache)[-1], self.hz)

    def entry(self, size: Sequence[int], cache: Cache) -> Path:
        """Where the frames are once `decode_all` has run: uint8 (time, height, width, 3)."""
        return cache.entry("frames", digest(self.key, size))

    def frames(self, size: Sequence[int], cache: Cache, times: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The frames on display at ascending `times`, or at every step."""
        times = np.arange(self.steps(cache)) / self.hz if times is None else times
        wanted, (height, width) = latest(self.edges(cache)[:-1], times), size
        whole, left = (height, width * (2 if self.source.half else 1)), width * (self.source.half == "right")
        for path, edges in zip(self.parts, self._part_edges(cache)):
            if len(here := wanted[(wanted >= 0) & (wanted < len(edges) - 1)]):
                decoded = images.decode(path, here, whole) if path.is_dir() else video.decode(path, here, edges, whole)
                yield from (frame[:, left : left + width] for frame in decoded)
            wanted -= len(edges) - 1


def undecoded(videos: Sequence[Video], size: Sequence[int], cache: Cache) -> dict[Video, int]:
    """The distinct videos that are not in the cache, each with its number of frames."""
    distinct = {v.key: v for v in videos}.values()
    return {v: v.steps(cache) for v in distinct if not v.entry(size, cache).exists()}


def decode_all(videos: Sequence[Video], size: Sequence[int], cache: Cache, log: Log) -> None:
    """Fills the cache, a video per core. Threads suffice, since FFmpeg works outside the interpreter lock."""
    pending, stop = undecoded(videos, size, cache), threading.Event()
    if not pending:
        return

    def counted(frames: Iterator[np.ndarray], advance: Callable[[int], None]) -> Iterator[np.ndarray]:
        for frame in frames:
            if stop.is_set():
                raise InterruptedError
            advance(1)
            yield frame

    def fill(v: Video, advance: Callable[[int], None]) -> None:
        write_rows(v.entry(size, cache), (pending[v], *size, 3), np.uint8, counted(v.frames(size, cache), advance))

    with (
        log.timing("decoding"),
        log.bar(f"Decoding {len(pending)} videos", sum(pending.values()), "frames") as advance,
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        try:
            list(pool.map(partial(fill, advance=advance), sorted(pending, key=lambda v: -pending[v])))
        finally:
            stop.set()
