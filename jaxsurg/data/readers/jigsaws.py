"""One task of JIGSAWS (Gao et al. 2014), as released."""

import re
from pathlib import Path

import numpy as np

from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels.lines import LabelLines
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Dataset, Fold, Recording, Source
from jaxsurg.data.splits import fold_name
from jaxsurg.data.tables.parsing import parse, read_text, sniff
from jaxsurg.errors import InputError

LAYOUT = "one task of JIGSAWS, such as Suturing"
HZ = 30
TRIAL = r"[A-Za-z_]+_([A-Z])[0-9]{3}"
ROTATION = tuple(f"r{row}{column}" for row in "123" for column in "123")
ARM = ("x", "y", "z", *ROTATION, "vx", "vy", "vz", "wx", "wy", "wz", "gripper")
# The dataset's readme has the two tools the other way round. Each follows the master named here.
COLUMNS = tuple(f"{arm}_{name}" for arm in ("master_left", "master_right", "right", "left") for name in ARM)
DEFAULT_COLUMNS = tuple(f"{arm}_{name}" for arm in ("left", "right") for name in (*ARM[:3], *ARM[12:15], "gripper"))
SPLITS = {"user-out": "UserOut", "super-trial-out": "SuperTrialOut", "one-trial-out": "OneTrialOut"}


def read_transcription(path: Path) -> LabelRows | LabelLines:
    """Rows of first frame, last frame and gesture. Frames count from 1."""
    text = read_text(path)
    layout = sniff(text)
    if not layout.rows:
        return LabelLines(path, np.zeros(0, object))
    if len(layout.rows[0]) < 3:
        raise InputError(f"{path}: a JIGSAWS transcription has a first frame, a last frame and a gesture on each line.")
    table = parse(path, text, layout, has_header=False, text_columns=[2])
    lines, first, last = table.frame.index.to_numpy(), table.numbers(0), table.numbers(1)
    return LabelRows(path, lines, first, last, table.text(2), "frames", frame_hz=HZ, first_frame=1, ends_included=True)


def _listed(path: Path, groups: dict[str, str]) -> tuple[str, ...]:
    named = {match[0] for match in re.finditer(rf"{TRIAL}(?=\.txt)", read_text(path))}
    return tuple(trial for trial in groups if trial in named)


def _official(setup: Path, protocol: str, groups: dict[str, str]) -> tuple[Fold, ...]:
    folds = []
    for folder in sorted(setup.glob(f"{SPLITS[protocol]}/*_Out/itr_1"), key=natural):
        if test := _listed(folder / "Test.txt", groups):
            name = fold_name(groups[t] for t in test) if protocol == "user-out" else folder.parent.name.split("_")[0]
            folds.append(Fold(name, _listed(folder / "Train.txt", groups), test))
    return tuple(folds)


def label_file(path: Path, config: DataConfig) -> tuple[str, Source] | None:
    known = path.resolve().parent.name.startswith("transcriptions") and re.fullmatch(TRIAL, path.stem)
    return (path.stem, Source(path, read_labels=read_transcription)) if known else None


def read(folder: Path, config: DataConfig) -> Dataset | None:
    if not (folder / "transcriptions").is_dir():
        return None
    # Trials without labels have kinematics too, so the transcriptions say which trials there are.
    trials = [re.fullmatch(TRIAL, path.stem) for path in sorted(folder.glob("transcriptions/*.txt"))]
    groups = {trial[0]: trial[1] for trial in trials if trial}
    recordings = []
    for trial, group in groups.items():
        kinematics = folder / "kinematics" / "AllGestures" / f"{trial}.txt"
        streams = {
            "video": Source(folder / "video" / f"{trial}_capture{1 + (config.camera == 'right')}.avi"),
            "kinematics": Source(kinematics, HZ, columns=COLUMNS, default_columns=DEFAULT_COLUMNS),
            "labels": Source(folder / "transcriptions" / f"{trial}.txt", read_labels=read_transcription),
        }
        recordings.append(Recording(trial, group, streams))
    task = next(iter(groups), "").rpartition("_")[0]
    setup = folder.resolve().parent / "Experimental_setup" / task / "unBalanced" / "GestureRecognition"
    splits = {protocol: folds for protocol in SPLITS if (folds := _official(setup, protocol, groups))}
    return Dataset(folder, tuple(recordings), splits if "user-out" in splits else {}, own_options=("camera",))
