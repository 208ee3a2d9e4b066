"""Predicting every recording of a dataset with a trained run, and scoring those that have labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxsurg import options
from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.input_files import dataset_files
from jaxsurg.data.labels import read_labels
from jaxsurg.data.recording import Recording, TableOptions
from jaxsurg.errors import InputError
from jaxsurg.evaluation.prediction_files import as_csv, require_format
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.report import write_report_of_pairs
from jaxsurg.evaluation.report.clinical import timing_sentence
from jaxsurg.evaluation.report.files import PAGE
from jaxsurg.evaluation.report.scored_runs import Entry
from jaxsurg.evaluation.run_files import run_files
from jaxsurg.evaluation.runs import FORMAT
from jaxsurg.evaluation.scoring import Convention, Pair, headline, never_predicted, never_predicted_note
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import require_valid
from jaxsurg.options import Overrides
from jaxsurg.outputs import OutputFolder
from jaxsurg.pipeline import new_recording, other_data
from jaxsurg.pipeline.ensemble import Ensemble, with_gaps_reported, with_recording_known
from jaxsurg.pipeline.prediction import RecordingPredictor
from jaxsurg.pipeline.provenance import Provenance, unchecked_note
from jaxsurg.progress import Log
from jaxsurg.storage import write_json, write_text
from jaxsurg.training import devices, stopping
from jaxsurg.words import counted

STEPS, DURATIONS = "predictions", "durations.csv"
SUFFIXES = {STEPS: ".csv", "segments": ".csv", "srt": ".srt", "vtt": ".vtt", "eaf": ".eaf"}
"""The folder of each form of a prediction, and the suffix of its files."""
RECORDINGS_AT_ONCE = 8
"""So many recordings' predictions are in memory together."""
READING_OPTIONS = (
    *(field.name for field in fields(TableOptions)),
    *("rename", "ignore", "unscored", "view", "camera", "source_hz", "patient", "patient_region"),
)
"""The options of `DataConfig` in which another dataset may differ from the run's own."""


def _config(model: Ensemble, overrides: Overrides) -> Method:
    for option in options.named_in(overrides):
        if option not in {f"data.{name}" for name in READING_OPTIONS}:
            allowed = ", ".join(f"--data.{name}" for name in READING_OPTIONS)
            raise InputError(f"--{option} cannot be changed in a trained run. These can: {allowed}.")
    config = options.override(model.config, overrides)
    require_valid(config)
    return config


def _predictions(
    model: Ensemble, config: Method, recordings: Mapping[str, Aligned], cache: Cache, log: Log
) -> Iterator[tuple[str, Prediction]]:
    for timeline in other_data.timelines(config, recordings, cache):
        predictor, names = RecordingPredictor(model.network, timeline, log), list(timeline.recordings)
        predictor.read_videos(model.stored_members)
        for start in range(0, len(names), RECORDINGS_AT_ONCE):
            for name, found in predictor.predict(model.stored_members, names[start : start + RECORDINGS_AT_ONCE]):
                found = with_gaps_reported(found, recordings[name], config.answer_every, log, f"{name}: ")
                yield name, with_recording_known(found, recordings[name], config)


def _file(form: str, recording: str) -> str:
    return f"{form}/{recording}{SUFFIXES[form]}"


def _forms(formats: Sequence[str], classes: Sequence[str], out: Path) -> list[str]:
    """The forms in which each prediction is written."""
    for form in formats:
        if form not in SUFFIXES:
            raise InputError(f"--formats names {form}, and the formats are segments, srt, vtt and eaf.")
        require_format(out / _file(form, "*"), classes)
    return list(dict.fromkeys([STEPS, *formats]))


def _write_predictions(
    predictions: Iterator[tuple[str, Prediction]], forms: Sequence[str], abstain: float, staged: Path, out: Path
) -> None:
    """Writes each in all its forms, and one table of the predicted durations of all."""
    durations = []
    for name, found in predictions:
        prediction = replace(found, least_confidence=abstain)
        for form in forms:
            prediction.write(staged / _file(form, name), segments=form != STEPS, final_path=out / _file(form, name))
        durations.append(prediction.durations().assign(recording=name))
    table = pd.concat(durations).set_index("recording").reset_index()
    write_text(staged / DURATIONS, as_csv(table))


def _introduction(model: Ensemble, data: Path, tested: int, simulated: bool) -> str:
    recordings = counted(tested, "simulated recording" if simulated else "recording")
    return (
        f"{model.description} was trained in {model.folder.resolve().name}, and is tested here on {recordings} in "
        f"{data.resolve().name}, with {counted(len(model.members), 'model')}. {timing_sentence(model.config.online)}"
    )


