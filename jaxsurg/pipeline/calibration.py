"""A temperature for each member. It comes from a calibration model: the same model, trained without some of the
member's training groups and tested on them.

Folds share calibration models where they can. One that has seen none of the surgeons B, C and D serves fold B by its
predictions of C and D, and the other two folds likewise, so no fold's own test labels have a say.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsurg.data.checks import Checked, folds_of
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Fold
from jaxsurg.evaluation.calibration import fit_temperature
from jaxsurg.methods.base import Method
from jaxsurg.pipeline.job import TEMPERATURE_FILE, Job
from jaxsurg.storage import files_in, write_json
from jaxsurg.training.cost import Work
from jaxsurg.training.stage import Member


def _has_labels(data: Checked, recordings: Sequence[str]) -> bool:
    return any(len(data.recordings[name].labels.labels) for name in recordings)


def _held_out_count(share: float, count: int) -> int:
    return min(max(round(share * count), 1), count - 1)


def _shared_fold(fold: Fold, all_folds: Sequence[Fold], data: Checked, share: float) -> Fold | None:
    """The training recordings that `fold` has in common with its neighbours, if no two folds test the same group."""
    group_of = {recording.id: recording.group for recording in data.dataset.recordings}
    tested = [{group_of[name] for name in each.test} for each in all_folds]
    if len(all_folds) < 3 or sum(map(len, tested)) > len(set().union(*tested)):
        return None
    size = 1 + _held_out_count(share, len(all_folds) - 1)
    first = min(all_folds.index(fold) // size * size, len(all_folds) - size)
    neighbours = all_folds[first : first + size]
    train = tuple(name for name in fold.train if all(name in each.train for each in neighbours))
    if not (_has_labels(data, train) and _has_labels(data, [name for name in fold.train if name not in train])):
        return None
    held_out = {name for each in neighbours for name in each.train if name in data.recordings} - set(train)
    return Fold(f"{neighbours[0].name}-to-{neighbours[-1].name}", train, tuple(sorted(held_out, key=natural)))


def _own_fold(fold: Fold, data: Checked, share: float) -> Fold | None:
    """A fold within the training recordings of `fold`, or None if those have a single labelled group."""
    labelled = {data.recordings[name].group for name in fold.train if _has_labels(data, [name])}
    groups = list(Member(fold, 0).rng("calibration").permutation(sorted(labelled, key=natural)))
    held_out = groups[: _held_out_count(share, len(groups))]
    test = tuple(name for name in fold.train if data.recordings[name].group in held_out)
    return Fold(fold.name, tuple(name for name in fold.train if name not in test), test) if test else None


def calibration_folds(method: Method, data: Checked) -> dict[Fold, Fold | None]:
    """For each fold, that of its calibration model. It does not depend on which other folds are trained."""
    all_folds, share = folds_of(data.dataset, method.data, None)[0], method.data.calibrate
    if method.data.keeps_best and any(fold.validation for fold in all_folds):
        # Its best step is chosen as the member's is. Another fold's validation groups may be this one's test.
        own = {fold: _own_fold(fold, data, share) for fold in data.folds}
        return {fold: found and replace(found, validation=fold.validation) for fold, found in own.items()}
    shared = {fold: _shared_fold(fold, all_folds, data, share) for fold in data.folds}
    return {fold: shared[fold] or _own_fold(fold, data, share) for fold in data.folds}


def _with_folds(data: Checked, folds: Sequence[Fold]) -> Checked:
    """Any ready-made features are the same for all folds, and so serve these too."""
    recordings = {
        name: replace(r, features={fold.name: file for file in r.features.values() for fold in folds})
        for name, r in data.recordings.items()
    }
    return replace(data, folds=tuple(folds), recordings=recordings)


def _delete(models: Sequence[Member], run: Path) -> None:
    for model in models:
        for file in files_in(run / model.name):
            file.unlink()
        for folder in (run / model.name, *(run / model.name).parents[:2]):
            with suppress(OSError):  # It holds another model, or is on a bucket, which has no folders.
                folder.rmdir()


def _can_calibrate(data: Checked) -> bool:
    return "features" not in data.streams or not data.dataset.has_features_by_fold


def _models(members: Sequence[Member], folds: Mapping[Fold, Fold | None]) -> dict[Member, Member]:
    """The calibration model of each member that can have one."""
    return {m: replace(m, fold=fold, is_calibration_model=True) for m in members if (fold := folds[m.fold])}


def _job(job: Job, models: Iterable[Member], folds: Mapping[Fold, Fold | None]) -> Job:
    """The job that trains the calibration models of another."""
    init = job.transfer.source if job.transfer else None
    data = _with_folds(job.data.checked, list(dict.fromkeys(filter(None, folds.values()))))
    return Job(job.method, data, list(dict.fromkeys(models)), job.engine, init)


def calibration_work(job: Job) -> Iterator[Work]:
    """What `calibrate` adds to a job's own work."""
    if job.method.data.calibrate and _can_calibrate(job.data.checked):
        folds = calibration_folds(job.method, job.data.checked)
        if models := _models(job.members, folds):
            yield from _job(job, models.values(), folds).work()


def calibrate(main_job: Job) -> None:
    """Writes each member's temperature into its folder, unless the data allows none.

    A member whose calibration model diverges counts as diverged itself, so that the run is incomplete.
    """
    method, data, members, engine = main_job.method, main_job.data.checked, main_job.members, main_job.engine
    if not _can_calibrate(data):
        engine.log.say("No temperature is fitted: each fold's ready-made features have seen all its training groups.")
        return
    folds = calibration_folds(method, data)
    if not all(folds.values()):
        engine.log.say("A fold with one labelled training group gets no temperature.")
    done = engine.hosts.from_lead(lambda: [(engine.folder / m.name / TEMPERATURE_FILE).exists() for m in members])
    model_of = _models([member for member, is_done in zip(members, done) if not is_done], folds)
    if not model_of:
        return
    engine.log.say("Fitting temperatures, on models that are trained without some training groups.")
    job = _job(main_job, model_of.values(), folds)
    for model in engine.hosts.share(job.train()):
        predictions = dict(job.predictor.predict([job.stored(model)], model.fold.held_out))
        for member in (member for member in model_of if model_of[member] == model):
            own = {name: prediction for name, prediction in predictions.items() if name in member.fold.train}
            labels = [method.scored(data.recordings[name]).at(p.times, p.classes) for name, p in own.items()]
            found = fit_temperature(np.concatenate([p.probabilities for p in own.values()]), np.concatenate(labels))
            write_json(engine.folder / member.name / TEMPERATURE_FILE, {"temperature": found, "recordings": list(own)})
    engine.hosts.wait()
    if engine.hosts.leads:
        _delete(job.members, engine.folder)
    causes = {model: engine.diverged.pop(model.name) for model in job.members if model.name in engine.diverged}
    for member, model in model_of.items():
        if model in causes:
            engine.diverged[member.name] = f"in its calibration model, {causes[model]}"
