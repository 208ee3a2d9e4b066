"""What a cross-validation checks about its folder before it trains: that it loses no file, and mixes no labels."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.checks import Checked
from jaxsurg.data.input_files import dataset_files
from jaxsurg.data.labels import read_labels, write_labels
from jaxsurg.data.recording import Segments
from jaxsurg.errors import ConflictError, InputError
from jaxsurg.evaluation import truth
from jaxsurg.evaluation.report.files import require_report_replaceable
from jaxsurg.evaluation.run_files import ScoreFile
from jaxsurg.methods.base import Method
from jaxsurg.outputs import OutputFolder, require_not_inputs
from jaxsurg.training import run_folder
from jaxsurg.training.hosts import Hosts


def _holds(file: Path, labels: Segments) -> bool:
    """Whether a file has these labels, as they would be after writing and reading them."""
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder, "labels.csv")
        write_labels(written, labels)
        if written.read_bytes() == file.read_bytes():
            return True
        expected = read_labels(written)
    try:
        found = read_labels(file)
    except InputError:
        return False
    if not np.array_equal(found.labels, expected.labels):
        return False
    return np.allclose([found.starts, found.ends], [expected.starts, expected.ends], rtol=0, atol=1e-6)


@dataclass(frozen=True)
class RunOutputs:
    folder: Path
    config: Method
    opened: Sequence[Checked]
    """The data of the folds that this command trains, and then that of the run's other folds, if it has any."""
    overwrite: bool
    with_report: bool

    @classmethod
    def of(
        cls,
        folder: Path,
        config: Method,
        data: Checked,
        open_folds: Callable[[Sequence[str]], Checked],
        hosts: Hosts,
        overwrite: bool,
        with_report: bool,
    ) -> "RunOutputs":
        """results.json covers the folds that were trained earlier too, so it opens their data as it is now."""
        stored = hosts.from_lead(lambda: list(run_folder.stored_folds(folder)))
        others = [name for name in stored if name not in {fold.name for fold in data.folds}]
        opened = [data]
        # Another fold's ready-made features may be gone. Then its labels alone are compared, through truth/.
        with suppress(InputError):
            if others and not (earlier := open_folds(others)).problems:
                opened.append(earlier)
        return cls(folder, config, opened, overwrite, with_report)

    def folds(self) -> dict[str, Any]:
        """Each opened fold as the run stores it, to be compared with what the run has."""
        return {fold.name: data.describe(fold) for data in self.opened for fold in data.folds}

    def _held_out_labels(self) -> dict[str, Segments]:
        return {
            name: self.config.scored(data.recordings[name])
            for data in self.opened
            for fold in data.folds
            for name in fold.held_out
        }

    def _require_same_labels(self) -> None:
        """For the stored folds that could not be opened, as far as their recordings could."""
        recordings, opened = self.opened[0].recordings, self.folds()
        for fold_name, fold in run_folder.stored_folds(self.folder).items():
            if fold_name in opened:
                continue
            for name in (*fold["test"], *fold.get("validation", ())):
                file = truth.truth_file(self.folder, name)
                if name in recordings and file.exists() and not _holds(file, self.config.scored(recordings[name])):
                    raise run_folder.other_data(self.folder, fold_name)

    def require_replaceable(self) -> None:
        data = self.opened[0]
        inputs = dataset_files(data.dataset, [fold.name for fold in data.folds])
        self._require_same_labels()
        files = {truth.truth_file(self.folder, name): labels for name, labels in self._held_out_labels().items()}
        require_not_inputs(list(files), inputs)
        for file, labels in files.items():
            if file.exists() and not self.overwrite and not _holds(file, labels):
                raise ConflictError(
                    f"{file} differs from the labels in {data.dataset.path}, and the run would be scored on it. Move "
                    "it away, choose another --out, or replace it with --overwrite (overwrite=True in Python)."
                )
        if not run_folder.is_run(self.folder):
            own_files = OutputFolder(self.folder, "training", inputs, self.overwrite)
            own_files.require_replaceable(["config.json", "splits.json", "results.json"])
        ScoreFile(self.folder / "results.json", self.overwrite).require_replaceable()
        if self.with_report:
            require_report_replaceable(self.folder, inputs, self.overwrite)

    def save_truth(self) -> None:
        """Keeps the held-out labels, so that the run can be scored and drawn without the dataset."""
        held_out = self._held_out_labels()
        for name, labels in held_out.items():
            file = truth.truth_file(self.folder, name)
            if not file.exists() or not _holds(file, labels):
                write_labels(file, labels)
        truth.store_hashes(self.folder, held_out)
