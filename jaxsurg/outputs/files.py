"""An output that is a single file, and the checks that every output passes."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jaxsurg.errors import ConflictError, InputError
from jaxsurg.outputs import receipts
from jaxsurg.storage import atomic, on_bucket

CSV_SUFFIXES = (".csv", ".txt", ".dat", ".out", ".tmp", "")
"""Apart from .csv, these say nothing about a file's format."""


def require_csv_name(path: Path) -> None:
    if path.suffix.lower() not in CSV_SUFFIXES:
        raise InputError(f"{path}: the output is CSV, and {path.suffix} names another format. End the name in .csv.")


def _identity(path: Path) -> Hashable:
    """What all the names of one file have in common, be they relative paths, symbolic links or hard links."""
    if on_bucket(path):
        return str(path.resolve())
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_glob(path: Path) -> bool:
    return any(character in str(path) for character in "*?[") and not path.exists()


def require_not_inputs(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuses a path that is one of `inputs`, or that a glob among them would match the next time."""
    by_identity = {_identity(source): source for source in inputs}
    patterns = [source for source in inputs if _is_glob(source)]
    for path in paths:
        source = by_identity.get(_identity(path))
        for pattern in patterns:
            if PurePosixPath(str(path.resolve())).match(str(pattern.resolve())):
                source = pattern
        if source is not None:
            other_name = "" if source == path else f" ({source})"
            raise ConflictError(
                f"{path} is one of this command's inputs{other_name}, and not even --overwrite replaces an input. "
                "Write to another place."
            )


def require_writable_folder(folder: Path) -> None:
    """The folder need not exist yet, as long as it can be made."""
    if on_bucket(folder):
        return
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so nothing can be written into it. Name a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is read-only. Write to another place.")


def require_unedited(path: Path, kind: str, overwrite: bool, is_unedited: Callable[[Path], bool]) -> None:
    """Refuses a file that is in the way, unless a receipt or `is_unedited` vouches for it."""
    require_writable_folder(path.parent)
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device, and the output is a file. Give it another name.")
    if overwrite or is_unedited(path) or receipts.has_receipt(path, kind):
        return
    raise ConflictError(
        f"{path} would be lost: it has been edited, or jaxsurg has no record of writing it as {kind} output. Move it "
        "away, write to another place, or replace it with --overwrite (overwrite=True in Python)."
    )


def _never(_: Path) -> bool:
    return False


@dataclass(frozen=True)
class OutputFile:
    """A file that a command writes for the user.

    >>> output = OutputFile(Path("boxes.csv"), "detection", inputs=[Path("room.mp4")])
    >>> output.require_replaceable()
    >>> with output.replacing() as scratch:
    ...     scratch.write_text("time_s,x1,y1,x2,y2,score")
    """

    path: Path
    kind: str
    """One kind of output does not replace another: predictions do not replace boxes."""
    inputs: Sequence[Path] = ()
    """The files and globs that the command reads."""
    overwrite: bool = False
    is_from_earlier_release: Callable[[Path], bool] = _never
    """Recognises what was written before there were receipts."""

    def require_replaceable(self) -> None:
        require_not_inputs([self.path], self.inputs)
        require_unedited(self.path, self.kind, self.overwrite, self.is_from_earlier_release)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yields a scratch path. The file written there takes the place of `path` if the block succeeds."""
        self.require_replaceable()
        with atomic(self.path) as scratch:
            yield scratch
            receipts.issue(scratch, self.kind)
