"""Reading and writing video files, with PyAV, which is imported on first use.

`frame_times.py` tells when each frame is on display, and `decoding.py` which frame each decoded picture is.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.recording import MAX_DURATION_S, SLACK_S, TOLERANCE_S
from jaxsurg.data.video.colour import BT601_TAG, Matrix, assumed_colorspace, is_hd
from jaxsurg.data.video.decoding import Track
from jaxsurg.data.video.dropped import Decoded, DroppedFramesError, on_display
from jaxsurg.data.video.frame_times import declared_duration, read_edges
from jaxsurg.errors import InputError
from jaxsurg.storage import on_bucket

MAX_PIXELS = 8192 * 4320
TRACKS = ("COLOR", "DEPTH", "IR")
"""The titles of an Azure Kinect's tracks. Of any other file, the first video track is read."""


class NoTrackError(InputError):
    """An Azure Kinect's recording lacks a track."""


class Header(NamedTuple):
    size: tuple[int, int]
    """Height and width."""
    calibration: bytes | None
    kinect: bool
    first_keyframe: int = 0
    """The number of the first frame that can be decoded, which is above 0 if the file starts between keyframes."""


def _titled(container: Any) -> dict[str, Any]:
    titles = {stream.metadata.get("title"): stream for stream in container.streams.video}
    return {title: titles[title] for title in TRACKS if title in titles}


@contextmanager
def _open(path: Path, track: str) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with (
            path.open("rb") if on_bucket(path) else nullcontext(f"file:{path.absolute()}") as file,
            # Playlists and the like could otherwise make FFmpeg open network addresses.
            av.open(file, "r", options={"protocol_whitelist": "file"}) as container,
        ):
            if (titled := _titled(container)) and track not in titled:
                raise NoTrackError(f"{path} has no {track} track, only {' and '.join(titled)}.")
            stream = titled.get(track) or next(iter(container.streams.video), None)
            if stream is None or stream.codec_context is None:
                raise InputError(f"{path} holds no video that can be decoded.")
            if track != "COLOR" and not (form := stream.codec_context.pix_fmt or "unknown").startswith("gray16"):
                raise InputError(f"{path} has {form} frames, and depth and infrared are 16-bit grey.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated, damaged or not a video ({error.strerror}).") from error


def _kinect_leader(container: Any) -> Any | None:
    return next(iter(_titled(container).values()), None)


def _track(path: Path, container: Any, stream: Any) -> Track:
    # A Kinect's other tracks take the times of its first, so their own timestamps do not tell a frame's number.
    return Track(path, container, stream, by_time=_kinect_leader(container) in (None, stream))


def has_track(path: Path, track: str) -> bool:
    """Whether the file has an Azure Kinect's track of this title. One that cannot be opened has none."""
    with suppress(InputError, OSError), _open(path, track) as (container, _):
        return track in _titled(container)
    return False


def header(path: Path, track: str = "COLOR") -> Header:
    """Refuses a file that is past the limits, before anything large is read."""
    with _open(path, track) as (container, stream):
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_PIXELS:
            raise InputError(f"{path} has {width}x{height} frames, and the limit is 8K (8192x4320).")
        if (declared := declared_duration(path, container, stream)) > MAX_DURATION_S:
            raise InputError(f"{path} lasts {declared / 3600:.1f} hours, and the limit is 24.")
        attached = {each.name: each.data for each in container.streams.attachments}
        first_keyframe = _track(path, container, stream).first_keyframe
        return Header((height, width), attached.get("calibration.json"), bool(_titled(container)), first_keyframe)


def upright_size(path: Path) -> tuple[int, int]:
    with _open(path, "COLOR") as (container, stream):
        frame = _track(path, container, stream).first_frame()
        if frame is None:
            raise InputError(f"{path} has no frame that can be decoded.")
        return (frame.width, frame.height) if round(frame.rotation / 90) % 2 else (frame.height, frame.width)


def frame_edges(path: Path, track: str = "COLOR") -> np.ndarray:
    """When each frame appears, and then when the last one ends. It decodes nothing.

    Times are those that a player shows. They count from the first frame, even one that cannot be decoded, or from the
    sound if that starts earlier. All tracks of an Azure Kinect count from the first frame of the leading one.
    A file that is truncated, or joined from several, is refused.
    """
    with _open(path, track) as (container, stream):
        return read_edges(path, container, stream, _kinect_leader(container))


