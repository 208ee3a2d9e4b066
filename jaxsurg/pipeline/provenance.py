"""Which recordings a member has learnt from. They are known by hashes of their content, so renaming hides none."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jaxsurg.data.align import Aligned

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

    def with_recordings(self, recordings: Iterable[Aligned]) -> "Provenance":
        return Provenance(self.hashes.union(*(r.content_hashes for r in recordings)), self.is_complete)

    def seen_among(self, recordings: Iterable[Aligned]) -> list[str]:
        """The ids of those that it has learnt from, in whole or in part."""
        return [recording.id for recording in recordings if self.hashes & recording.content_hashes]

    def to_stored(self) -> dict[str, Any]:
        return {TRAINED_ON: {"hashes": sorted(self.hashes), "complete": self.is_complete}}


def unchecked_note(source: object) -> str:
    return (
        f"{source} has no complete record of its training recordings, since an earlier release trained it. Whether it "
        "has seen these could not be checked."
    )
