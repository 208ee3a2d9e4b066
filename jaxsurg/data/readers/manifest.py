"""A folder whose `manifest.csv` has a row per recording."""

import difflib
import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Dataset, Fold, Recording, Source
from jaxsurg.data.splits import fold_name
from jaxsurg.data.tables.parsing import NUMBER, Table, parse, read_text, sniff, spelling
from jaxsurg.errors import InputError
from jaxsurg.storage import read_json

LAYOUT = "a folder with a manifest.csv"
STREAMS = ("video", "depth", "ir", "kinematics", "boxes", "features", "labels")
COLUMNS = ("id", "group", "split", "view", "hz", "calibration", *STREAMS, *(f"{stream}_offset_s" for stream in STREAMS))
VIEWS_FILE = "feature_views.json"
"""A list of what each view of the features is of, which a run writes beside the features that it saves."""
SIMULATED_MARK = "SIMULATED.txt"
SIDES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SIDES |= dict.fromkeys(("val", "valid", "validation"), "validation")
GROUPING_NAME = re.compile(
    r"(primary|lead|main|operating|attending)?"
    r"(surgeon|attending|resident|patient|subject|subj|participant|operator|user|person|doctor|trainee|case|surgery)s?"
    r"(id|name|initials|no|nr|num|number|code)?"
)
"""Columns that say which recordings belong together, without case, spaces or punctuation."""
FILE_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}")


def _table(path: Path) -> Table:
    text = read_text(path, normalise=False)
    layout = sniff(text, COLUMNS)
    if not layout.rows:
        raise InputError(f"{path} is empty.")
    table = parse(path, text, layout, has_header=True, text_columns=range(len(layout.rows[0])))
    header = table.header or []
    if "id" not in header:
        raise InputError(f"{path} needs a header with an id column.")
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}.")
        # Other columns are the user's own, unless they look like a slip that would silently change the run.
        for meant in difflib.get_close_matches(name, [c for c in COLUMNS if c not in header], 1, 0.85):
            if name not in COLUMNS:
                raise InputError(f"{path} has a column {name}. Rename it {meant} if that is what it means.")
    return table


def _recording(folder: Path, row: dict[str, str]) -> Recording:
    def number(name: str) -> float | None:
        if not (cell := row.get(name)):
            return None
        value = float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan
        if not math.isfinite(value) or (name == "hz" and value <= 0):
            raise ValueError(f"{name} is {cell!r}, and must be a number{' above 0' if name == 'hz' else ''}.")
        return value

    for name in ("id", "group", "split", "view"):
        if name in row and not FILE_NAME.fullmatch(row[name]):
            raise ValueError(
                f"{name} is {row[name]!r}. It names files, so it needs 1 to 100 characters, no slash and no dot first."
            )
    streams = {
        name: Source(folder / row[name].replace("\\", "/"), number("hz"), number(f"{name}_offset_s") or 0.0)
        for name in (*STREAMS, "calibration")
        if row.get(name)
    }
    if "labels" in streams:
        streams["labels"] = replace(streams["labels"], recording=row["id"])
    return Recording(row["id"], row.get("group", row["id"]), streams, row.get("view", ""))


def _refuse_like_fold_names(table: Table, splits: list[str]) -> None:
    """Folds named "01" and "1" would each train on the other's recordings."""
    first_spelling: dict[str, str] = {}
    for row, split in enumerate(splits):
        known = first_spelling.setdefault(spelling(split), split)
        if known != split:
            raise table.fail(
                row,
                f"the split {split!r} differs from {known!r} only by case, spacing or leading zeros. Spell them alike.",
            )


