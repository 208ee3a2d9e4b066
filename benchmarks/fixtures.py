"""Simulated datasets for the cases, made once in the working folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked, check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.data.video.frames import decode_all
from jaxsurg.progress import Log
from jaxsurg.storage import atomic, digest


def simulated(work: Path, simulator: Callable[..., Path] = simulate, **options: Any) -> Path:
    folder = work / "data" / digest(simulator.__name__, options)
    return folder if folder.exists() else simulator(folder, **options)


def with_features(work: Path, steps: int, cache: Cache) -> Path:
    """Recordings of `steps` steps at 5 Hz, whose (3, 512) features are noise plus a faint trace of the label."""
    folder = simulated(work, surgeons=8, trials=1, seconds=steps / 5, size=(16, 16), fps=1)
    if "features" not in (folder / "manifest.csv").read_text():
        data, rng = check_dataset(open_dataset(folder), DataConfig(), cache), np.random.default_rng(0)
        classes, rows = data.classes(list(data.recordings)), ["id,group,hz,features,kinematics,labels"]
        traces = 0.05 * rng.standard_normal((len(classes), 3, 512))
        for name, r in data.recordings.items():
            features = traces[r.labels.at(np.arange(steps) / 5, classes)] + rng.standard_normal((steps, 3, 512))
            np.save(folder / f"{name}.npy", features.astype(np.float16))
            rows.append(f"{name},{r.group},5,{name}.npy,{name}_kinematics.csv,{name}_labels.csv")
        (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


def for_peers(data: Checked, size: tuple[int, int], cache: Cache) -> str:
    """The dataset as research code wants it: a JPEG per frame, already resized, and aligned arrays beside them."""
    from PIL import Image

    folder = data.dataset.path.with_name(digest(data.dataset.path.name, size, data.streams))
    if not folder.exists():
        classes = data.classes(list(data.recordings))
        decode_all([r.video for r in data.recordings.values() if r.video], size, cache, Log(quiet=True))
        with atomic(folder) as scratch:
            for name, r in data.recordings.items():
                assert r.video
                (scratch / r.group / name).mkdir(parents=True)
                np.savez(
                    scratch / r.group / name / "tables",
                    kinematics=np.zeros(0) if r.kinematics is None else r.kinematics,
                    labels=r.labels.at(r.times, classes),
                )
                for i, frame in enumerate(np.load(r.video.entry(size, cache), mmap_mode="r")):
                    Image.fromarray(frame).save(scratch / r.group / name / f"{i:06}.jpg", quality=90)
    return str(folder)
