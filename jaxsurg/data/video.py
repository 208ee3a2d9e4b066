"""Reading and writing video. The only module that imports PyAV, and it does so on first use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.recording import MAX_DURATION_S, SLACK_S, TOLERANCE_S, period
from jaxsurg.errors import InputError
from jaxsurg.storage import on_bucket

MAX_PIXELS = 8192 * 4320
INDEXED = ("mov", "matroska")
"""The containers in which every packet has its display time, and seeking is exact."""
RUN_UP_S = 10.0
"""How far before the first wanted frame decoding starts, for streams that refresh a picture gradually."""
TRACKS = ("COLOR", "DEPTH", "IR")
"""The titles of an Azure Kinect's tracks. Of any other file, the first video track is read."""


class NoTrackError(InputError):
    """An Azure Kinect's recording lacks a track."""


class Header(NamedTuple):
    size: tuple[int, int]
    """Height and width."""
    calibration: bytes | None
    kinect: bool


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


def _declared_duration(container: Any, stream: Any) -> float:
    if stream.frames and stream.average_rate and container.format.name == "avi":
        return float(stream.frames / stream.average_rate)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 or _titled(container) else 0.0


def header(path: Path, track: str = "COLOR") -> Header:
    """Refuses a file that is past the limits, before anything large is read."""
    with _open(path, track) as (container, stream):
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_PIXELS:
            raise InputError(f"{path} has {width}x{height} frames, and the limit is 8K (8192x4320).")
        if (declared := _declared_duration(container, stream)) > MAX_DURATION_S:
            raise InputError(f"{path} lasts {declared / 3600:.1f} hours, and the limit is 24.")
        attached = {each.name: each.data for each in container.streams.attachments}
        return Header((height, width), attached.get("calibration.json"), bool(_titled(container)))


def upright_size(path: Path) -> tuple[int, int]:
    with _open(path, "COLOR") as (container, stream):
        for frame in container.decode(stream):
            return (frame.width, frame.height) if round(frame.rotation / 90) % 2 else (frame.height, frame.width)
    raise InputError(f"{path} has no frame that can be decoded.")


def _paired(times: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """The sensors of one capture fire a moment apart, so a frame takes the time of the leading track's nearest."""
    nearest = leading[((leading[1:] + leading[:-1]) / 2).searchsorted(times)]
    return np.where(np.abs(nearest - times) < max(period(leading) * 0.49, SLACK_S), nearest, times)


def frame_edges(path: Path, track: str = "COLOR") -> np.ndarray:
    """When each frame appears, and then when the last one ends. Decodes nothing.

    Times count from the first frame of the file's leading track, which is the colour if it has several.
    """
    with _open(path, track) as (container, stream):
        declared, first = _declared_duration(container, stream), next(iter(_titled(container).values()), stream)
        stamps: dict[int, list] = {first.index: [], stream.index: []}
        damaged = False
        for packet in container.demux(*(container.streams[index] for index in stamps)):
            if packet.size and not packet.is_discard:
                # AVI stores no display times, only one slot per frame, which is what dts counts.
                untimed = packet.pts is None or container.format.name == "avi"
                stamps[packet.stream.index].append(packet.dts if untimed else packet.pts)
                damaged |= packet.is_corrupt
        if not all(each and None not in each for each in stamps.values()):
            raise InputError(f"{path} has no frames with timestamps. If it is a raw stream, put it in an MP4.")
        leading, times = (np.sort(np.array(stamps[s.index], np.float64)) * float(s.time_base) for s in (first, stream))
        times = times if first is stream else _paired(times, leading)
        # Tracks that end about together end at once, so that they stay in step over consecutive parts.
        last = max(leading[-1], times[-1]) if leading[-1] - times[-1] < TOLERANCE_S else times[-1]
        end = last + (period(times) or 1 / float(stream.guessed_rate or 1))
        if damaged or max(end, end - times[0]) < declared - min(TOLERANCE_S, declared / 10):
            raise InputError(f"{path} is truncated or damaged: its frames end at {end:.1f} s of {declared:.1f} s.")
    return np.append(times, end) - leading[0]


def _numbered(container: Any, stream: Any, wanted: np.ndarray, edges: np.ndarray) -> Iterator[tuple[int, Any]]:
    """Decoded frames with their numbers.

    They are counted, and matched by time where the container keeps display times, so that one the decoder drops does
    not shift the rest. Where it can be told that no wanted frame depends on a frame, that one is not decoded.
    """
    context, needed = stream.codec_context, set(wanted.tolist())
    if context.codec.intra_only:
        context.thread_type = "SLICE"  # Threads on whole frames would give each one late.
        packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
        yield from ((n, frame) for n, packet in enumerate(packets) if n in needed for frame in packet.decode())
        return
    timed, zero, number = container.format.name != "avi" and not _titled(container), None, -1
    exact = timed and container.format.name.startswith(INDEXED) and np.diff(edges).min() > 2 * SLACK_S

    def place(pts: int) -> int:
        return int(edges.searchsorted((pts - (zero or 0)) * tick - SLACK_S))

    tick, context.thread_type = float(stream.time_base), "AUTO"
    if exact and (start_s := edges[wanted[0]] - RUN_UP_S) > 0 and (first := next(container.decode(stream), None)):
        zero = first.pts
        container.seek(zero + int(start_s / tick), stream=stream)
    for packet in container.demux(stream):
        spare = exact and zero is not None and packet.pts is not None and place(packet.pts) not in needed
        context.skip_frame = "NONREF" if spare and context.name in ("h264", "hevc") else "DEFAULT"
        for frame in packet.decode():
            number += 1
            if timed and frame.pts is not None:
                zero = frame.pts if zero is None else zero
                number = max(number, place(frame.pts))
            yield number, frame


def _pictures(
    path: Path, wanted: np.ndarray, edges: np.ndarray, track: str, picture: Any, threads: int = 1
) -> Iterator[np.ndarray]:
    with _open(path, track) as (container, stream):
        done, number, frame, stream.codec_context.thread_count = 0, -1, None, threads
        for number, frame in _numbered(container, stream, wanted, edges):
            if repeats := int(wanted.searchsorted(number, side="right")) - done:
                done += repeats
                yield from [picture(frame)] * repeats
            if done == len(wanted):
                return
        if frame is None or edges[wanted[-1]] - edges[number] > TOLERANCE_S:
            raise InputError(f"{path} is damaged: decoding stops at {edges[number + 1]:.1f} s of {edges[-1]:.1f} s.")
        yield from [picture(frame)] * (len(wanted) - done)


def decode(
    path: Path, wanted: np.ndarray, edges: np.ndarray, size: Sequence[int], threads: int = 1
) -> Iterator[np.ndarray]:
    """The frames with the ascending numbers `wanted`, upright, as RGB of `size` (height, width).

    `edges` are the file's `frame_edges`.
    """
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()

    def picture(frame: Any) -> np.ndarray:
        turns = round(frame.rotation / 90) % 4
        height, width = size[::-1] if turns % 2 else size
        small = reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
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
            for title, image in capture.items() if not streams else ():
                codec = ("libx264", {"preset": "veryfast", "crf": "20"}) if image.ndim == 3 else ("ffv1", {})
                stream: Any = container.add_stream(codec[0], fps, options=codec[1] | {"threads": "1"})
                stream.height, stream.width = image.shape[:2]
                stream.pix_fmt = "yuv420p" if image.ndim == 3 else "gray16le"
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
