"""A finished run, as a model to predict with."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg import options
from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.input_files import stream_files
from jaxsurg.data.paths import natural
from jaxsurg.errors import InputError
from jaxsurg.evaluation.calibration import tempered
from jaxsurg.evaluation.predictions import Prediction, averaged
from jaxsurg.evaluation.run_files import run_files
from jaxsurg.evaluation.runs import fold_and_seed, read_models
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.methods.early import EarlyConfig
from jaxsurg.methods.grad import GradConfig
from jaxsurg.methods.grad.stream import Stream
from jaxsurg.methods.method import Config
from jaxsurg.methods.new_recording import opened
from jaxsurg.methods.sensors import SensorsConfig
from jaxsurg.progress import Log
from jaxsurg.storage import as_path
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

    def input_files(self, streams: Iterable[Path | str | None]) -> list[Path]:
        """All that predicting a recording from these streams reads, with the rest of the run."""
        folds = list(dict.fromkeys(fold_and_seed(member)[0] for member in self.members))
        return [*stream_files([as_path(stream) for stream in streams if stream], folds), *run_files(self.folder)]

    def stream(self, cache: Path | str | None = None) -> Stream:
        """For a run of `grad_online`: an object whose `step` takes a frame and a kinematics row."""
        if not self._streams:
            raise InputError(f"{self.folder} cannot be streamed. That takes GRAD with model.causal, as in grad_online.")
        assert isinstance(self.config, GradConfig)
        devices.configure(Cache(cache).folder / "compiled")
        return Stream(self.config, self.folder, self.members, self.classes)

    @property
    def _streams(self) -> bool:
        return isinstance(self.config, GradConfig) and self.config.model.causal and not self.config.baseline.name

    def _all_at_once(self, recording: Aligned, cache: Cache, log: Log) -> Iterator[Prediction]:
        inference = self.config.inference(self.folder, {recording.id: recording}, cache, log)
        for name, member in self.members.items():
            ((_, found),) = inference.predict(name, member["classes"], [recording.id])
            yield replace(found, probabilities=tempered(found.probabilities, member.get("temperature", 1.0)))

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
        online: bool = False,
        abstain: float = 0.0,
        hz: float | None = None,
        offsets_s: Mapping[str, float] | None = None,
        cache: Path | str | None = None,
        quiet: bool = True,
    ) -> Prediction:
        """Predicts one recording from the streams that the run was trained on, each a file or a glob of parts.

        An MKV gives whichever of depth and infrared are not named. `hz` is the rate of files that carry no times, if
        it is not that of training. `start_s` is when the process that early recognition is to name starts, 0 by
        default. Nothing of the recording is kept.

        A model that fuses video and kinematics does without either, wholly or in gaps, and marks those steps in
        `columns`. `online` goes through `stream` where the run allows. Below `abstain`, the label is "-".
        """
        files = {"video": video, "kinematics": kinematics, "features": features}
        files |= {"depth": depth, "ir": ir, "calibration": calibration, "boxes": boxes}
        log, given = Log(quiet), dict(offsets_s or {})
        if start_s is not None and not (isinstance(self.config, EarlyConfig) and 0 <= start_s < np.inf):
            raise InputError("--start-s is 0 or more, and only for a run of early recognition.")
        if online and not self.config.online:
            raise InputError(f"{self.folder} looks ahead in time, so it cannot predict --online. Train grad_online.")
        if not 0 <= abstain <= 1:
            raise InputError("--abstain is a probability, from 0 to 1.")
        offsets = {name: given.get(name, 0.0) - start_s for name in ("video", "boxes")} if start_s else given
        with opened(self.folder, self.config, self.members, files, hz, offsets, cache, log) as (recording, scratch):
            if online and self._streams:
                found = self.stream(cache).replay(recording, scratch)
            else:
                found = averaged(self._all_at_once(recording, scratch, log), self.classes)
        gaps = {f"no_{name}": gap for name, gap in recording.gaps.items() if gap.any()}
        for name, gap in gaps.items():
            log.say(
                f"There is {name.replace('_', ' ')} for {gap.sum() / found.hz:.1f} s, which is predicted without it."
            )
        if found.distrusted_s:
            log.say(f"{found.distrusted_s:.1f} s of video are frozen or unlike any in training, and are left out.")
        at = found.times + start_s if start_s else found.at
        found = replace(found, at=at, columns={**found.columns, **gaps}, least_confidence=abstain)
        return replace(found, input_files=self.input_files(files.values()))


def load(run: Path | str, fold: str | None = None, seed: int | None = None, config: Path | str | None = None) -> Model:
    """Opens a run or an export, or only its members of one fold or seed. It runs no code from the folder.

    If the run's model is defined in a config file of your own, `config` names that file, which is run.
    """
    stored = read_models(as_path(run))
    members = {
        name: member
        for name, member in stored.members.items()
        if all(wanted in (None, has) for wanted, has in zip((fold, seed), fold_and_seed(name)))
    }
    if not members:
        raise InputError(f"{run} has no such finished model. It has: {', '.join(stored.members) or 'none'}.")
    if stored.config["method"] not in METHODS:
        raise InputError(f"{run} is a run of {stored.config['method']}, which this jaxsurg does not have.")
    if config:
        load_config(config)
    require_valid(restored := options.from_json(METHODS[stored.config["method"]], stored.config))
    return Model(stored.folder, restored, members)
