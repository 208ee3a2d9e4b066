"""Features of video as a manifest dataset, which the temporal models can be trained on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.align import Aligned
from jaxsurg.data.labels import write_labels
from jaxsurg.data.readers.manifest import SIMULATED_MARK, VIEWS_FILE
from jaxsurg.data.recording import Fold
from jaxsurg.storage import write_array, write_json, write_text

COLUMNS = ["id", "group", "split", "hz", "features", "labels"]


def fit_a_manifest(folds: Sequence[Fold], ids: Sequence[str]) -> bool:
    """Whether a split column can state the folds: there is one, or between them they test each recording once."""
    return len(folds) == 1 or Counter(name for fold in folds for name in fold.test) == Counter(ids)


def array_file(fold: str | None, recording: str) -> str:
    """Within the dataset's folder. Features that serve all folds have no `fold`."""
    return f"{'all' if fold is None else f'fold-{fold}'}/{recording}.npy"


def write_features(file: Path, of_each_encoder: Sequence[Path]) -> None:
    """Writes an array of (time, view, channel) from the cache's files. An encoder gives one view or several."""
    arrays = [np.load(cached) for cached in of_each_encoder]
    write_array(file, np.concatenate([x.reshape(len(x), -1, x.shape[-1]) for x in arrays], 1))


@dataclass(frozen=True)
class FeatureDataset:
    recordings: Mapping[str, Aligned]
    folds: Sequence[Fold]
    """They must `fit_a_manifest`. Without any, the manifest states no split."""
    by_fold: bool
    """Whether each fold has features of its own."""
    hz: float
    views: Sequence[str]
    simulated: bool

    def _split(self, recording: str) -> str:
        if len(self.folds) != 1:
            return next((fold.name for fold in self.folds if recording in fold.test), "")
        (fold,) = self.folds
        sides = dict.fromkeys(fold.test, "test") | dict.fromkeys(fold.validation, "validation")
        return sides.get(recording, "train")

    def describe(self, folder: Path) -> None:
        """Writes all but the arrays: the manifest, the labels, and the names of the views."""
        fold = None
        if self.by_fold:
            fold = self.folds[0].name if len(self.folds) == 1 else "{fold}"
        rows = []
        for name, recording in self.recordings.items():
            labels = f"labels/{name}.csv" if len(recording.labels.labels) else ""
            if labels:
                write_labels(folder / labels, recording.labels)
            rows.append((name, recording.group, self._split(name), self.hz, array_file(fold, name), labels))
        write_json(folder / VIEWS_FILE, list(self.views))
        if self.simulated:
            write_text(folder / SIMULATED_MARK, "These features are of simulated recordings.\n")
        write_text(
            folder / "manifest.csv", pd.DataFrame(rows, columns=COLUMNS).to_csv(index=False, lineterminator="\n")
        )
