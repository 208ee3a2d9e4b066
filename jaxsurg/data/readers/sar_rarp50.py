"""SAR-RARP50 (Psychogyios et al. 2022). Its classes are the numbers 0 to 7."""

import re
from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.data.splits import official

LAYOUT = "SAR-RARP50, with */video_NN/action_discrete.txt"
HZ, LAST_TRAINING_VIDEO = 60, 40


def label_file(path: Path, config: DataConfig) -> tuple[str, Source] | None:
    if path.name != "action_discrete.txt":
        return None
    return path.resolve().parent.name, Source(path, frame_hz=HZ)


def read(folder: Path, config: DataConfig) -> Dataset | None:
    files = [path for depth in ("", "*/") for path in folder.glob(f"{depth}video_[0-9]*/action_discrete.txt")]
    if not files:
        return None
    recordings = []
    for name, labels in sorted(filter(None, (label_file(p, config) for p in files)), key=lambda x: natural(x[0])):
        # The two parts of one operation, such as video_11_1 and video_11_2, are one group.
        group = "video_" + re.findall("[0-9]+", name)[0]
        recordings.append(
            Recording(name, group, {"video": Source(labels.path.with_name("video_left.avi")), "labels": labels})
        )
    tested = [r for r in recordings if int(r.group.removeprefix("video_")) > LAST_TRAINING_VIDEO]
    return Dataset(folder, tuple(recordings), official(recordings, tested))
