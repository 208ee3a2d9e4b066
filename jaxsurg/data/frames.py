"""Video as frames on the model's clock, decoded once into the cache."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from jaxsurg.data import images, video
from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.paths import MissingError, parts_of
from jaxsurg.data.pipeline import Store
from jaxsurg.data.recording import Source, latest, step_count
from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import digest, fingerprint

FORMAT = 1
"""Part of every key. Raise it when the same file would decode to other frames."""
MOST_THREADS = 16


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _content(path: Path, source: Source, track: str, cache: Cache) -> str:
    """A hash of a file. For a folder of frames, of its rate, its first frame, and each frame's name, size and date."""
    if not path.is_dir():
        video.header(path, track)
        return cache.content_key(path)
    files = images.frames_in(path, source.files)
    # Without the folder's place or the time of the last change of owner, so that moving it changes nothing.
    return digest(source.hz, cache.content_key(files[0]), [(file.name, *fingerprint(file)[1:3]) for file in files])


def _read_edges(path: Path, source: Source, track: str) -> np.ndarray:
    return images.frame_edges(path, source.hz, source.files) if path.is_dir() else video.frame_edges(path, track)


@dataclass(frozen=True)
class Video:
    """A video stream that has been looked at but not decoded, to be sampled at `hz` from the recording's time zero."""

    source: Source
    hz: float
    content: tuple[str, ...]
    """A hash of each part."""
    part_edges: tuple[np.ndarray, ...] = field(compare=False)
    track: str
    limit: int | None = field(default=None, kw_only=True)
    """The most steps that are wanted of it."""
    threads: int = field(default=1, kw_only=True, compare=False)

    channels: ClassVar[int] = 3
    dtype: ClassVar[type] = np.uint8

    @classmethod
    def open(cls, source: Source, hz: float, cache: Cache, track: str = "COLOR", **more: Any) -> Self:
        content = {part: _content(part, source, track, cache) for part in parts_of(source.path)}
        edges = (
            cache.array("times", digest(FORMAT, key, track), partial(_read_edges, part, source, track))
            for part, key in content.items()
        )
        return cls(source, hz, tuple(content.values()), tuple(edges), track, **more)

    @property
    def key(self) -> str:
        return digest(
            FORMAT, self.content, self.source.offset_s, self.source.half, self.hz, *filter(None, [self.limit])
        )

    @cached_property
    def edges(self) -> np.ndarray:
        """When each frame appears on the recording's clock, and then when the last one ends."""
        starts = self.source.offset_s + np.cumsum([0] + [edges[-1] for edges in self.part_edges])
        return np.concatenate([edges[:-1] + start for edges, start in zip(self.part_edges, starts)] + [starts[-1:]])

    @property
    def steps(self) -> int:
        return min(step_count(self.edges[-1], self.hz), self.limit or sys.maxsize)

    def files(self) -> list[Path] | None:
        """Each frame's, if it is made of folders."""
        parts = parts_of(self.source.path)
        return (
            [file for part in parts for file in images.frames_in(part, self.source.files)]
            if parts[0].is_dir()
            else None
        )

    def size(self, cache: Cache) -> np.ndarray:
        """The height and width of its first frame."""

        def look() -> np.ndarray:
            files = self.files()
            return np.array(images.size(files[0]) if files else video.upright_size(parts_of(self.source.path)[0]))

        return cache.array("sizes", self.content[0], look)

    def entry(self, size: Sequence[int], cache: Cache) -> Path:
        """Where the frames are once `decode_all` has run: (time, height, width, channel)."""
        return cache.entry("frames", digest(self.key, size))

    def _wanted(self, times: np.ndarray) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
        """Each part with the numbers of its frames that are on display at ascending `times`, and its edges."""
        try:
            parts, wanted = parts_of(self.source.path), latest(self.edges[:-1], times)
        except MissingError as error:
            raise InputError(
                f"{self.source.path} is not here, and the cache lacks its frames at this size. Run jaxsurg prepare "
                "with this config where the recordings are."
            ) from error
        for path, edges in zip(parts, self.part_edges, strict=True):
            if len(here := wanted[(wanted >= 0) & (wanted < len(edges) - 1)]):
                yield path, here, edges
            wanted -= len(edges) - 1

    def frames(self, size: Sequence[int], times: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The frames on display at ascending `times`, or at every step."""
        height, width = size
        whole, left = (height, width * (2 if self.source.half else 1)), width * (self.source.half == "right")
        for path, wanted, edges in self._wanted(np.arange(self.steps) / self.hz if times is None else times):
            decoded = (
                images.decode(images.frames_in(path, self.source.files), wanted, whole)
                if path.is_dir()
                else video.decode(path, wanted, edges, whole, self.threads)
            )
            yield from (frame[:, left : left + width] for frame in decoded)


def room_for(videos: Iterable[Video], size: Sequence[int], cache: Cache) -> int:
    """The bytes of the frames that are not on this host yet."""
    missing = {v.key: v for v in videos if not v.entry(size, cache).exists()}.values()
    return sum(v.steps * size[0] * size[1] * v.channels * np.dtype(v.dtype).itemsize for v in missing)


def frame_store(videos: Mapping[str, Video], size: Sequence[int], cache: Cache) -> Store:
    return Store({name: v.entry(size, cache) for name, v in videos.items()})


def decode_all(videos: Iterable[Video], size: Sequence[int], cache: Cache, log: Log) -> None:
    """Fills the cache, a video per core. Threads suffice, since FFmpeg works outside the interpreter lock."""
    distinct, stop = {v.key: v for v in videos}.values(), threading.Event()
    pending = {v: v.steps for v in distinct if not cache.fetch(v.entry(size, cache))}
    if not pending:
        return

    def counted(frames: Iterator[np.ndarray], advance: Callable[[int], None]) -> Iterator[np.ndarray]:
        for frame in frames:
            if stop.is_set():
                raise InterruptedError
            advance(1)
            yield frame

    def fill(v: Video, advance: Callable[[int], None]) -> None:
        # A video that is most of the work gets as much of the machine.
        v = replace(v, threads=min(max(round(usable_cores() * pending[v] / sum(pending.values())), 1), MOST_THREADS))
        write_rows(v.entry(size, cache), (pending[v], *size, v.channels), v.dtype, counted(v.frames(size), advance))
        cache.publish(v.entry(size, cache))

    with (
        log.timing("decoding"),
        log.bar(f"Decoding {len(pending)} videos", sum(pending.values()), "frames") as advance,
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        try:
            list(pool.map(partial(fill, advance=advance), sorted(pending, key=lambda v: -pending[v])))
        finally:
            stop.set()
