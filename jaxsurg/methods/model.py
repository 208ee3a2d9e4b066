"""A finished run, as a model to predict with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg import options
from jaxsurg.data.align import Aligned, align
from jaxsurg.data.cache import Cache
from jaxsurg.data.frames import decode_all, room_for
from jaxsurg.data.paths import natural
from jaxsurg.data.ranging import RangeVideo
from jaxsurg.data.recording import Recording, Segments, Source
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction, averaged
from jaxsurg.evaluation.runs import fold_and_seed, read_run
from jaxsurg.methods.early import EarlyConfig
from jaxsurg.methods.grad import GradConfig
from jaxsurg.methods.method import Config
from jaxsurg.methods.sensors import SensorsConfig
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, require_space
from jaxsurg.training import devices

METHODS: dict[str, type[Config]] = {kind.method: kind for kind in (GradConfig, SensorsConfig, EarlyConfig)}


@dataclass(frozen=True)
class Model:
    """The members of a run, whose probabilities are averaged."""

    folder: Path
    config: Config
    members: Mapping[str, Any]

    @property
    def classes(self) -> list[str]:
        return sorted({name for member in self.members.values() for name in member["classes"]}, key=natural)

    def _recording(self, files: Mapping[str, Any], hz: float | None, offsets: Mapping[str, float]) -> Recording:
        trained = next(iter(self.members.values()))["streams"]
        given = Recording("", "", {name: Source(as_path(path)) for name, path in files.items() if path})
        used = {name: source for name in trained if (source := given.source(name))}
        # Beside depth, colour is used only for the shape of its view.
        helping = {"video", "depth", "calibration"} if {"depth", "ir"} & set(trained) else set()
        if len(used) < len(trained) or any(
            s not in used.values() for n, s in given.streams.items() if n not in helping
        ):
            wanted = " and ".join(f"--{name}" for name in trained)
            raise InputError(
                f"{self.folder} was trained on {' and '.join(trained)}, so it takes {wanted}, and no other."
            )
        if (
            set(offsets) - set(trained)
            or not np.isfinite([*offsets.values()]).all()
            or not (hz is None or 0 < hz < np.inf)
        ):
            raise InputError("An offset is a number of seconds for a stream that the run reads, and --hz is above 0.")
        several = len({fold_and_seed(member)[0] for member in self.members}) > 1
        sources = dict(given.streams)
        for name, form in trained.items():
            if form["per_fold"] and several and "{fold}" not in str(used[name].path):
                raise InputError(
                    f"Each fold of {self.folder} has its own {name}. Put {{fold}} in the path, or give --fold."
                )
            header = form["header"] and tuple(form["header"])
            source = Source(
                used[name].path,
                hz or form["hz"],
                offsets.get(name, offsets.get("video", 0.0) if name not in given.streams else 0.0),
                header,
            )
            sources[name] = replace(source, half=form["half"], time_last=form["time_last"])
        return Recording("new", "new", sources)

    @contextmanager
    def opened(
        self,
        files: Mapping[str, Any],
        hz: float | None,
        offsets: Mapping[str, float],
        cache: Path | str | None,
        log: Log,
    ) -> Iterator[tuple[Aligned, Cache]]:
        """A new recording, decoded into a cache that is deleted afterwards."""
        first, given = next(iter(self.members.values())), self._recording(files, hz, offsets)
        data, size = replace(self.config.data, columns=tuple(first["columns"])), self.config.frame_size
        shared, folds = Cache(cache), list(dict.fromkeys(fold_and_seed(member)[0] for member in self.members))
        devices.configure(shared.folder / "compiled")
        with shared.scratch() as scratch:
            recording = align(given, list(first["streams"]), data, folds, scratch)
            for name, video in recording.videos.items():
                if isinstance(video, RangeVideo) and video.registered != first["streams"][name]["registered"]:
                    views = ("its own camera's view", "the colour camera's")[:: -1 if video.registered else 1]
                    advice = "" if video.registered else " Give its calibration.json with --calibration."
                    recording.problems.append(
                        f"{video.source.path} is in {views[0]}, and the run learnt {views[1]}.{advice}"
                    )
            if isinstance(self.config, EarlyConfig) and recording.video:
                # It names one process, which starts at time zero, so no later frame is decoded.
                recording.videos["video"] = replace(recording.video, limit=self.config.steps)
                recording.labels = Segments(np.zeros(1), np.full(1, np.inf), np.array(["unknown"]))
            if recording.duration_s <= 0 and not recording.problems:
                recording.problems.append("The recording ends before its start. Check --start-s and the offsets.")
            if recording.problems:
                raise InputError("\n".join(recording.problems))
            require_space({scratch.folder: room_for(recording.videos.values(), size, scratch)})
            decode_all(recording.videos.values(), size, scratch, log)
            yield recording, scratch

    def predict(
        self,
        video: Path | str | None = None,
        kinematics: Path | str | None = None,
        features: Path | str | None = None,
        *,
        depth: Path | str | None = None,
        ir: Path | str | None = None,
        calibration: Path | str | None = None,
        boxes: Path | str | None = None,
        start_s: float | None = None,
        hz: float | None = None,
        offsets_s: Mapping[str, float] | None = None,
        cache: Path | str | None = None,
        quiet: bool = True,
    ) -> Prediction:
        """Predicts one recording from the streams that the run was trained on, each a file or a glob of parts.

        An MKV gives whichever of depth and infrared are not named. `hz` is the rate of files that carry no times, if
        it is not that of training. `start_s` is when the process that early recognition is to name starts, 0 by
        default. Nothing of the recording is kept.
        """
        files = {"video": video, "kinematics": kinematics, "features": features}
        files |= {"depth": depth, "ir": ir, "calibration": calibration, "boxes": boxes}
        known, log = {name: member["classes"] for name, member in self.members.items()}, Log(quiet)
        if start_s is not None and not (isinstance(self.config, EarlyConfig) and 0 <= start_s < np.inf):
            raise InputError("--start-s is 0 or more, and only for a run of early recognition.")
        start_s, offsets = start_s or 0.0, dict(offsets_s or {})
        if start_s:
            offsets = {name: offsets.get(name, 0.0) - start_s for name in ("video", "boxes")}
        with self.opened(files, hz, offsets, cache, log) as (recording, scratch):
            found = averaged(self.config.predict(self.folder, known, recording, scratch, log), self.classes)
        return replace(found, at=found.times + start_s) if start_s else found


def load(run: Path | str, fold: str | None = None, seed: int | None = None) -> Model:
    """Opens a run, or only its members of one fold or seed. It runs no code from the folder."""
    stored = read_run(as_path(run))
    members = {
        name: member
        for name, member in stored.members.items()
        if all(wanted in (None, has) for wanted, has in zip((fold, seed), fold_and_seed(name)))
    }
    if not members:
        raise InputError(f"{run} has no such finished model. It has: {', '.join(stored.members) or 'none'}.")
    if stored.config["method"] not in METHODS:
        raise InputError(f"{run} is a run of {stored.config['method']}, which this jaxsurg does not have.")
    return Model(stored.folder, options.from_json(METHODS[stored.config["method"]], stored.config), members)