def _frames_on_display(
    path: Path, wanted: np.ndarray, edges: np.ndarray, title: str, threads: int
) -> Iterator[Decoded]:
    """A frame for each wanted number. Until it meets damage, it decodes no more than those frames need."""
    import av

    done = 0
    with _open(path, title) as (container, stream), suppress(av.FFmpegError, DroppedFramesError):
        track = _track(path, container, stream)
        decoded = track.decode(wanted, edges, threads, tolerant=False)
        for shown in on_display(path, decoded, wanted, edges, track.first_keyframe):
            if shown.number < wanted[done] - 1:
                break  # The frame is missing, and those that could stand in for it may have been skipped.
            done += 1
            yield shown
    if done == len(wanted):
        return
    # It goes on with every frame and with one thread, since an error in one thread loses the frames of others too.
    with _open(path, title) as (container, stream):
        track = _track(path, container, stream)
        earliest = edges.searchsorted(edges[wanted[done]] - TOLERANCE_S - SLACK_S)
        decoded = track.decode(np.arange(earliest, len(edges) - 1), edges, threads=1, tolerant=True)
        yield from on_display(path, decoded, wanted[done:], edges, track.first_keyframe)


def _pictures(
    path: Path,
    wanted: np.ndarray,
    edges: np.ndarray,
    track: str,
    picture: Callable[[Any], np.ndarray],
    threads: int = 1,
) -> Iterator[np.ndarray]:
    """Converts each frame once, however often it is wanted."""
    number = None
    for shown in _frames_on_display(path, wanted, edges, track, threads):
        if shown.number != number:
            number, image = shown.number, picture(shown.frame)
        yield image


def decode(
    path: Path,
    wanted: np.ndarray,
    edges: np.ndarray,
    size: Sequence[int],
    threads: int = 1,
    untagged_hd: Matrix = "bt709",
) -> Iterator[np.ndarray]:
    """The frames with the ascending numbers `wanted`, upright, as RGB of `size` (height, width).

    `edges` are the file's `frame_edges`. A frame that cannot be decoded counts as dropped, as `on_display` describes.
    `untagged_hd` is the colour matrix of HD video that does not name its own.
    """
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()

    def picture(frame: Any) -> np.ndarray:
        turns = round(frame.rotation / 90) % 4
        height, width = size[::-1] if turns % 2 else size
        matrix = assumed_colorspace(frame, untagged_hd)
        small = reformatter.reformat(frame, width, height, "rgb24", matrix, interpolation="AREA", threads=1)
        return np.rot90(small.to_ndarray(), turns)

    return _pictures(path, wanted, edges, "COLOR", picture, threads)


def resized(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """An RGB image, shrunk as `decode` shrinks a frame."""
    import av

    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    return frame.reformat(size[1], size[0], interpolation="AREA").to_ndarray()


def decode_16(path: Path, wanted: np.ndarray, edges: np.ndarray, track: str) -> Iterator[np.ndarray]:
    """As `decode`, for a 16-bit track at its own size."""
    return _pictures(path, wanted, edges, track, lambda frame: frame.to_ndarray())


def write_tracks(
    path: Path, captures: Iterable[Mapping[str, np.ndarray]], fps: int, attached: bytes | None = None
) -> None:
    """Encodes tracks under their titles, with a calibration `attached`. RGB is H.264, and 16-bit grey loses nothing."""
    import av

    with av.open(str(path), "w") as container:
        streams: dict[str, Any] = {}
        for capture in captures:
            if not streams:
                for title, image in capture.items():
                    codec = ("libx264", {"preset": "veryfast", "crf": "20"}) if image.ndim == 3 else ("ffv1", {})
                    stream: Any = container.add_stream(codec[0], fps, options=codec[1] | {"threads": "1"})
                    stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                    stream.codec_context.pix_fmt = "yuv420p" if image.ndim == 3 else "gray16le"
                    if image.ndim == 3 and is_hd(*image.shape[:2]):
                        stream.codec_context.colorspace = (
                            BT601_TAG  # PyAV converts with it, and readers would assume BT.709.
                        )
                    stream.metadata.update({"title": title} if title else {})
                    streams[title] = stream
            if attached:
                container.add_attachment("calibration.json", "application/octet-stream", attached)
                attached = None
            for title, image in capture.items():
                frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else "gray16le")
                container.mux(streams[title].encode(frame))
        for stream in streams.values():
            container.mux(stream.encode())


def write_video(path: Path, frames: Iterable[np.ndarray], fps: int) -> None:
    """Encodes RGB frames as H.264."""
    write_tracks(path, ({"": frame} for frame in frames), fps)
