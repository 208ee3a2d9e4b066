"""A finished run's accuracy on its own test recordings, under each corruption and failure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.input_files import dataset_files
from jaxsurg.data.recording import Segments
from jaxsurg.errors import InputError
from jaxsurg.evaluation import figures
from jaxsurg.evaluation.pictures import picture_output
from jaxsurg.evaluation.report import report
from jaxsurg.evaluation.report.files import require_report_replaceable
from jaxsurg.evaluation.run_files import ScoreFile
from jaxsurg.evaluation.runs import FORMAT, fold_and_seed, read_run, read_versioned
from jaxsurg.evaluation.scoring import Convention, Pair, score_pairs
from jaxsurg.evaluation.truth import require_own_truth
from jaxsurg.methods.base import Method
from jaxsurg.methods.timeline import Timeline
from jaxsurg.ops.corruptions import CORRUPTIONS, FAMILIES, SEVERITIES, corrupt
from jaxsurg.pipeline.ensemble import Ensemble, load
from jaxsurg.pipeline.members import StoredMember
from jaxsurg.pipeline.prediction import RecordingPredictor
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, read_json, write_json
from jaxsurg.training import devices, memory, sharing, stopping
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.lease import exclusive
from jaxsurg.training.perturbations import FAILURES, Perturbation

CLEAN = "clean"
FILE = "robustness.json"


def _names(streams: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """What can be done to these streams. Ready-made features can fail, and have no pixels to corrupt."""
    present = {"video" if name == "features" else name for name in streams}
    names = list(CORRUPTIONS) if "video" in streams else []
    names += [name for name, (stream, _) in FAILURES.items() if stream in present]
    if not names or set(only or ()) - set(names):
        raise InputError(f"A run on {' and '.join(streams)} can be tested under {', '.join(names) or 'nothing'}.")
    return [name for name in names if not only or name in only]


def _accuracies(
    predictor: RecordingPredictor,
    member: StoredMember,
    truths: Mapping[str, Segments],
    perturbation: Perturbation | None,
    convention: Convention,
) -> dict[str, list[float]]:
    """Each scored recording's accuracy, and its number of steps."""
    found = {}
    for name, prediction in predictor.predict([member], list(truths), perturbation):
        times = prediction.times
        predicted = Segments.from_spans(times, times + 1 / prediction.hz, prediction.labels)
        if (scores := score_pairs([Pair(name, truths[name], predicted)], convention))["metrics"]:
            found[name] = [scores["pooled"]["accuracy"], sum(each["frames"] for each in scores["classes"].values())]
    return found


def _mean(members: Mapping[str, Mapping[str, Sequence[float]]], by_fold: bool) -> float:
    """As the run's own accuracy is averaged: over recordings, or over folds with their recordings pooled."""
    groups = defaultdict(list)
    for member, recordings in members.items():
        for name, row in recordings.items():
            groups[fold_and_seed(member)[0] if by_fold else name].append(row)
    return float(np.mean([np.average([a for a, _ in rows], weights=[n for _, n in rows]) for rows in groups.values()]))