def _folds(table: Table, recordings: list[Recording], splits: list[str]) -> tuple[Fold, ...]:
    """One fold from train and test, or a fold for each name in the column."""

    def ids(values: list[str], wanted: str) -> tuple[str, ...]:
        return tuple(r.id for r, value in zip(recordings, values) if value == wanted)

    def fold_testing(name: str) -> Fold:
        test = ids(splits, name)
        return Fold(name, tuple(r.id for r in recordings if r.id not in test), test)

    sides = [SIDES.get(split.casefold(), "") for split in splits]
    if not any(sides):
        _refuse_like_fold_names(table, splits)
        return tuple(fold_testing(name) for name in sorted(set(splits), key=natural))
    if "" in sides:
        raise table.fail(sides.index(""), f"split is {splits[sides.index('')]!r}, not train, validation or test.")
    name = fold_name(r.group for r, side in zip(recordings, sides) if side == "test")
    return (Fold(name, ids(sides, "train"), ids(sides, "test"), ids(sides, "validation")),)


def _group_key(group: str) -> str:
    """What two spellings of one group have in common, such as "Dr. Lee-01" and "dr lee 1"."""
    return spelling(re.sub(r"(?<![0-9])[.\-]|[.\-](?![0-9])", " ", group))


def _refuse_unused_grouping(table: Table, splits: np.ndarray | None) -> None:
    """Without `group`, a column such as `surgeon` would be ignored, and one surgeon be on both sides of a split."""
    case_ids = table.text((table.header or []).index("id"))
    for column, name in enumerate(table.header or []):
        if not GROUPING_NAME.fullmatch(re.sub(r"[\W_]+", "", name)):
            continue
        sides_by_person = defaultdict(set)
        for person, side in zip(table.text(column), case_ids if splits is None else splits):
            if person:
                sides_by_person[_group_key(person)].add(SIDES.get(side.casefold(), side))
        if any(len(sides) > 1 for sides in sides_by_person.values()):
            raise InputError(
                f"{table.path} has a column {name} and none named group, so one {name} could be both trained and "
                "tested on. Rename it group, or add a group column that says which recordings belong together."
            )


def read(folder: Path, config: DataConfig) -> Dataset | None:
    if not (folder / "manifest.csv").is_file():
        return None
    table = _table(folder / "manifest.csv")
    columns = {name: table.text(i) for i, name in enumerate(table.header or []) if name in COLUMNS}
    columns = {name: cells for name, cells in columns.items() if name == "id" or any(cells)}
    has_groups = "group" in columns
    if not has_groups:
        _refuse_unused_grouping(table, columns.get("split"))
    recordings: list[Recording] = []
    ids: set[str] = set()
    groups: dict[str, str] = {}
    cases: dict[str, tuple] = {}
    # A case's views either share its id, or have ids of their own and share its group.
    views_share_an_id = "view" in columns and len(set(columns["id"])) < len(columns["id"])
    if len(set(columns.get("view", ()))) > 1 and not views_share_an_id and not {"group", "split"} & set(columns):
        raise InputError(
            f"{table.path} has views, and nothing says which are of one case. Give those one id, or one group."
        )
    for i, cells in enumerate(zip(*columns.values())):
        try:
            recording = _recording(folder, dict(zip(columns, cells)))
        except ValueError as error:
            raise table.fail(i, str(error)) from error
        if views_share_an_id:
            side = recording.group, columns["split"][i] if "split" in columns else ""
            if cases.setdefault(recording.id, side) != side:
                raise table.fail(i, f"the views of {recording.id} differ in their group or split.")
            recording = replace(recording, id=f"{recording.id}-{recording.view}")
        if recording.id.casefold() in ids:
            raise table.fail(i, f"the id {recording.id} is used twice.")
        known = groups.setdefault(_group_key(recording.group), recording.group)
        if has_groups and known != recording.group:
            raise table.fail(
                i,
                f"the group {recording.group!r} differs from {known!r} only by case, spacing or leading zeros. "
                "Spell them alike if they are one group, and give them clearly different names if not.",
            )
        ids.add(recording.id.casefold())
        recordings.append(recording)
    splits = {"official": _folds(table, recordings, list(columns["split"]))} if "split" in columns else {}
    is_grouped, is_simulated = has_groups or views_share_an_id, (folder / SIMULATED_MARK).exists()
    views = read_json(folder / VIEWS_FILE) if (folder / VIEWS_FILE).exists() else ()
    return Dataset(folder, tuple(recordings), splits, is_grouped, is_simulated, feature_views=tuple(map(str, views)))
