"""RUN/features: clip features as a manifest dataset. A fold's are from backbones that never saw its test labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.checks import Checked, folds_of
from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import write_labels
from jaxsurg.data.readers.manifest import SIMULATED_MARK
from jaxsurg.data.recording import Fold
from jaxsurg.errors import InputError
from jaxsurg.storage import write_array, write_text
from jaxsurg.training.stage import Member


def all_folds(data: Checked, config: DataConfig) -> tuple[Fold, ...]:
    """Those that this command trains, and any that a later one may add."""
    folds, recordings = folds_of(data.dataset, config, None)
    if len(folds) > 1 and Counter(i for fold in folds for i in fold.test) != Counter(r.id for r in recordings):
        raise InputError("save_features needs one fold, or folds that between them test each recording once.")
    return folds


def describe(run: Path, data: Checked, folds: Sequence[Fold], hz: float) -> None:
    """Writes the manifest, with the run's own folds, and the labels."""
    tested, lone, rows = {i: fold.name for fold in folds for i in fold.test}, len(folds) == 1, []
    for name, r in data.recordings.items():
        write_labels(run / "features" / "labels" / f"{name}.csv", r.labels)
        split = ("test" if name in tested else "train") if lone else tested[name]
        files = f"fold-{folds[0].name if lone else '{fold}'}/{name}.npy", f"labels/{name}.csv"
        rows.append((name, r.group, split, hz, *files))
    table = pd.DataFrame(rows, columns=["id", "group", "split", "hz", "features", "labels"])
    write_text(run / "features" / "manifest.csv", table.to_csv(index=False, lineterminator="\n"))
    if data.dataset.simulated:
        write_text(run / "features" / SIMULATED_MARK, "These features are of simulated recordings.\n")


def write(run: Path, member: Member, inputs: Sequence[Mapping[str, Path]]) -> None:
    """Arrays of (time, input, channel)."""
    for name in inputs[0]:
        stacked = np.stack([np.load(files[name]) for files in inputs], 1)
        write_array(run / "features" / f"fold-{member.fold.name}" / f"{name}.npy", stacked)