def _notes(model: Ensemble, trained_on: Sequence[str], is_checked: bool, labels: set[str]) -> Iterator[str]:
    """What the reader of the scores has to know."""
    if trained_on:
        has_several_folds = len({member.fold for member in model.stored_members}) > 1
        hint = " To score one of them, choose with --fold the model that was tested on it." if has_several_folds else ""
        yield f"The run was trained on these, so they are left out of the scores: {', '.join(trained_on)}.{hint}"
    if not is_checked:
        yield unchecked_note(model.folder)
    if unknown := sorted(labels - set(model.classes)):
        yield f"The run has no class for the labels {', '.join(unknown)}. --data.rename can give them its names."


def predict_dataset(
    model: Ensemble,
    data: Path,
    out: Path,
    overrides: Overrides,
    exclude: Sequence[str],
    formats: Sequence[str],
    abstain: float,
    cache: Cache,
    overwrite: bool,
    log: Log,
) -> dict[str, Any]:
    """See `Ensemble.predict_dataset`."""
    config = _config(model, overrides)
    dataset = other_data.list_recordings(data, config.data, exclude)
    if (out / "config.json").exists():
        raise InputError(f"{out} is a run or an export, whose own files would be lost. Choose another --out.")
    folds = [member.fold for member in model.stored_members]
    output = OutputFolder(out, "predictions", [*dataset_files(dataset, folds), *run_files(model.folder)], overwrite)
    forms = _forms(formats, model.classes, out)
    files = [_file(form, recording.id) for recording in dataset.recordings for form in forms]
    output.require_replaceable([*files, "results.json", DURATIONS, PAGE, *output.record()])
    devices.configure(cache.folder / "compiled")
    with stopping.as_exceptions(keep_handlers=True), cache.scratch() as scratch:

        def open_one(recording: Recording) -> Aligned:
            return new_recording.aligned_as_in_training(model.folder, config, model.members, recording, scratch)

        recordings = other_data.open_all(dataset, config.data, open_one)
        provenances = [Provenance.of_member(member) for member in model.members.values()]
        trained_on = [name for name, r in recordings.items() if any(p.seen_among([r]) for p in provenances)]
        truth = {name: config.scored(r) for name, r in recordings.items() if len(r.written_labels.labels)}
        truth = {name: labels for name, labels in truth.items() if name not in trained_on}
        labels = {label for segments in truth.values() for label in segments.labels.tolist()}
        is_checked = all(provenance.is_complete for provenance in provenances)
        notes = list(_notes(model, trained_on, is_checked, labels))
        for note in dict.fromkeys([*(note for r in recordings.values() for note in r.notes), *notes]):
            log.say(note)
        results = {"format": FORMAT, "simulated": dataset.simulated, "online": config.online, "metrics": {}}
        results |= {"members": list(model.members), "trained_on": trained_on, "trained_on_checked": is_checked}
        with output.replacing() as staged:
            _write_predictions(_predictions(model, config, recordings, scratch, log), forms, abstain, staged, out)
            if labels & set(model.classes):
                written = {name: staged / _file(STEPS, name) for name in truth}
                pairs = [Pair(name, truth[name], read_labels(file), file=file) for name, file in written.items()]
                convention = Convention.of_run(asdict(config.data))
                entry = Entry(f"{model.folder.resolve().name} on {data.resolve().name}", pairs, convention)
                results |= entry.scores | {"never_predicted": never_predicted(pairs, convention)}
                if dataset.simulated:
                    notes.append("These recordings are simulated, and say nothing about real surgery.")
                if entry.scores["metrics"]:
                    groups = {name: recording.group for name, recording in recordings.items()}
                    introduction = _introduction(model, data, len(pairs), dataset.simulated)
                    write_report_of_pairs(staged, entry, groups, introduction, notes)
            write_json(staged / "results.json", results)
    folders = ", ".join(str(out / form) for form in forms)
    log.say(f"The predictions of {counted(len(recordings), 'recording')} are in {folders}.")
    log.say(headline(results) + (" These recordings are SIMULATED." if dataset.simulated else ""))
    if missed := results.get("never_predicted"):
        log.say(never_predicted_note(missed))  # type: ignore[arg-type]
    if results["metrics"]:
        log.say(f"The report is {out / PAGE}.")
    return results
