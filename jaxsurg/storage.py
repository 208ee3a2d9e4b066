"""Files on a disk or a bucket: writing them whole or not at all, and naming things by their content."""

import hashlib
import io
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.errors import NO_ROOM, InputError

PARTIAL = ".*.partial*"
"""The names of files that are still being written."""
CONCURRENT_REQUESTS = 32
_write_checks: dict[Path, Callable[[], None]] = {}


def on_bucket(path: Any) -> bool:
    return hasattr(path, "fs") and not isinstance(path, Path)


def _with_strict_filesystem(path: Any) -> Any:
    from jaxsurg.bucket_filesystem import StrictFileSystem

    if isinstance(path.fs, StrictFileSystem):
        return path
    strict = path.with_segments(path)
    strict._fs_cached = StrictFileSystem(path.fs, path.protocol)  # UPath hands this on to the paths made from it.
    return strict


def as_path(where: Path | str) -> Path:
    """A path on disk or, for a URL such as gs://bucket/run, a `UPath`, which has the same methods."""
    if on_bucket(where):
        return _with_strict_filesystem(where)
    if not isinstance(where, str) or "://" not in where:
        return Path(where)
    if where.startswith("file://"):
        return Path(where.removeprefix("file://"))
    from upath import UPath

    try:
        # Other hosts write there too, so a remembered listing would be wrong.
        path = _with_strict_filesystem(UPath(where, use_listings_cache=False))
        path.exists()
    except Exception as error:  # Each kind of bucket has errors of its own.
        raise InputError(f"{where} cannot be reached: {error.__cause__ or error}") from error
    return path


class CacheFolders(NamedTuple):
    local: Path
    bucket: Path | None


def cache_folders(folder: Path | str | None) -> CacheFolders:
    """Where a cache is. If it is on a bucket, the default folder holds this host's copies."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "jaxsurg")
    given = as_path(folder or os.environ.get("JAXSURG_CACHE") or default)
    if on_bucket(given):
        return CacheFolders(default.expanduser().absolute(), given)
    return CacheFolders(given.expanduser().absolute(), None)


def make_folder(path: Path) -> None:
    """A bucket has no folders, and would take this as an order to create the bucket."""
    if not on_bucket(path):
        path.mkdir(parents=True, exist_ok=True)


def files_in(folder: Path) -> list[Path]:
    """What a folder holds, if it exists, but for hidden files."""
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".")) if folder.is_dir() else []


def fingerprint(path: Path) -> list[Any]:
    """What changes whenever a file does."""
    if on_bucket(path):
        return [str(path), path.fs.ukey(path.path)]  # type: ignore[attr-defined]
    stat = path.stat()
    return [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def listing_fingerprint(folder: Any) -> str:
    """What changes whenever a file in a bucket's folder does. It takes one request for every thousand files."""
    return digest(str(folder), sorted(map(str, folder.fs.ls(folder.path, detail=True))))


def fingerprints(files: Sequence[Path]) -> list[list[Any]]:
    """On a bucket, many are asked for at once."""
    if not on_bucket(files[0]):
        return [fingerprint(file) for file in files]
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        return list(pool.map(fingerprint, files))


def download(files: Sequence[Any]) -> list[bytes]:
    """The contents of some small files on a bucket, which are all asked for at once."""
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        return list(pool.map(lambda file: file.fs.cat_file(file.path), files))


@contextmanager
def checking_writes(folder: Path, check: Callable[[], None]) -> Iterator[None]:
    """In the block, `check` is called before a file is put anywhere in `folder`, and can prevent that by raising."""
    _write_checks[folder] = check
    try:
        yield
    finally:
        del _write_checks[folder]


def _check_write(path: Path) -> None:
    for folder, check in list(_write_checks.items()):
        if str(path).startswith(str(folder).rstrip("/") + "/"):
            check()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full disk into a message that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"{path} could not be written: the disk is full ({os.strerror(error.errno)}). Finished work is kept, so "
            "free some space and run the same command again."
        ) from error


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields `folder` or, if that is on a bucket, one on disk whose files go there if the block succeeds."""
    if not on_bucket(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        yield Path(local)
        for file in sorted(filter(Path.is_file, Path(local).rglob("*"))):
            copy(file, folder / file.relative_to(local).as_posix())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path on disk. The file or folder made there takes the place of `path` if the block succeeds."""
    if on_bucket(path):
        with writing(path), staged(path.parent) as folder:
            yield folder / path.name
        return
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        with writing(path):
            make_folder(path.parent)
            yield scratch
            if scratch.is_file():
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            _check_write(path)
            scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def copy(source: Any, target: Any) -> None:
    if on_bucket(target) and not on_bucket(source):
        _check_write(target)
        target.fs.put_file(str(source), target.path)  # An object appears whole or not at all.
        return
    with atomic(target) as scratch:
        if on_bucket(source):
            source.fs.get_file(source.path, str(scratch))
        else:
            shutil.copyfile(source, scratch)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_in_place(path: Any, content: bytes, must_be_new: bool) -> None:
    """Writes a small file with no scratch file. With `must_be_new`, raises `FileExistsError` if there is one."""
    if on_bucket(path):
        path.fs.pipe_file(path.path, content, mode="create" if must_be_new else "overwrite")
        return
    with path.open("xb" if must_be_new else "wb") as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def read_format(path: Path, latest: int, advice: str) -> dict[str, Any]:
    """A JSON file of ours, unless its "format" is later than `latest`."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} was not written by jaxsurg.")
    if content["format"] > latest:
        raise InputError(f"{path} has format {content['format']}, and this jaxsurg reads up to {latest}. {advice}")
    return content


def write_array(path: Path, array: np.ndarray) -> None:
    np.save(content := io.BytesIO(), array)
    write_bytes(path, content.getvalue())


def read_array(path: Path) -> np.ndarray:
    """A .npy file, which is mapped into memory if it is on disk."""
    if on_bucket(path):
        return np.lib.format.read_array(io.BytesIO(path.read_bytes()))
    return np.lib.format.open_memmap(path, "r")


def digest(*parts: Any) -> str:
    """A key for any nesting of JSON values and arrays."""

    def encode(array: np.ndarray) -> list:
        return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=encode).encode()).hexdigest()[:32]


def require_space(needs: Mapping[Path, int]) -> None:
    """Raises unless each folder's disk has room for all the bytes that are to be written to it."""
    needs = {folder: size for folder, size in needs.items() if not on_bucket(folder)}
    disks = {folder: next(p for p in (folder, *folder.absolute().parents) if p.exists()) for folder in needs}
    for folder, disk in disks.items():
        needed = sum(size for other, size in needs.items() if disks[other].stat().st_dev == disk.stat().st_dev)
        if needed > (free := shutil.disk_usage(disk).free):
            raise InputError(
                f"{folder}: too little disk. The run needs {needed / 1e9:.2f} GB there and {free / 1e9:.2f} GB is "
                "free. Free some, or choose another disk with --cache or --out."
            )
