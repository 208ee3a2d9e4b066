"""Which recordings a member has learnt from. Hashes of their content and label times recognise them under any name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jaxsurg.data.align import Aligned
from jaxsurg.data.label_timing import groups_by_timing, timing_hash

TRAINED_ON = "trained_on"
"""The entry in a member's model.json."""


@dataclass(frozen=True)
class Provenance:
    hashes: frozenset[str] = frozenset()
    is_complete: bool = True
    """False if the member, or one that it started from, was stored by a release that kept no hashes."""

    @classmethod
    def of_member(cls, model: Mapping[str, Any]) -> "Provenance":
        """From a member's model.json."""
        if TRAINED_ON not in model:
            return cls(is_complete=False)
        return cls(frozenset(model[TRAINED_ON]["hashes"]), model[TRAINED_ON]["complete"])

    def with_recordings(self, recordings: Sequence[Aligned]) -> "Provenance":
        contents = [recording.content_hashes for recording in recordings]
        # Label times that several groups share are those of a timed exercise, and identify no recording.
        timings = [timing for timing, groups in groups_by_timing(recordings).items() if len(groups) == 1]
        return Provenance(self.hashes.union(timings, *contents), self.is_complete)

    def seen_among(self, recordings: Iterable[Aligned]) -> list[str]:
        """The ids of those that it has learnt from, in whole or in part."""
        return [r.id for r in recordings if self.hashes & r.content_hashes or timing_hash(r) in self.hashes]

    def to_stored(self) -> dict[str, Any]:
        return {TRAINED_ON: {"hashes": sorted(self.hashes), "complete": self.is_complete}}


def unchecked_note(source: object) -> str:
    return (
        f"{source} has no complete record of its training recordings, since an earlier release trained it. Whether it "
        "has seen these could not be checked."
    )
