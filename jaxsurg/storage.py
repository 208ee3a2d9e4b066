"""Writing files whole or not at all, and naming things by their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path beside `path`. The file or folder made there takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        if scratch.is_file():
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def digest(*parts: Any) -> str:
    """A key for any nesting of JSON values and arrays."""

    def encode(array: np.ndarray) -> list:
        return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=encode).encode()).hexdigest()[:32]


def require_space(needs: Mapping[Path, int]) -> None:
    """Raises unless each folder's disk has room for all the bytes that are to be written to it."""
    disks = {folder: next(p for p in (folder, *folder.absolute().parents) if p.exists()) for folder in needs}
    for folder, disk in disks.items():
        needed = sum(size for other, size in needs.items() if disks[other].stat().st_dev == disk.stat().st_dev)
        if needed > (free := shutil.disk_usage(disk).free):
            raise InputError(
                f"{folder}: too little disk. The run needs {needed / 1e9:.2f} GB there and {free / 1e9:.2f} GB is "
                "free. Free some, or choose another disk with --cache or --out."
            )
