"""Reading and writing video. The only module that imports PyAV, and it does so on first use."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.recording import MAX_DURATION_S, SLACK_S, TOLERANCE_S, period
from jaxsurg.errors import InputError
from jaxsurg.storage import on_bucket

MAX_PIXELS = 8192 * 4320


@contextmanager
def _open(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with (
            path.open("rb") if on_bucket(path) else nullcontext(f"file:{path.absolute()}") as file,
            # Playlists and the like could otherwise make FFmpeg open network addresses.
            av.open(file, "r", options={"protocol_whitelist": "file"}) as container,
        ):
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InputError(f"{path} holds no video that can be decoded.")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated, damaged or not a video ({error.strerror}).") from error


def _declared_duration(container: Any, stream: Any) -> float:
    if stream.frames and stream.average_rate and container.format.name == "avi":
        return float(stream.frames / stream.average_rate)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0.0


def require_within_limits(path: Path) -> None:
    """From the header alone, so that nothing large is read first."""
    with _open(path) as (container, stream):
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_PIXELS:
            raise InputError(f"{path} has {width}x{height} frames, and the limit is 8K (8192x4320).")
        if (declared := _declared_duration(container, stream)) > MAX_DURATION_S:
            raise InputError(f"{path} lasts {declared / 3600:.1f} hours, and the limit is 24.")


def frame_edges(path: Path) -> np.ndarray:
    """When each frame appears, counted from the first, and then when the last one ends. Decodes nothing."""
    with _open(path) as (container, stream):
        declared = _declared_duration(container, stream)
        stamps, damaged = [], False
        for packet in container.demux(stream):
            if packet.size and not packet.is_discard:
                # AVI stores no display times, only one slot per frame, which is what dts counts.
                stamps.append(packet.dts if packet.pts is None or container.format.name == "avi" else packet.pts)
                damaged |= packet.is_corrupt
        if not stamps or None in stamps:
            raise InputError(f"{path} has no frames with timestamps. If it is a raw stream, put it in an MP4.")
        times = np.sort(np.array(stamps, np.float64)) * float(stream.time_base)
        end = times[-1] + (period(times) or 1 / float(stream.guessed_rate or 1))
        if damaged or max(end, end - times[0]) < declared - min(TOLERANCE_S, declared / 10):
            raise InputError(f"{path} is truncated or damaged: its frames end at {end:.1f} s of {declared:.1f} s.")
    return np.append(times, end) - times[0]


def decode(path: Path, wanted: np.ndarray, edges: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """The frames with the ascending numbers `wanted`, upright, as RGB of `size` (height, width).

    `edges` are the file's `frame_edges`. Frames are counted as they are decoded, and matched by time where the
    container keeps display times, so that one the decoder drops does not shift the rest.
    """
    from av.video.reformatter import VideoReformatter

    reformatter, done, number, image = VideoReformatter(), 0, -1, None

    def picture(frame: Any) -> np.ndarray:
        turns = round(frame.rotation / 90) % 4
        height, width = size[::-1] if turns % 2 else size
        small = reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return np.rot90(small.to_ndarray(), turns)

    with _open(path) as (container, stream):
        stream.codec_context.thread_count = 1
        timed, zero, frame = container.format.name != "avi", None, None
        for frame in container.decode(stream):
            number += 1
            if timed and frame.time is not None:
                zero = frame.time if zero is None else zero
                number = max(number, int(edges.searchsorted(frame.time - zero - SLACK_S)))
            image = None
            while done < len(wanted) and wanted[done] <= number:
                image = picture(frame) if image is None else image
                done += 1
                yield image
            if done == len(wanted):
                return
        if frame is None or edges[wanted[-1]] - edges[number] > TOLERANCE_S:
            raise InputError(f"{path} is damaged: decoding stops at {edges[number + 1]:.1f} s of {edges[-1]:.1f} s.")
        yield from [picture(frame)] * (len(wanted) - done)


def write_video(path: Path, frames: Iterable[np.ndarray], fps: int) -> None:
    """Encodes RGB frames as H.264."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, options={"preset": "veryfast", "crf": "20", "threads": "1"})
        for i, image in enumerate(frames):
            if i == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
