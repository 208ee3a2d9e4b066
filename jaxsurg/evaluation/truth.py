"""A run's truth/ folder: its own copy of the held-out labels, which must stay as the run wrote it.

splits.json holds a hash of each file, under "truth".
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from jaxsurg.errors import ConflictError
from jaxsurg.evaluation.runs import FOLDERS, Run, read_versioned
from jaxsurg.evaluation.scoring import Convention, score_pairs
from jaxsurg.storage import write_json

ACCURACY_TOLERANCE = 0.01
"""In percentage points."""


def truth_file(run: Path, recording: str) -> Path:
    return run / "truth" / f"{recording}.csv"


def truth_hash(file: Path) -> str:
    """Line ends are left out of it, since version control may change them."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def stored_hashes(run: Path) -> Mapping[str, str]:
    return read_versioned(run / "splits.json").get("truth", {})


def store_hashes(run: Path, recordings: Iterable[str]) -> None:
    splits = read_versioned(run / "splits.json")
    hashes = splits.get("truth", {}) | {name: truth_hash(truth_file(run, name)) for name in recordings}
    write_json(run / "splits.json", splits | {"truth": hashes})


def _changed(run: Path, recording: str, evidence: str) -> ConflictError:
    return ConflictError(
        f"{truth_file(run, recording)} has different true labels for {recording} than the run wrote: {evidence}. "
        "Restore it by running the train command again with --overwrite, or score the run on other labels with "
        "jaxsurg score."
    )


def _require_same_accuracy(run: Run, recordings: set[str]) -> None:
    """A run of an earlier release has no hashes, so its truth has to give the accuracies that it reported."""
    if not (run.folder / "results.json").exists():
        return
    results = read_versioned(run.folder / "results.json")
    if not set(results["members"]) <= set(run.members):
        return
    scored = replace(run, members={member: run.members[member] for member in results["members"]})
    found = score_pairs(scored.pairs(), Convention.of_run(run.config["data"]))["recordings"]
    for name in sorted(recordings):
        then = results["recordings"].get(name, {}).get("accuracy", 0.0)
        now = found.get(name, {}).get("accuracy", 0.0)
        if abs(then - now) > ACCURACY_TOLERANCE:
            raise _changed(run.folder, name, f"its accuracy is {now:.2f}, and results.json has {then:.2f}")


def require_own_truth(run: Run) -> None:
    """Refuses a run whose truth/ has been edited or replaced since the run wrote it."""
    hashes = stored_hashes(run.folder)
    recordings = {name for side in FOLDERS for _, name, _ in run.predictions(side)}
    for name in sorted(recordings):
        file = truth_file(run.folder, name)
        if not file.is_file():
            raise ConflictError(f"{file} is missing. Running the train command again writes it.")
        if name in hashes and truth_hash(file) != hashes[name]:
            raise _changed(run.folder, name, "it has been edited or replaced")
    if without_hash := recordings - set(hashes):
        _require_same_accuracy(run, without_hash)
