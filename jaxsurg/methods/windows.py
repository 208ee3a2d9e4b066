"""The length of the windows that sequences are cut into."""

import math

WHOLE_SEQUENCE_MULTIPLE = 64
"""Whole sequences are padded to a multiple of this, so that similar lengths share a compiled program."""


def round_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def window_steps(window_s: float | None, hz: float, longest: float) -> int:
    """The steps in a window: those of `window_s`, or enough for the `longest` sequence if that is fewer."""
    whole = round_up(longest, WHOLE_SEQUENCE_MULTIPLE)
    if window_s is None:
        return whole
    # Encoder-decoder TCNs halve the length three times.
    return min(round_up(max(round(window_s * hz), 1), 8), whole)
