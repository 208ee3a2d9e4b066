"""Units of time, and how a column's name states one."""

import re
from typing import Literal

TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "frames"]

SECONDS_PER_UNIT: dict[TimeUnit, float] = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600}
"""Frames are not here, since their length depends on the frame rate."""

UNIT_SPELLINGS: dict[TimeUnit, tuple[str, ...]] = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "msecs", "milli", "millis", "millisec", "millisecond", "milliseconds"),
    "us": ("us", "μs", "usec", "usecs", "micros", "microsecond", "microseconds"),
    "ns": ("ns", "nsec", "nsecs", "nanos", "nanosec", "nanosecond", "nanoseconds"),
    "min": ("min", "mins", "minute", "minutes"),
    "h": ("h", "hr", "hrs", "hour", "hours"),
    "frames": ("frame", "frames", "frm"),
}
UNIT_OF_WORD: dict[str, TimeUnit] = {word: unit for unit, spellings in UNIT_SPELLINGS.items() for word in spellings}


def words_in(name: str) -> list[str]:
    """The lower-case words of a column's name: "endSec", "end_sec" and "End (SEC)" all give ["end", "sec"]."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", separated.casefold())


def unit_named_in(name: str) -> TimeUnit | None:
    """The unit of time that a column's name states, if any. In "frame_time_ms" the last one is the unit."""
    units = [UNIT_OF_WORD[word] for word in words_in(name) if word in UNIT_OF_WORD]
    return units[-1] if units else None
