"""Finding the files that a stream names."""

import glob
import re
from contextlib import suppress
from pathlib import Path

from jaxsurg.errors import InputError
from jaxsurg.storage import on_bucket


class MissingError(InputError):
    """Nothing has the name that a stream gives."""


def natural(text: object) -> list[tuple[int, str]]:
    """A sort key that puts part2 before part10."""
    parts = re.split(r"([0-9]+)", str(text))
    return [(int(part), part) if i % 2 else (-1, part) for i, part in enumerate(parts)]


def parts_of(path: Path, fold: str = "") -> list[Path]:
    """The file `path`, or else the files that match it as a glob, in natural order."""
    bucket = on_bucket(path)
    path = getattr(path, "with_segments", Path)(str(path).replace("{fold}", fold))
    if path.exists():
        return [path]
    # Folders that exist are taken literally, so that brackets in their names are not a pattern.
    root = next(parent for parent in path.absolute().parents if parent.exists())
    pattern = path.absolute().relative_to(root).as_posix()
    matches = root.glob(pattern) if bucket else (root / name for name in glob.glob(pattern, root_dir=root))  # noqa: PTH207
    if not (parts := sorted(matches, key=natural)):
        raise MissingError(f"{path}: no such file.")
    return parts


def joining_notes(stream: str, path: Path, fold: str = "") -> list[str]:
    """A glob that was meant for one recording's parts may have matched several patients' files."""
    with suppress(MissingError):  # A video may be in the cache alone.
        parts = parts_of(path, fold)
        if len(parts) > 1:
            names = ", ".join(part.name for part in parts)
            return [f"{path} joins {len(parts)} files into one recording's {stream}, in this order: {names}."]
    return []
