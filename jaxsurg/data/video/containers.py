"""What a video file's container states about its length, where FFmpeg does not tell.

MP4, Matroska and AVI files are made of blocks that start with their own sizes. FFmpeg reads a file that is shorter or
longer than its blocks without an error, so this module compares the sizes itself.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

Extent = Literal["whole", "truncated", "joined", "unstated"]
Blocks = Iterator[tuple[bytes, int | None]]
"""The type of each of a row of blocks, and the offset at which it ends. That is None if its size is unknown."""

MATROSKA_HEADER = bytes.fromhex("1a45dfa3")
MATROSKA_SEGMENT = bytes.fromhex("18538067")
MATROSKA_INFO = bytes.fromhex("1549a966")
MATROSKA_DURATION = bytes.fromhex("4489")


def _mp4_blocks(file: IO[bytes]) -> Blocks:
    start = 0
    while len(head := file.read(16)) >= 8:
        size, kind = int.from_bytes(head[:4]), head[4:8]
        if size == 1:  # A size of 64 bits follows the type.
            size = int.from_bytes(head[8:])
        if size < 8:
            yield kind, None
            return
        start += size
        yield kind, start
        file.seek(start)


def _matroska_number(file: IO[bytes]) -> bytes:
    """A type or a size, whose leading zeros tell how many bytes it has. It is empty where there is no valid one."""
    first = file.read(1)
    if first in (b"", b"\0"):
        return b""
    return first + file.read(8 - first[0].bit_length())


def _matroska_blocks(file: IO[bytes]) -> Blocks:
    """While a block is yielded, the file is at the start of its content, which may be further blocks."""
    while (kind := _matroska_number(file)) and (coded_size := _matroska_number(file)):
        all_bits = 2 ** (7 * len(coded_size)) - 1
        size = int.from_bytes(coded_size) & all_bits
        if size == all_bits:
            yield kind, None
            return
        end = file.tell() + size
        yield kind, end
        file.seek(end)


def _enter_matroska_block(file: IO[bytes], wanted: bytes) -> int | None:
    """Moves to the content of the next block of a type, and returns where it ends."""
    return next((end for kind, end in _matroska_blocks(file) if kind == wanted), None)


def matroska_states_duration(path: Path) -> bool:
    """A live recording does not. FFmpeg then estimates a duration from the bit rate of the sound, which is far off."""
    with path.open("rb") as file:
        _enter_matroska_block(file, MATROSKA_SEGMENT)
        info_end = _enter_matroska_block(file, MATROSKA_INFO)
        for kind, end in _matroska_blocks(file):
            if kind == MATROSKA_DURATION:
                return True
            if end is None or info_end is None or end >= info_end:
                break
    return False


def _avi_blocks(file: IO[bytes]) -> Blocks:
    start = 0
    while len(head := file.read(12)) == 12 and head.startswith(b"RIFF"):
        size, kind = int.from_bytes(head[4:8], "little"), head[8:]
        if size in (0, 2**32 - 1):
            yield kind, None
            return
        end = start + 8 + size
        yield kind, end
        start = file.seek(end + size % 2)


LAYOUTS = {
    "mov": (_mp4_blocks, b"moov"),
    "matroska": (_matroska_blocks, MATROSKA_HEADER),
    "avi": (_avi_blocks, b"AVI "),
}
"""For each container, the reader of its blocks and the type of block that a file has exactly one of."""


def format_name(container: Any) -> str:
    """FFmpeg's name for a family of containers, such as "mov" for MP4 and "matroska" for WebM."""
    return container.format.name.split(",")[0]


def extent(path: Path, container: Any) -> Extent:
    """Compares a file's length with its blocks'. A live recording or an MPEG stream states none."""
    if format_name(container) not in LAYOUTS:
        return "unstated"
    read_blocks, once_per_file = LAYOUTS[format_name(container)]
    length, files = path.stat().st_size, 0
    with path.open("rb") as file:
        for kind, end in read_blocks(file):
            files += kind == once_per_file
            if files > 1:
                return "joined"
            if end is None:
                return "unstated"
            if end > length:
                return "truncated"
    return "whole"
