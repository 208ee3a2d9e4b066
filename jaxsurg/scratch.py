"""Scratch folders, which may hold frames of patients and so must not outlive the process that made them.

The process holds a lock in its folder. The operating system releases that lock however the process ends, so a later
command can tell an abandoned folder from one that is in use.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

LOCK = ".scratch-lock"
LOCKED_MARK = ".scratch-was-locked"
"""Made once the lock is held, so that a folder that is only just being set up is not taken for abandoned."""


def _delete(folder: Path) -> None:
    """Deletes the subfolders first, so that the mark is still there if the process is killed halfway."""
    for subfolder in list(folder.glob("*/")):
        shutil.rmtree(subfolder, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def has_lock(folder: Path) -> bool:
    return (folder / LOCKED_MARK).exists()


def remove_abandoned(parent: Path, prefix: str) -> None:
    """Deletes the scratch folders in `parent` whose process has ended."""
    for folder in list(parent.glob(f"{prefix}*")):
        # A folder that is in use gives a Timeout, and one of another user gives an OSError.
        with suppress(Timeout, OSError):
            if has_lock(folder):
                with FileLock(folder / LOCK, fallback_to_soft=False).acquire(blocking=False):
                    _delete(folder)


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yields a new, private folder in `parent`, and deletes it afterwards."""
    remove_abandoned(parent, prefix)
    # If a signal interrupts `_delete`, the temporary directory's own cleanup finishes the job.
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        lock = FileLock(folder / LOCK, fallback_to_soft=False)
        with suppress(NotImplementedError, OSError):  # Some network file systems have no locks.
            lock.acquire(blocking=False)
            (folder / LOCKED_MARK).touch()
        try:
            yield folder
        finally:
            _delete(folder)
            lock.release()
