"""Finding the files that a stream names."""

import glob
import re
from pathlib import Path

from jaxsurg.errors import InputError


def natural(text: object) -> list[tuple[int, str]]:
    """A sort key that puts part2 before part10."""
    parts = re.split(r"([0-9]+)", str(text))
    return [(int(part), part) if i % 2 else (-1, part) for i, part in enumerate(parts)]


def parts_of(path: Path, fold: str = "") -> list[Path]:
    """The file `path`, or else the files that match it as a glob, in natural order."""
    path = Path(str(path).replace("{fold}", fold))
    if path.exists():
        return [path]
    # Folders that exist are taken literally, so that brackets in their names are not a pattern.
    root = next(parent for parent in path.absolute().parents if parent.exists())
    matches = glob.glob(str(path.absolute().relative_to(root)), root_dir=root)  # noqa: PTH207
    if not matches:
        raise InputError(f"{path}: no such file.")
    return [root / match for match in sorted(matches, key=natural)]
