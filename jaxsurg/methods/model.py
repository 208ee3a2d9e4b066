"""A finished run, as a model to predict with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg import options
from jaxsurg.data.align import align
from jaxsurg.data.cache import Cache
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Recording, Source
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import fold_and_seed, read_run
from jaxsurg.methods.grad import GradConfig
from jaxsurg.methods.method import Config
from jaxsurg.progress import Log
from jaxsurg.storage import as_path
from jaxsurg.training import devices

METHODS: dict[str, type[Config]] = {GradConfig.method: GradConfig}


@dataclass(frozen=True)
class Model:
    """The members of a run, whose probabilities are averaged."""

    folder: Path
    config: Config
    members: Mapping[str, Any]

    @property
    def classes(self) -> list[str]:
        return sorted({name for member in self.members.values() for name in member["classes"]}, key=natural)

    def _sources(self, files: Mapping[str, Any], hz: float | None, offsets: Mapping[str, float]) -> dict[str, Source]:
        trained = next(iter(self.members.values()))["streams"]
        if {name for name, path in files.items() if path} != set(trained):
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
        sources = {}
        for name, form in trained.items():
            if form["per_fold"] and several and "{fold}" not in str(files[name]):
                raise InputError(
                    f"Each fold of {self.folder} has its own {name}. Put {{fold}} in the path, or give --fold."
                )
            header = form["header"] and tuple(form["header"])
            source = Source(as_path(files[name]), hz or form["hz"], offsets.get(name, 0.0), header)
            sources[name] = replace(source, half=form["half"], time_last=form["time_last"])
        return sources

    def predict(
        self,
        video: Path | str | None = None,
        kinematics: Path | str | None = None,
        features: Path | str | None = None,
        *,
        hz: float | None = None,
        offsets_s: Mapping[str, float] | None = None,
        cache: Path | str | None = None,
        quiet: bool = True,
    ) -> Prediction:
        """Predicts one recording from the streams that the run was trained on, each a file or a glob of parts.

        `hz` is the rate of files that carry no times, if it is not that of training. Nothing of the recording is kept.
        """
        sources = self._sources({"video": video, "kinematics": kinematics, "features": features}, hz, offsets_s or {})
        data = replace(self.config.data, columns=tuple(next(iter(self.members.values()))["columns"]))
        shared, folds = Cache(cache), list(dict.fromkeys(fold_and_seed(member)[0] for member in self.members))
        devices.configure(shared.folder / "compiled")
        with shared.scratch() as scratch:
            recording = align(Recording("new", "new", sources), list(sources), data, folds, scratch)
            if recording.problems:
                raise InputError("\n".join(recording.problems))
            known, classes = {name: member["classes"] for name, member in self.members.items()}, self.classes
            total, attention = np.zeros((recording.steps, len(classes)), np.float32), np.zeros(1, np.float32)
            for each in self.config.predict(self.folder, known, recording, scratch, Log(quiet)):
                total[:, [classes.index(name) for name in each.classes]] += each.probabilities
                attention = attention + each.attention
        return Prediction(data.hz, classes, total / len(known), attention / len(known))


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
