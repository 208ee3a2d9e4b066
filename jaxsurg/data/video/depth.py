"""Depth and infrared streams: 16 bits, 0 where invalid, and in the colour camera's view if there is a calibration."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.paths import MissingError, parts_of
from jaxsurg.data.recording import VIDEO_STREAMS, Recording, Source
from jaxsurg.data.video import images, video_files
from jaxsurg.data.video.frames import Video
from jaxsurg.data.video.kinect import Rig, Warp
from jaxsurg.errors import InputError
from jaxsurg.storage import digest

TRACKS = dict(zip(VIDEO_STREAMS, video_files.TRACKS))
USUAL_COLOUR = (9, 16)
"""The shape of the colour camera's view, where a recording has no colour."""
_warp = lru_cache(8)(Warp)


@dataclass(frozen=True)
class RangeVideo(Video):
    rig: Rig | None = None
    depth: "RangeVideo | None" = None
    """For infrared that is warped, the depth that tells where each of its pixels is."""
    registered: bool = True
    """Whether the frames show what the colour camera does: by the warp, or because they came that way."""

    channels: ClassVar[int] = 1
    dtype: ClassVar[type] = np.uint16

    @property
    def key(self) -> str:
        return digest(super().key, *self._view(), self.depth and self.depth.key)

    @property
    def identity(self) -> str:
        return digest(super().identity, *self._view(), self.depth and self.depth.identity)

    def _view(self) -> tuple[str, tuple | None]:
        return self.track, astuple(self.rig) if self.rig else None

    def _raw(self, times: np.ndarray) -> Iterator[np.ndarray]:
        for path, wanted, edges in self._wanted(times):
            yield from (
                images.decode_16(images.frames_in(path), wanted, edges)
                if path.is_dir()
                else video_files.decode_16(path, wanted, edges, self.track)
            )

    def frames(self, size: Sequence[int], times: np.ndarray | None = None) -> Iterator[np.ndarray]:
        times = np.arange(self.steps) / self.hz if times is None else times
        guides = self.depth._raw(times) if self.depth else None
        for frame in self._raw(times):
            if not self.rig:
                # The nearest pixel, since a mean would mix valid depths with invalid ones, and near with far.
                places = (((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size, frame.shape))
                yield frame[np.ix_(*places)][..., None]
                continue
            frames = (next(guides), frame) if guides else (frame,)
            if frames[0].shape != frame.shape:
                raise InputError(
                    f"{self.source.path} has frames of another size than the depth, so it cannot be warped."
                )
            yield _warp(self.rig, frame.shape, tuple(size))(*frames)[..., None]


def _header(source: Source, track: str) -> tuple[Path, video_files.Header]:
    path = parts_of(source.path)[0]
    if path.is_dir():
        return path, video_files.Header(images.size(images.frames_in(path, source.files)), None, False)
    return path, video_files.header(path, track)


def has_stream(recording: Recording, name: str) -> bool:
    """Whether the dataset names this stream of a recording, or it is a track of an MKV that the dataset names."""
    if name in recording.streams:
        return True
    if source := recording.source(name):
        with suppress(MissingError):
            return video_files.has_track(parts_of(source.path)[0], TRACKS[name])
    return False


def open_stream(recording: Recording, name: str, hz: float, cache: Cache) -> Video:
    """Looks at a recording's colour, depth or infrared. For the last two, it reads no more of colour than its size."""
    source = recording.source(name)
    assert source
    if name == "video":
        return Video.open(source, hz, cache)
    (path, header), colour = _header(source, TRACKS[name]), None
    for beside in filter(None, (recording.source("video"), source if header.kinect else None)):
        with suppress(InputError):  # People who train on depth for privacy may well have deleted the colour.
            colour = colour or _header(beside, "COLOR")[1].size
    calibration = header.calibration
    if given := recording.streams.get("calibration"):
        calibration = (path := parts_of(given.path)[0]).read_bytes()
    opened = partial(RangeVideo.open, source, hz, cache, TRACKS[name])
    alike = not colour or abs(colour[0] * header.size[1] / (colour[1] * header.size[0]) - 1) < 0.01
    # Frames that someone has warped already have the colour's shape, and no mode of the depth camera has.
    if not calibration or (colour and alike and not header.kinect):
        return opened(registered=alike and not header.kinect)
    depth = None
    if name == "ir" and (guide := recording.source("depth")):
        with suppress(video_files.NoTrackError):  # In its passive mode the camera measures no depth.
            depth = RangeVideo.open(guide, hz, cache, "DEPTH")
    if name == "ir" and not depth:
        return opened(registered=False)
    return opened(rig=Rig.parse(calibration, path, header.size, colour or USUAL_COLOUR), depth=depth)
