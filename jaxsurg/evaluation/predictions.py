"""Class probabilities over time, and their CSV form."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.labels import UNLABELLED, as_text
from jaxsurg.errors import ConflictError
from jaxsurg.outputs import OutputFile, require_csv_name, require_not_inputs
from jaxsurg.storage import as_path, atomic

ROWS_AT_ONCE = 4096
UNFAMILIAR_VIDEO = "unfamiliar_video"
"""The column that marks video which is frozen or unlike any in training, and was used for want of anything else."""
NO_ANSWER = "no_answer"
"""The column that marks the steps without any input that the model could use. Their label is "-"."""


def _cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([text])
    return line.getvalue().removesuffix("\r\n")


def prediction_output(path: Path, inputs: Sequence[Path], overwrite: bool) -> OutputFile:
    require_not_inputs([path], inputs)
    require_csv_name(path)
    # A run's own prediction may equal one that `predict` wrote, and so have a receipt.
    if path.resolve().match("fold-*/seed-*/*/*.csv") and path.exists() and not overwrite:
        raise ConflictError(f"{path} belongs to a run, whose scores would change. Write to another place.")
    return OutputFile(path, "prediction", inputs, overwrite)


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one recording, at the times k / hz."""

    hz: float
    classes: Sequence[str]
    probabilities: np.ndarray
    """(time, class)"""
    attention: np.ndarray
    """(time, node): how much of the graph's attention each input gets. It may have no nodes."""
    at: np.ndarray | None = None
    """The times, if they are not every step from 0."""
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further numbers for each time."""
    distrusted_s: float = 0.0
    """For how long the video was frozen, or unlike any in training, whether or not it could be left out."""
    least_confidence: float = 0.0
    """Below this it abstains, and the label is "-"."""
    input_files: Sequence[Path] = field(default=(), repr=False)
    """The files of the recording and of the run that it was made from."""

    @property
    def times(self) -> np.ndarray:
        return np.arange(len(self.probabilities)) / self.hz if self.at is None else self.at

    @property
    def labels(self) -> np.ndarray:
        return np.array([*self.classes, UNLABELLED])[self._answers]

    @property
    def _answers(self) -> np.ndarray:
        abstains = (self.confidence < self.least_confidence) | self.columns.get(NO_ANSWER, False)
        return np.where(abstains, -1, self.probabilities.argmax(1))

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(1)

    def lines(self) -> Iterator[str]:
        """The header time_s,label,confidence,p_<class>... with any further `columns`, and then the rows."""
        yield (
            ",".join(["time_s,label,confidence", *(_cell(f"p_{name}") for name in self.classes), *self.columns]) + "\n"
        )
        names, times = [_cell(as_text(name)) for name in self.classes] + [UNLABELLED], self.times
        answers = self._answers
        line = "%.4f,%s" + ",%.5f" * (1 + len(self.classes)) + ",%g" * len(self.columns) + "\n"
        for at in range(0, len(times), ROWS_AT_ONCE):
            block, *more = (x[at : at + ROWS_AT_ONCE] for x in (self.probabilities, *self.columns.values()))
            rows = zip(times[at:], answers[at:], block.max(1), np.column_stack([block, *more]).tolist())
            yield from (line % (time, names[best], most, *row) for time, best, most, row in rows)

    def to_csv(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Replaces an unedited prediction, any other file only with `overwrite`, and never one of `input_files`."""
        with prediction_output(as_path(path), self.input_files, overwrite).replacing() as scratch:
            self.write(scratch)

    def write(self, path: Path) -> None:
        """Writes the CSV file whatever is there, which is right for a run's own files."""
        with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.writelines(self.lines())


def read_probabilities(path: Path) -> pd.DataFrame:
    """A file that `to_csv` wrote, without its label and confidence. A class's column is p_<class>."""
    with path.open("rb") as file:
        return pd.read_csv(file, usecols=lambda name: name not in ("label", "confidence"), keep_default_na=False)
