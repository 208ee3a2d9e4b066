"""A run's folder: what identifies it, and who may write to it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxsurg.errors import ConflictError, InputError
from jaxsurg.evaluation.runs import EXPORT_FILE, FORMAT, read_config, read_versioned
from jaxsurg.progress import Log
from jaxsurg.storage import PARTIAL, on_bucket, read_json, write_json
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.lease import exclusive

OWN_FOLDERS = ("", "truth/", "figures/", "tables/", "fold-*/**/", "calibration/**/")
"""Where a killed process may have left half a file."""
REUSED = ("fold-*", "calibration/fold-*", "backbone.safetensors", "robustness.json")
"""What a run reads instead of writing it again. Its other files are simply replaced, where that is allowed."""
ELSEWHERE = "Choose another --out, or delete that folder to start again."


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from _differences(old[key], new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {old!r} and is now {new!r}"


def is_run(folder: Path) -> bool:
    """Whether the folder has a config.json of jaxsurg's, and not merely a file of that name."""
    try:
        config = read_json(folder / "config.json")
    except (InputError, OSError):
        return False
    return isinstance(config, dict) and isinstance(config.get("format"), int)


def _stored_splits(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / "splits.json") if is_run(folder) and (folder / "splits.json").exists() else {}


def stored_folds(folder: Path) -> dict[str, Any]:
    return _stored_splits(folder).get("folds", {})


def other_data(folder: Path, fold: str) -> ConflictError:
    return ConflictError(
        f"{folder} holds a run on other data: the recordings or labels of fold {fold} differ. {ELSEWHERE}"
    )


def _admit(folder: Path, config: Mapping[str, Any], folds: Mapping[str, Any], in_full: Callable) -> dict[str, Any]:
    """The folds of the run once `folds` are added, unless that would mix two experiments."""
    if (folder / EXPORT_FILE).exists():
        raise InputError(f"{folder} is an export. Choose another --out.")
    if not is_run(folder):
        for pattern in REUSED:
            for found in folder.glob(pattern):
                raise InputError(
                    f"{folder} holds results and no config.json, and a run would take {found.name} for its own. "
                    "Choose another --out, or move that away."
                )
        return dict(folds)
    stored = json.loads(json.dumps({**in_full(read_config(folder)), "format": FORMAT}))
    if changes := list(_differences(stored, config)):
        raise InputError(f"{folder} holds a run with a different config: {'; '.join(changes)}. {ELSEWHERE}")
    known = stored_folds(folder)
    for name, fold in folds.items():
        if known.get(name, fold) != fold or any(fold["dataset"] != other["dataset"] for other in known.values()):
            raise other_data(folder, name)
    return known | dict(folds)


@contextmanager
def claim(
    folder: Path,
    config: Mapping[str, Any],
    folds: Mapping[str, Any],
    hosts: Hosts,
    log: Log,
    origin: Mapping[str, Any],
    in_full: Callable,
    require_replaceable: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Starts or resumes a run, for these hosts alone. `in_full` gives a stored config the options added since.

    Nothing is written unless `require_replaceable` passes.
    """
    with exclusive(folder, log, hosts):
        if hosts.leads:
            config = json.loads(json.dumps({"format": FORMAT, **config}))  # Tuples become lists, as in the stored one.
            everything = _admit(folder, config, folds, in_full)
            require_replaceable()
            splits = _stored_splits(folder) | {"format": FORMAT, "data": origin, "folds": everything}
            for pattern in () if on_bucket(folder) else OWN_FOLDERS:
                for left in folder.glob(pattern + PARTIAL):
                    left.unlink()
            if not is_run(folder):
                # Once config.json is there, these would be taken for the run's own.
                for name in ("splits.json", "results.json"):
                    (folder / name).unlink(missing_ok=True)
            write_json(folder / "config.json", config)
            write_json(folder / "splits.json", splits)
        hosts.wait()
        if hosts.count > 1 and not all(hosts.gather((folder / "splits.json").exists())):
            raise InputError(f"Not every host sees {folder}. Put --out on a bucket or a shared file system.")
        yield
