"""MISAW (Huaulmé et al. 2021): side-by-side stereo video, kinematics, and labels at three levels."""

from functools import partial
from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.readers.annotations import level_columns, read_frame_table
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.data.splits import official

LAYOUT = "MISAW, with a training and a test folder"
HZ, SUFFIX = 30, "_annotation.txt"
COMPONENTS = [f"{hand}_{part}" for hand in ("left", "right") for part in ("verb", "target", "instrument")]
LEVELS = {"phase": [0], "step": [1], "activity": [2, 3, 4, 5, 6, 7]} | {c: [i] for i, c in enumerate(COMPONENTS, 2)}
STRAY_LABELS = {"Idle Step"}
"""Only a few of the files have these, so a config may rename them although a copy has none."""
ARM = ("x", "y", "z", "alpha", "beta", "gamma", "grip", "output_grip")
COLUMNS = tuple(f"{arm}_{name}" for arm in ("left", "right") for name in ARM)


def label_file(path: Path, config: DataConfig) -> tuple[str, Source] | None:
    if not path.name.endswith(SUFFIX):
        return None
    parser = partial(read_frame_table, hz=HZ, columns=level_columns(LEVELS, config.level, "MISAW"), width=8)
    return path.name.removesuffix(SUFFIX), Source(path, read_labels=parser)


def read(folder: Path, config: DataConfig) -> Dataset | None:
    # The folder of annotations is misspelt in the release, and people rename it.
    files = sorted(folder.glob(f"*/*/*{SUFFIX}"), key=natural)
    if not files:
        return None
    recordings, tested = [], []
    for name, labels in filter(None, (label_file(path, config) for path in files)):
        side = labels.path.parents[1]
        # What follows the id in this file's name is unverified. It cannot be a digit, or 1_1 would match 1_10.
        kinematics = next(side.glob(f"Kinematic/{name}[!0-9]*"), side / "Kinematic" / f"{name}.txt")
        streams = {
            "video": Source(side / "Video" / f"{name}.mp4", half=config.camera),
            "kinematics": Source(kinematics, HZ, columns=COLUMNS),
            "labels": labels,
        }
        recordings.append(Recording(name, name.split("_")[0], streams))
        tested += recordings[-1:] if "test" in side.name.casefold() else []
    return Dataset(folder, tuple(recordings), official(recordings, tested), own_options=("camera",))
