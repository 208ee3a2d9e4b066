"""Decoding a video track, and telling which of the file's frames each picture is.

A decoder does not give one picture for each packet. It gives none for a damaged frame, or for one that depends on a
part of the video that was cut off. So pictures are never just counted, which would shift all later ones in time.
"""

from collections.abc import Iterator
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.recording import SLACK_S
from jaxsurg.data.video.containers import format_name
from jaxsurg.data.video.dropped import Decoded
from jaxsurg.data.video.frame_times import PROGRAM_STREAM, has_display_times, is_shown
from jaxsurg.errors import InputError

INDEXED = ("mov", "matroska")
"""The containers in which every packet has its display time, and seeking is exact."""
RUN_UP_S = 10.0
"""How far before the first needed frame decoding starts, for streams that refresh a picture gradually."""
MOST_BEFORE_KEYFRAME = 600
"""The frames that a video may have before its first keyframe. Encoders write one every 250 frames or sooner."""
MOST_LEADING_FRAMES = 32
"""The frames that may be stored after a keyframe and displayed before it, as in an open group of pictures."""


class Track:
    """A video track of an open file, which can be decoded once.

    `by_time` says whether its packets have the times at which they are displayed. Otherwise their order has to do.
    """

    def __init__(self, path: Path, container: Any, stream: Any, by_time: bool = True) -> None:
        self._container, self._stream, self._context = container, stream, stream.codec_context
        self._by_time = by_time and has_display_times(container) and format_name(container) != PROGRAM_STREAM
        self._packets = container.demux(stream)
        self.first_keyframe = 0
        """The number of the first frame that does not depend on anything before the start of the file."""
        if self._context.codec.intra_only:
            return
        head = self._read_head(path)
        self._packets = chain(head, self._packets)
        shown = [packet for packet in head if is_shown(packet)]
        keyframe = next(packet for packet in head if packet.is_keyframe)
        self._by_time &= keyframe.pts is not None
        if self._by_time:
            ticks = [packet.pts for packet in shown if packet.pts is not None]
            self._first_tick = min(ticks, default=keyframe.pts)
            self.first_keyframe = sum(tick < keyframe.pts for tick in ticks)
        else:
            self.first_keyframe = sum(map(is_shown, head[: head.index(keyframe)]))

    def _read_head(self, path: Path) -> list[Any]:
        """The packets up to the first keyframe, and all later ones that could be displayed before it."""
        head, before, after = [], 0, 0
        found = False
        for packet in self._packets:
            head.append(packet)
            found |= packet.is_keyframe
            if found:
                after += is_shown(packet)
            else:
                before += is_shown(packet)
            if after > MOST_LEADING_FRAMES or before > MOST_BEFORE_KEYFRAME:
                break
        if not found:
            raise InputError(f"{path} is truncated or damaged: its first {before} frames have no keyframe.")
        return head

    def decode(self, needed: np.ndarray, edges: np.ndarray, threads: int, tolerant: bool) -> Iterator[Decoded]:
        """The frames with the ascending numbers `needed`, and any others that had to be decoded on the way.

        If `tolerant`, a frame that cannot be decoded is left out. Otherwise it raises FFmpeg's error.
        """
        self._context.thread_count = threads
        if self._context.codec.intra_only:
            return self._independent_frames(needed, tolerant)
        self._context.thread_type = "AUTO"
        if self._by_time:
            return self._frames_by_time(needed, edges, tolerant)
        return self._frames_by_order(len(edges) - 1, tolerant)

    def first_frame(self) -> Any | None:
        packets = self._packets if self._context.codec.intra_only else _from_keyframe(self._packets)
        return next((frame for packet in packets for frame in _frames_of(packet, tolerant=True)), None)

    def _independent_frames(self, needed: np.ndarray, tolerant: bool) -> Iterator[Decoded]:
        self._context.thread_type = "SLICE"  # Threads on whole frames would give each one late.
        numbers = set(needed.tolist())
        for number, packet in enumerate(filter(is_shown, self._packets)):
            if number in numbers:
                for frame in _frames_of(packet, tolerant):
                    yield Decoded(number, frame)

    def _frames_by_time(self, needed: np.ndarray, edges: np.ndarray, tolerant: bool) -> Iterator[Decoded]:
        tick_s, starts, numbers = float(self._stream.time_base), edges[:-1] - edges[0], set(needed.tolist())

        def seconds(pts: int) -> float:
            return (pts - self._first_tick) * tick_s

        def number_at(pts: int) -> int:
            return int(starts.searchsorted(seconds(pts) - SLACK_S))

        packets = self._packets
        exact = format_name(self._container) in INDEXED and np.diff(edges).min() > 2 * SLACK_S
        if exact and (start_s := starts[needed[0]] - RUN_UP_S) > starts[self.first_keyframe]:
            self._container.seek(self._first_tick + int(start_s / tick_s), stream=self._stream)
            packets = self._container.demux(self._stream)
        can_skip, last = exact and self._context.name in ("h264", "hevc"), -1
        for packet in _from_keyframe(packets):
            # The decoder passes over a frame that is not needed, unless others depend on it.
            spare = can_skip and packet.pts is not None and number_at(packet.pts) not in numbers
            self._context.skip_frame = "NONREF" if spare else "DEFAULT"
            for frame in _frames_of(packet, tolerant):
                # Frames that share a timestamp take consecutive numbers.
                number = last + 1 if frame.pts is None else max(last + 1, number_at(frame.pts))
                if number >= len(starts) or (frame.pts is not None and starts[number] > seconds(frame.pts) + SLACK_S):
                    continue  # Its time has passed, and to give it the next frame's would delay all later ones.
                last = number
                yield Decoded(number, frame)

    def _frames_by_order(self, count: int, tolerant: bool) -> Iterator[Decoded]:
        last = -1
        for packet in _from_keyframe(_numbered(self._packets)):
            for frame in _frames_of(packet, tolerant):
                number = self._number_by_order(frame)
                last = last + 1 if number is None else max(last + 1, number)
                if last < count:
                    yield Decoded(last, frame)

    def _number_by_order(self, frame: Any) -> int | None:
        """A frame has the pts of its own packet, and the dts of the packet that made the decoder release it.

        A decoder that reorders frames releases each a fixed number of packets late, and the last ones without a packet.
        """
        delay = self._context.reorder_depth
        if not delay:
            return frame.pts
        return None if frame.dts is None else frame.dts - delay


def _numbered(packets: Iterator[Any]) -> Iterator[Any]:
    """The packets, with their places in the file as their timestamps."""
    number = 0
    for packet in packets:
        if is_shown(packet):
            packet.pts = packet.dts = number
            number += 1
        yield packet


def _from_keyframe(packets: Iterator[Any]) -> Iterator[Any]:
    """Some decoders would make up grey pictures for the packets before it."""
    return dropwhile(lambda packet: not packet.is_keyframe, packets)


def _frames_of(packet: Any, tolerant: bool) -> list[Any]:
    import av

    try:
        return packet.decode()
    except av.FFmpegError as error:
        if not tolerant or isinstance(error, MemoryError):
            raise
        return []
