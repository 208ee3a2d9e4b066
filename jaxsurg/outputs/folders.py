"""An output that is several files in a folder, such as a report or an export.

A hidden record in the folder lists each file with a hash of its content. It travels with the folder, and tells which
files of the previous output have become stale. The user's other files in the folder are left alone.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jaxsurg.errors import ConflictError
from jaxsurg.outputs import receipts
from jaxsurg.outputs.files import require_not_inputs, require_unedited, require_writable_folder
from jaxsurg.scratch import scratch_folder
from jaxsurg.storage import copy, make_folder, on_bucket, read_format, write_json, writing

FORMAT = 1
STAGING = ".jaxsurg-staging-"

Record = Mapping[str, Sequence[str]]
"""For each file's name within the folder, the hashes of what jaxsurg may have written there."""


def _stays_inside(name: str) -> bool:
    """A record may come with someone else's run, and must not lead to files outside it."""
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


@dataclass(frozen=True)
class OutputFolder:
    """The files that one kind of output has in a folder. `kind`, `inputs` and `overwrite` are as in `OutputFile`."""

    folder: Path
    kind: str
    inputs: Sequence[Path] = ()
    overwrite: bool = False
    from_earlier_release: Sequence[str] = ()
    """The files to take as unedited if the folder has no record, since they were written before there were any."""

    @property
    def _record_file(self) -> Path:
        return self.folder / f".jaxsurg-{self.kind}.json"

    def has_record(self) -> bool:
        return self._record_file.exists()

    def record(self) -> Record:
        if self.has_record():
            files = read_format(self._record_file, FORMAT, "Upgrade it.")["files"]
            return {name: hashes for name, hashes in files.items() if _stays_inside(name)}
        present = [name for name in self.from_earlier_release if _stays_inside(name) and (self.folder / name).is_file()]
        return {name: [receipts.content_hash(self.folder / name)] for name in present}

    def may_have_written(self, name: str) -> bool:
        """Whether a file counts as this output's, edited or not. With `overwrite`, its name is enough."""
        path = self.folder / name
        return path.is_file() and (self.overwrite or name in self.record() or receipts.has_receipt(path, self.kind))

    def require_replaceable(self, names: Iterable[str]) -> None:
        require_writable_folder(self.folder)
        paths = {name: self.folder / name for name in names}
        require_not_inputs(list(paths.values()), self.inputs)
        record = self.record()
        known = {path: record.get(name, ()) for name, path in paths.items()}
        for path in known:
            require_unedited(path, self.kind, self.overwrite, lambda file: receipts.content_hash(file) in known[file])

    def require_own_folder(self) -> None:
        """For an output that is a whole folder: refuses one that holds something else, or an edited output."""
        require_writable_folder(self.folder)
        self.require_replaceable(self.record())
        if self.overwrite or self.has_record() or not self.folder.is_dir():
            return
        if any(not path.name.startswith(STAGING) for path in self.folder.iterdir()):
            raise ConflictError(
                f"{self.folder} is not empty, and jaxsurg has no record of writing it as {self.kind} output. Name a "
                "new folder, or write into this one with --overwrite (overwrite=True in Python)."
            )

    @contextmanager
    def replacing(self, keep_previous: bool = False, must_go: Sequence[str] = ()) -> Iterator[Path]:
        """Yields an empty folder on disk. If the block succeeds, the files written there replace the previous output.

        Previous files that were not written again are deleted, unless they are edited or `keep_previous` is set.
        Those that `must_go` names are deleted even if they are edited, which then takes `overwrite`.
        """
        require_writable_folder(self.folder)
        if on_bucket(self.folder):
            parent = Path(tempfile.gettempdir())
        else:
            # On the same disk, a file is moved into place whole.
            parent = self.folder if self.folder.exists() else self.folder.resolve().parent
        with writing(self.folder):
            make_folder(parent)
            with scratch_folder(parent, STAGING) as scratch:
                staged = scratch / "files"
                staged.mkdir()
                yield staged
                self._publish(staged, keep_previous, must_go)

    def _publish(self, staged: Path, keep_previous: bool, must_go: Sequence[str]) -> None:
        # They keep the order of writing, since the last file is the one that marks an output as complete.
        files = sorted(filter(Path.is_file, staged.rglob("*")), key=lambda file: file.stat().st_mtime_ns)
        new = {file.relative_to(staged).as_posix(): [receipts.content_hash(file)] for file in files}
        previous = self.record()
        stale = [] if keep_previous else [name for name in previous if name not in new]
        unwanted = [name for name in stale if self._is_as_recorded(name, previous)]
        unwanted += [name for name in must_go if name not in new and self.may_have_written(name)]
        self.require_replaceable([*new, *unwanted])
        for file in files:
            receipts.issue(file, self.kind)
        if not on_bucket(self.folder) and not self.folder.exists():
            write_json(staged / self._record_file.name, {"format": FORMAT, "files": new})
            staged.rename(self.folder.resolve())
            return
        # Until all files are in place, the record allows both versions, so that a killed command can be run again.
        self._write_record({name: [*previous.get(name, ()), *new.get(name, ())] for name in {*previous, *new}})
        for name in unwanted:
            self._delete(name)
        for name in new:
            self._move(staged / name, self.folder / name)
        self._write_record({name: hashes for name, hashes in previous.items() if name not in stale} | new)

    def _is_as_recorded(self, name: str, record: Record) -> bool:
        path = self.folder / name
        return path.is_file() and receipts.content_hash(path) in record[name]

    def _write_record(self, record: Record) -> None:
        write_json(self._record_file, {"format": FORMAT, "files": record})

    def _delete(self, name: str) -> None:
        """Deletes a file, and the subfolders that this leaves empty."""
        path = self.folder / name
        if not path.exists():
            return
        path.unlink()
        if on_bucket(path):
            return
        for parent in path.parents:
            if parent == self.folder or parent.is_symlink() or any(parent.iterdir()):
                break
            parent.rmdir()

    @staticmethod
    def _move(source: Path, target: Path) -> None:
        make_folder(target.parent)
        if on_bucket(target) or source.stat().st_dev != target.parent.stat().st_dev:
            copy(source, target)
        else:
            source.replace(target)
