"""A run's folder: what identifies it, and who may write to it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxsurg.errors import InputError
from jaxsurg.evaluation.runs import EXPORT_FILE, FORMAT, read_config, read_versioned
from jaxsurg.progress import Log
from jaxsurg.storage import PARTIAL, on_bucket, write_json
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.lease import exclusive

OWN_FOLDERS = ("", "truth/", "figures/", "tables/", "fold-*/**/")
"""Where a killed process may have left half a file."""


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from _differences(old[key], new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {old!r} and is now {new!r}"


def _admit(folder: Path, config: Mapping[str, Any], folds: Mapping[str, Any], in_full: Callable) -> dict[str, Any]:
    """The folds of the run once `folds` are added, unless that would mix two experiments."""
    elsewhere = "Choose another --out, or delete that folder to start again."
    if (folder / EXPORT_FILE).exists():
        raise InputError(f"{folder} is an export. Choose another --out.")
    if not (folder / "config.json").exists():
        if any(any(folder.glob(name)) for name in ("results.json", "splits.json", "report.html", "fold-*")):
            raise InputError(f"{folder} holds results and no config.json. {elsewhere}")
        return dict(folds)
    stored = json.loads(json.dumps({**in_full(read_config(folder)), "format": FORMAT}))
    if changes := list(_differences(stored, config)):
        raise InputError(f"{folder} holds a run with a different config: {'; '.join(changes)}. {elsewhere}")
    known = read_versioned(folder / "splits.json")["folds"] if (folder / "splits.json").exists() else {}
    for name, fold in folds.items():
        if known.get(name, fold) != fold or any(fold["dataset"] != other["dataset"] for other in known.values()):
            raise InputError(
                f"{folder} holds a run on other data: the recordings or labels of fold {name} differ. {elsewhere}"
            )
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
) -> Iterator[None]:
    """Starts or resumes a run, for these hosts alone. `in_full` gives a stored config the options added since."""
    with exclusive(folder, log, hosts.leads):
        if hosts.leads:
            config = json.loads(json.dumps({"format": FORMAT, **config}))  # Tuples become lists, as in the stored one.
            everything = _admit(folder, config, folds, in_full)
            for pattern in () if on_bucket(folder) else OWN_FOLDERS:
                for left in folder.glob(pattern + PARTIAL):
                    left.unlink()
            write_json(folder / "config.json", config)
            write_json(folder / "splits.json", {"format": FORMAT, "data": origin, "folds": everything})
        hosts.wait()
        if hosts.count > 1 and not all(hosts.gather((folder / "splits.json").exists())):
            raise InputError(f"Not every host sees {folder}. Put --out on a bucket or a shared file system.")
        yield