def _summary(run: Path, members: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    results, stored = read_versioned(run / "results.json"), {m: read_json(run / m / FILE) for m in members}

    def mean(condition: str) -> float:
        return _mean({member: each[condition] for member, each in stored.items()}, "headline" in results)

    whole = [name for name in names if all(f"{name} {SEVERITIES}" in each for each in stored.values())]
    accuracy = {name: [mean(f"{name} {level + 1}") for level in range(SEVERITIES)] for name in whole}
    corrupted, clean = [accuracy[name] for name in CORRUPTIONS if name in accuracy], mean(CLEAN)
    return {
        "format": FORMAT,
        **{key: results[key] for key in ("simulated", "online")},
        "members": list(members),
        "clean": clean,
        "kept": 100 * float(np.mean(corrupted)) / clean if corrupted and clean else None,
        "accuracy": accuracy,
        "families": {
            name: family
            for family, each in (FAMILIES | {"failure": FAILURES}).items()
            for name in each
            if name in accuracy
        },
    }


def _sheet(data: Checked, config: Method, recording: str, cache: Cache, file: Path) -> None:
    frames = np.load(data.recordings[recording].videos["video"].entry(config.frame_size, cache), mmap_mode="r")
    frame, seed = (np.array(x) for x in (frames[len(frames) // 2], np.zeros(2, np.uint32)))
    rows = {
        name: [frame, *(np.asarray(corrupt(frame, seed, name, n + 1)) for n in range(SEVERITIES))]
        for name in CORRUPTIONS
    }
    figures.save(figures.sheet(rows, ["clean", *(f"severity {n + 1}" for n in range(SEVERITIES))]), file)


def _score(
    model: Ensemble,
    predictor: RecordingPredictor,
    truths: Mapping[str, Mapping[str, Segments]],
    names: Sequence[str],
    convention: Convention,
    log: Log,
) -> None:
    """Adds what is missing to the file of each member in `truths`."""
    files = {member: model.folder / member / FILE for member in truths}
    found: dict[str, Any] = {member: read_json(file) if file.exists() else {} for member, file in files.items()}
    perturbations = {f"{name} {n + 1}": Perturbation(name, n + 1) for name in names for n in range(SEVERITIES)}
    pending = [
        (name, each, m)
        for name, each in ({CLEAN: None} | perturbations).items()
        for m in truths
        if name not in found[m]
    ]
    stored = {member.name: member for member in model.stored_members}
    whose = next(iter(truths)) if len(truths) == 1 else f"{len(truths)} models"
    with log.bar(f"Robustness of {whose}", len(pending), "conditions") as advance:
        for name, perturbation, member in pending:
            found[member][name] = _accuracies(predictor, stored[member], truths[member], perturbation, convention)
            advance(1, name)
            if not perturbation or perturbation.severity == SEVERITIES:
                write_json(files[member], found[member])


def robustness(
    run: Path | str,
    *,
    data: Path | str | None = None,
    only: Sequence[str] | None = None,
    sheet: bool = False,
    config: Method | Path | str | None = None,
    cache: Path | str | None = None,
    quiet: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what it writes to `run/robustness.json`, and adds it to the report. Calling it again resumes.

    `data` is where the run's dataset is now, if it has moved. `only` names some corruptions or failures. `sheet` also
    writes robustness-examples.png, which shows a frame of the data. `config` is as in `load`. `overwrite` replaces
    these files and the report's even if they were edited.
    """
    model, store = load(run, config=config), Cache(cache)
    stored, splits = read_run(model.folder), read_versioned(model.folder / "splits.json")
    if not (data := data or splits.get("data", {}).get("path")):
        raise InputError(f"{run} does not say where its dataset is. Give it with --data.")
    devices.configure(store.folder / "compiled")
    hosts, log, convention = Hosts.join(), Log(quiet), Convention.of_run(stored.config["data"])
    members = {name: stored.folds[fold_and_seed(name)[0]]["test"] for name in model.members}
    if not read_versioned(model.folder / "results.json")["metrics"]:
        raise InputError(f"{run} has no labelled test recordings to score.")
    with (
        stopping.as_exceptions(),
        hosts.together(),
        memory.advising("predicting", "Free the devices, and resume."),
        exclusive(model.folder, log, hosts),
    ):
        folds = list(dict.fromkeys(fold_and_seed(name)[0] for name in members))
        excluded = splits.get("data", {}).get("exclude", ())
        checked = sharing.open_checked(as_path(data), model.config.data, store, folds, excluded, hosts)
        checked.require_sound()
        if changed := [
            fold.name for fold in checked.folds if checked.describe(fold)["data"] != stored.folds[fold.name]["data"]
        ]:
            raise InputError(f"{data} is not the data of {run}: the recordings or labels of fold {changed[0]} differ.")
        names = _names(checked.streams, only)
        require_own_truth(stored)
        inputs, scores = dataset_files(checked.dataset, folds), ScoreFile(model.folder / FILE, overwrite)
        scores.require_replaceable()
        require_report_replaceable(model.folder, inputs, overwrite)
        has_sheet = sheet and "video" in checked.streams
        examples = picture_output(model.folder / "robustness-examples.png", inputs, overwrite) if has_sheet else None
        recordings = {i: checked.recordings[i] for ids in members.values() for i in ids}
        videos = [video for r in recordings.values() for video in r.videos.values()]
        sharing.decode(videos, model.config.frame_size, store, hosts, log)
        store.note_use(checked.dataset.path)
        predictor = RecordingPredictor(model.network, Timeline(model.config, recordings, store), Log(quiet=True))
        # Members that share a backbone meet each condition together, so that a recording is encoded once under it.
        mine = hosts.share(list(members))
        for group in (
            [mine]
            if all(f.encoder.trained_in is None for f in predictor.features.values())
            else [[member] for member in mine]
        ):
            truths = {member: {i: model.config.scored(recordings[i]) for i in members[member]} for member in group}
            _score(model, predictor, truths, names, convention, log)
        store.note_use(checked.dataset.path)
        hosts.wait()
        summary = hosts.from_lead(lambda: _summary(model.folder, list(members), _names(checked.streams, None)))
        if hosts.leads:
            scores.write(summary)
            report(model.folder, overwrite=overwrite)
            if examples:
                with examples.replacing() as scratch:
                    _sheet(checked, model.config, next(iter(recordings)), store, scratch)
    return summary
