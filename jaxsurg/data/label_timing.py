"""Recognises a recording by the times at which its labels change, which re-encoding its video leaves as they were."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.storage import digest

FEWEST_CHANGES = 4
"""With fewer, two recordings could agree by chance."""
ROUND_TIME_S = 5.0


def _follows_a_script(changes_s: np.ndarray) -> bool:
    """A timed exercise changes at round or regular times, which are the same for everyone who does it."""
    is_regular = len(np.unique(np.diff(changes_s).round(1))) <= 2
    return is_regular or not (changes_s % ROUND_TIME_S).any()


def timing_hash(recording: Aligned) -> str | None:
    """A hash of the times of its label changes, or None if those could well be another recording's too."""
    changes_s = recording.written_labels.starts[1:].astype(float).round(1)
    if len(changes_s) < FEWEST_CHANGES or _follows_a_script(changes_s):
        return None
    return digest("label changes", changes_s)


def groups_by_timing(recordings: Iterable[Aligned]) -> dict[str, set[str]]:
    """For each `timing_hash` among the recordings, the groups that have it."""
    groups = defaultdict(set)
    for recording in recordings:
        if timing := timing_hash(recording):
            groups[timing].add(recording.group)
    return groups
