"""Class probabilities over time, and their CSV form."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxsurg.data.labels import as_text
from jaxsurg.storage import as_path, atomic

ROWS_AT_ONCE = 4096


def _cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([text])
    return line.getvalue().removesuffix("\r\n")


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one recording, at the times k / hz."""

    hz: float
    classes: Sequence[str]
    probabilities: np.ndarray
    """(time, class)"""
    attention: np.ndarray
    """(time, node): how much of the graph's attention each input gets."""

    @property
    def times(self) -> np.ndarray:
        return np.arange(len(self.probabilities)) / self.hz

    @property
    def labels(self) -> np.ndarray:
        return np.array(self.classes)[self.probabilities.argmax(1)]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(1)

    def to_csv(self, path: Path | str) -> None:
        """Writes time_s,label,confidence,p_<class>..."""
        header = ["time_s", "label", "confidence", *(_cell(f"p_{name}") for name in self.classes)]
        names, line = [_cell(as_text(name)) for name in self.classes], "%.4f,%s" + ",%.5f" * len(header[2:]) + "\n"
        times = self.times
        with atomic(as_path(path)) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(header) + "\n")
            for at in range(0, len(times), ROWS_AT_ONCE):
                block = self.probabilities[at : at + ROWS_AT_ONCE]
                rows = zip(times[at:], block.argmax(1), block.tolist())
                file.writelines(line % (time, names[best], row[best], *row) for time, best, row in rows)
