"""Video as frames on the model's clock, decoded once into the cache."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from jaxsurg.data import images, video
from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.paths import MissingError, parts_of
from jaxsurg.data.recording import Source, latest, step_count
from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import digest, fingerprint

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
    # Without the folder's place or the time of the last change of owner, so that moving it changes nothing.
    return digest(hz, cache.content_key(files[0]), [(file.name, *fingerprint(file)[1:3]) for file in files])


def _read_edges(path: Path, hz: float | None) -> np.ndarray:
    return images.frame_edges(path, hz) if path.is_dir() else video.frame_edges(path)


@dataclass(frozen=True)
class Video:
    """A video stream that has been looked at but not decoded, to be sampled at `hz` from the recording's time zero."""

    source: Source
    hz: float
    content: tuple[str, ...]
    """A hash of each part."""
    part_edges: tuple[np.ndarray, ...] = field(compare=False)

    @classmethod
    def open(cls, source: Source, hz: float, cache: Cache) -> "Video":
        content = {part: _content(part, source.hz, cache) for part in parts_of(source.path)}
        edges = (
            cache.array("times", digest(FORMAT, key), partial(_read_edges, part, source.hz))
            for part, key in content.items()
        )
        return cls(source, hz, tuple(content.values()), tuple(edges))

    @property
    def key(self) -> str:
        return digest(FORMAT, self.content, self.source.offset_s, self.source.half, self.hz)

    @cached_property
    def edges(self) -> np.ndarray:
        """When each frame appears on the recording's clock, and then when the last one ends."""
        starts = self.source.offset_s + np.cumsum([0] + [edges[-1] for edges in self.part_edges])
        return np.concatenate([edges[:-1] + start for edges, start in zip(self.part_edges, starts)] + [starts[-1:]])

    @property
    def steps(self) -> int:
        return step_count(self.edges[-1], self.hz)

    def entry(self, size: Sequence[int], cache: Cache) -> Path:
        """Where the frames are once `decode_all` has run: uint8 (time, height, width, 3)."""
        return cache.entry("frames", digest(self.key, size))

    def frames(self, size: Sequence[int], times: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """The frames on display at ascending `times`, or at every step."""
        times = np.arange(self.steps) / self.hz if times is None else times
        wanted, (height, width) = latest(self.edges[:-1], times), size
        whole, left = (height, width * (2 if self.source.half else 1)), width * (self.source.half == "right")
        try:
            parts = parts_of(self.source.path)
        except MissingError as error:
            raise InputError(
                f"{self.source.path} is not here, and the cache lacks its frames at {height}x{width}. Run jaxsurg "
                "prepare with this config where the recordings are."
            ) from error
        for path, edges in zip(parts, self.part_edges, strict=True):
            if len(here := wanted[(wanted >= 0) & (wanted < len(edges) - 1)]):
                decoded = images.decode(path, here, whole) if path.is_dir() else video.decode(path, here, edges, whole)
                yield from (frame[:, left : left + width] for frame in decoded)
            wanted -= len(edges) - 1


def room_for(videos: Iterable[Video], size: Sequence[int], cache: Cache) -> int:
    """The bytes of the frames that are not on this host yet."""
    return sum(
        {
            entry: v.steps * size[0] * size[1] * 3 for v in videos if not (entry := v.entry(size, cache)).exists()
        }.values()
    )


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
        write_rows(v.entry(size, cache), (pending[v], *size, 3), np.uint8, counted(v.frames(size), advance))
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
