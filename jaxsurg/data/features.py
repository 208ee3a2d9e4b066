"""Ready-made video features, copied into the cache on the model's clock."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import MAX_DURATION_S, Source, latest, step_count
from jaxsurg.errors import InputError
from jaxsurg.storage import digest, read_array, require_space

BLOCK_VALUES = 2**22


class Features(NamedTuple):
    entry: Path
    """A cached array of (time, view, channel)."""
    shape: tuple[int, int]
    """Views and channels."""
    times: np.ndarray
    """Of the rows of the source."""


def _open(path: Path, time_last: bool) -> np.ndarray:
    try:
        array = read_array(path)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array of numbers ({error}).") from error
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {array.dtype} {array.shape}, not (time, channel) or (time, view, channel).")
    array = np.moveaxis(array, -1, 0) if time_last else array
    return array[:, None] if array.ndim == 2 else array


def read_features(source: Source, fold: str, hz: float, cache: Cache) -> Features:
    paths = parts_of(source.path, fold)
    if source.hz is None:
        raise InputError(f"{paths[0]}: no rate is given for its rows. Set hz.")
    parts = [_open(path, source.time_last) for path in paths]
    shape = parts[0].shape[1:]
    for path, part in zip(paths, parts):
        if part.shape[1:] != shape:
            raise InputError(f"{path} has rows of {part.shape[1:]}, and {paths[0]} has rows of {shape}.")
    if (duration := sum(map(len, parts)) / source.hz) > MAX_DURATION_S:
        raise InputError(f"{paths[0]} lasts {duration / 3600:.1f} hours at {source.hz:g} Hz, and the limit is 24.")
    times = source.offset_s + np.arange(sum(map(len, parts))) / source.hz
    wanted = latest(times, np.arange(step_count(source.offset_s + duration, hz)) / hz)

    def blocks() -> Iterator[np.ndarray]:
        first, size = 0, max(BLOCK_VALUES // parts[0][0].size, 1)
        for path, part in zip(paths, parts):
            rows = wanted[(wanted >= first) & (wanted < first + len(part))] - first
            first += len(part)
            for at in range(0, len(rows), size):
                block = part[rows[at : at + size]]
                if len(bad := np.flatnonzero(~np.isfinite(block).all((1, 2)))):
                    raise InputError(f"{path}: row {rows[at + bad[0]]} holds NaN or infinity.")
                yield block

    contents = [cache.content_key(path) for path in paths]
    entry = cache.entry("features", digest(contents, source.hz, source.offset_s, source.time_last, hz))
    if not cache.fetch(entry):
        dtype = np.dtype(np.float16 if all(part.dtype == np.float16 for part in parts) else np.float32)
        require_space({cache.folder: len(wanted) * parts[0][0].size * dtype.itemsize})
        write_rows(entry, (len(wanted), *shape), dtype, blocks())
    return Features(entry, shape, times)
