"""A temperature for each member. It comes from a calibration model: the same model, trained without some of the
member's training groups and tested on them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxsurg.data.checks import Checked
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Fold
from jaxsurg.evaluation.calibration import fit_temperature
from jaxsurg.methods.base import Method
from jaxsurg.pipeline.job import TEMPERATURE_FILE, Job
from jaxsurg.storage import files_in, write_json
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member


def _calibration_fold(fold: Fold, data: Checked, share: float) -> Fold | None:
    """A fold within the training recordings of `fold`, or None if those have a single labelled group."""
    labelled = {data.recordings[i].group for i in fold.train if len(data.recordings[i].labels.labels)}
    groups = list(Member(fold, 0).rng("calibration").permutation(sorted(labelled, key=natural)))
    held_out = groups[: min(max(round(share * len(groups)), 1), len(groups) - 1)]
    test = tuple(i for i in fold.train if data.recordings[i].group in held_out)
    return Fold(fold.name, tuple(i for i in fold.train if i not in test), test) if test else None


def calibrate(method: Method, data: Checked, members: Sequence[Member], engine: Engine) -> None:
    """Writes each member's temperature into its folder, unless the data allows none.

    A member whose calibration model diverges counts as diverged itself, so that the run is incomplete.
    """
    if "features" in data.streams and data.dataset.has_features_by_fold:
        engine.log.say("No temperature is fitted: each fold's ready-made features have seen all its training groups.")
        return
    folds = {fold: _calibration_fold(fold, data, method.data.calibrate) for fold in data.folds}
    if not all(folds.values()):
        engine.log.say("A fold with one labelled training group gets no temperature.")
    done = engine.hosts.from_lead(lambda: [(engine.folder / m.name / TEMPERATURE_FILE).exists() for m in members])
    member_of = {
        replace(member, fold=fold, is_calibration_model=True): member
        for member, is_done in zip(members, done)
        if not is_done and (fold := folds[member.fold])
    }
    if not member_of:
        return
    engine.log.say("Fitting temperatures, on models that are trained without some training groups.")
    job = Job(method, replace(data, folds=tuple(filter(None, folds.values()))), list(member_of), engine)
    for model in engine.hosts.share(job.train()):
        predictions = dict(job.predictor.predict([job.stored(model)], model.fold.held_out))
        labels = [method.scored(data.recordings[name]).at(p.times, p.classes) for name, p in predictions.items()]
        found = fit_temperature(np.concatenate([p.probabilities for p in predictions.values()]), np.concatenate(labels))
        write_json(
            engine.folder / member_of[model].name / TEMPERATURE_FILE,
            {"temperature": found, "recordings": model.fold.test},
        )
        for file in files_in(engine.folder / model.name):
            file.unlink()
    engine.hosts.wait()
    for model, member in member_of.items():
        if cause := engine.diverged.pop(model.name, None):
            engine.diverged[member.name] = f"in its calibration model, {cause}"
