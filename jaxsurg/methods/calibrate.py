"""A temperature for each member, from a twin that is trained without some of its training groups and tested on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsurg.data.checks import Checked
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Fold
from jaxsurg.evaluation.calibration import fit_temperature
from jaxsurg.methods.method import Config
from jaxsurg.storage import files_in, read_json, write_json
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member

FILE = "temperature.json"


def _twin(fold: Fold, data: Checked, share: float) -> Fold | None:
    labelled = {data.recordings[i].group for i in fold.train if len(data.recordings[i].labels.labels)}
    groups = list(Member(fold, 0).rng("calibration").permutation(sorted(labelled, key=natural)))
    held = groups[: min(max(round(share * len(groups)), 1), len(groups) - 1)]
    train, test = (tuple(i for i in fold.train if (data.recordings[i].group in held) == side) for side in (False, True))
    return Fold(fold.name, train, test) if held else None


def temperature(run: Path, member: Member) -> float:
    return read_json(file)["temperature"] if (file := run / member.name / FILE).exists() else 1.0


def calibrate(config: Config, data: Checked, members: Sequence[Member], engine: Engine) -> None:
    """Writes each member's temperature into its folder, unless the data allows none."""
    if any("{fold}" in str(r.streams["features"].path) for r in data.dataset.recordings if "features" in data.streams):
        return engine.log.say(
            "No temperature is fitted: each fold's ready-made features have seen all its training groups."
        )
    folds: Mapping[Fold, Fold | None] = {fold: _twin(fold, data, config.data.calibrate) for fold in data.folds}
    if not all(folds.values()):
        engine.log.say("A fold with one labelled training group gets no temperature.")
    done = engine.hosts.from_lead(lambda: [(engine.folder / m.name / FILE).exists() for m in members])
    twins = {
        replace(m, fold=fold, twin=True): m for m, there in zip(members, done) if not there and (fold := folds[m.fold])
    }
    if not twins:
        return
    engine.log.say("Fitting temperatures, on models that are trained without some training groups.")
    for twin, classes, _, predictions in config.job(
        replace(data, folds=tuple(filter(None, folds.values()))), list(twins), engine
    ).run():
        pairs = [
            (p.probabilities, config.scored(data.recordings[name]).at(p.times, classes)) for name, p in predictions
        ]
        found = fit_temperature(*map(np.concatenate, zip(*pairs)))
        write_json(engine.folder / twins[twin].name / FILE, {"temperature": found, "recordings": twin.fold.test})
        for file in files_in(engine.folder / twin.name):
            file.unlink()
    engine.hosts.wait()
