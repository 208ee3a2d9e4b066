"""What the cache holds, which dataset each entry belongs to, and removing entries."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from jaxsurg.data.cache import USES, Cache
from jaxsurg.errors import InputError
from jaxsurg.storage import PARTIAL, as_path, read_json

KINDS = ("frames", "features", "stages", "compiled", "datasets", "simulated", "times", "sizes", "hashes")
"""The cache's folders of entries. Nothing else in it is counted or removed."""
DAY_S = 24 * 3600


class Use(NamedTuple):
    """A record of the entries that a dataset has needed."""

    file: Path
    dataset: str
    entries: set[Path]
    last_used: float


def _uses(cache: Cache) -> list[Use]:
    records = {file: read_json(file) for file in sorted((cache.folder / USES).glob("*.json"))}
    return [
        Use(file, record["dataset"], {cache.folder / name for name in record["entries"]}, file.stat().st_mtime)
        for file, record in records.items()
    ]


def _entries(cache: Cache) -> Iterator[Path]:
    """Files that are being written are left to their writers."""
    for kind in KINDS:
        yield from (entry for entry in (cache.folder / kind).glob("*") if not entry.match(PARTIAL))


def _size(entry: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(file.stat().st_size for file in entry.rglob("*")) if entry.is_dir() else entry.stat().st_size
    return 0


def _remove(entries: Iterable[Path]) -> int:
    """Returns the bytes that it frees."""
    freed = 0
    for entry in entries:
        freed += _size(entry)
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)
    return freed


def _uses_of(dataset: str, uses: list[Use]) -> list[Use]:
    """The dataset is named by its path or, if only one has that name, by the name of its folder."""
    path = as_path(dataset).absolute()
    found = [use for use in uses if use.dataset in (dataset, str(path), str(path.resolve()))]
    found = found or [use for use in uses if Path(use.dataset).name == dataset]
    if len({use.dataset for use in found}) != 1:
        known = ", ".join(dict.fromkeys(use.dataset for use in found or uses)) or "none"
        raise InputError(f"{dataset} does not name one dataset of the cache. Give one of these: {known}.")
    return found


def cache_contents(
    cache: Path | str | None = None, *, remove_dataset: str | None = None, remove_older_than_days: float | None = None
) -> dict[str, Any]:
    """What this machine's cache holds, in bytes by kind and by dataset, after removing what is asked for.

    An entry's age counts from when it was written, or from when a dataset that needs it was last used.
    """
    if remove_older_than_days is not None and not remove_older_than_days >= 0:
        raise InputError("An age is a number of days, 0 or more.")
    store = Cache(cache)
    store.tidy()
    uses, entries, gone = _uses(store), set(_entries(store)), list[Use]()
    removed = set[Path]()
    if remove_dataset is not None:
        gone += _uses_of(remove_dataset, uses)
        removed |= entries & {entry for use in gone for entry in use.entries}
    if remove_older_than_days is not None:
        limit = time.time() - remove_older_than_days * DAY_S
        gone += [use for use in uses if use.last_used < limit]
        needed = {entry for use in uses if use not in gone for entry in use.entries}
        removed |= {entry for entry in entries - needed if entry.stat().st_mtime < limit}
    freed = _remove(removed)
    _remove(use.file for use in gone)

    sizes, kinds, datasets = {entry: _size(entry) for entry in entries - removed}, Counter[str](), {}
    for entry, size in sizes.items():
        kinds[entry.parent.name] += size
    for use in (use for use in uses if use not in gone):
        size = sum(sizes.get(entry, 0) for entry in use.entries)
        datasets[use.dataset] = {"bytes": size, "days_since_use": (time.time() - use.last_used) / DAY_S}
    return {"folder": str(store.folder), "kinds": dict(kinds.most_common()), "datasets": datasets, "freed_bytes": freed}
