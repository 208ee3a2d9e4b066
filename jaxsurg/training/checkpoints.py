"""Orbax checkpoints of a member in mid-training. They are deleted once its weights are written.

Each is one zip file, so that it reaches a disk or a bucket whole, and its checksums tell if it was damaged later.
"""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from jaxsurg.evaluation.runs import FORMAT
from jaxsurg.progress import Log
from jaxsurg.storage import atomic, files_in, on_bucket, writing

KEPT = 2
FORMAT_MARK = f"format {FORMAT}, npz".encode()
"""A checkpoint is a list of arrays without names, so it only fits the networks of the format that it was saved in."""


class Checkpoints:
    """One member's checkpoints of one stage. They hold host arrays, so any number of devices can resume from them."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self._scratch = folder, scratch

    def _files(self) -> list[Path]:
        files = (file for file in files_in(self.folder) if file.suffix == ".zip" and file.stem.isdecimal())
        return sorted(files, key=lambda file: -int(file.stem))

    @contextmanager
    def _unpacked(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self._scratch) as folder:
            yield Path(folder, "checkpoint")

    def save(self, step: int, leaves: Sequence[np.ndarray]) -> None:
        from jaxsurg.training.checkpointer import checkpointer

        with atomic(self.folder / f"{step}.zip") as file, self._unpacked() as unpacked:
            with writing(self._scratch), checkpointer() as orbax:
                orbax.save(unpacked, [np.asarray(x) for x in leaves])
            with zipfile.ZipFile(file, "w") as archive:
                archive.comment = FORMAT_MARK
                for path in unpacked.rglob("*"):
                    archive.write(path, path.relative_to(unpacked))
        # Any later one is damaged, or training would have resumed from it.
        for old in {*self._files()} - {*[file for file in self._files() if int(file.stem) <= step][:KEPT]}:
            old.unlink()

    def newest(self, log: Log) -> tuple[int, list[np.ndarray]]:
        """The last step that was saved and is whole, with its arrays. Without one, 0."""
        for file in self._files():
            with self._unpacked() as unpacked:
                try:
                    with file.open("rb") as opened, zipfile.ZipFile(opened) as archive:
                        if archive.comment != FORMAT_MARK:
                            log.say(f"{file} was saved by another release, so its stage starts again.")
                            continue
                        archive.extractall(unpacked)
                except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError) as error:
                    log.say(f"{file} is damaged ({error}), so it is passed over.")
                    continue
                from jaxsurg.training.checkpointer import checkpointer

                with checkpointer() as orbax:
                    return int(file.stem), orbax.restore(unpacked)
        return 0, []

    def delete(self) -> None:
        if on_bucket(self.folder):
            for file in self._files():
                file.unlink()
        else:
            shutil.rmtree(self.folder, ignore_errors=True)
