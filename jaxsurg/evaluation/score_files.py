"""Scoring any tool's predictions from files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import NoRateError, load_labels
from jaxsurg.data.paths import natural
from jaxsurg.data.readers import find_dataset, label_file
from jaxsurg.data.recording import TOLERANCE_S, Segments, Source
from jaxsurg.data.tables import spelling
from jaxsurg.errors import InputError
from jaxsurg.evaluation.runs import fold_and_seed, read_run
from jaxsurg.evaluation.scoring import TOLERANCES_S, Boundaries, Convention, Pair, classes_of, score_pairs
from jaxsurg.storage import as_path, files_in

SUFFIXES = (".csv", ".tsv", ".txt", "")
SPAN_HZ = 30.0
"""The rate of scoring when neither side has one."""
LINE_HZ = 100.0
"""Stands in when both sides are lines at an unknown rate, which changes no strict score."""


class Listed(NamedTuple):
    recording: str
    source: Source
    fold: str = ""
    seed: int = 0


def list_labels(path: Path, config: DataConfig) -> list[Listed]:
    """The label files of a run, a dataset or a plain folder, or one file."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.is_file():
        return [Listed(*label_file(path, config))]
    if (path / "splits.json").exists():
        run = read_run(path)
        return [Listed(name, Source(file), *fold_and_seed(member)) for member, name, file in run.predictions()]
    if dataset := find_dataset(path, config):
        return [Listed(r.id, r.streams["labels"]) for r in dataset.recordings if "labels" in r.streams]
    files = (p for p in sorted(files_in(path), key=natural) if p.is_file() and p.suffix.lower() in SUFFIXES)
    listed: dict[str, Listed] = {}
    for name, source in (label_file(file, config) for file in files):
        if listed.setdefault(name, Listed(name, source)).source.path != source.path:
            raise InputError(f"{source.path} and {listed[name].source.path} are both named after {name}.")
    if not listed:
        raise InputError(f"{path} has no label files (.csv, .tsv or .txt).")
    return list(listed.values())


def require_same_length(file: Path, truth: Segments, predicted: Segments) -> None:
    """Predictions must cover the truth. They may run on only if the truth does not say where the recording ends."""
    ends = truth.length_s or truth.end, predicted.length_s or predicted.end
    short = np.isfinite(truth.end) and ends[1] < truth.end - TOLERANCE_S
    long = truth.length_s and np.isfinite(ends[1]) and ends[1] > truth.length_s + TOLERANCE_S
    if short or long or not np.isfinite(ends).any():
        raise InputError(f"{file} ends at {ends[1]:.1f} s, and its truth at {ends[0]:.1f} s. Are the rates right?")


def _read_pair(truth: Source, item: Listed) -> tuple[Pair, bool]:
    """Also says whether the rate had to be made up."""
    try:
        pair = Pair(item.recording, load_labels(truth), load_labels(item.source), item.fold, item.seed)
    except NoRateError as error:
        sides = [load_labels(replace(source, hz=source.hz or LINE_HZ)) for source in (truth, item.source)]
        if truth.hz or item.source.hz or not all(side.length_s for side in sides):
            raise InputError(f"{error.path} has one label per line. Give its rate with --hz.") from error
        if (lines := [round((side.length_s or 0) * LINE_HZ) for side in sides])[0] != lines[1]:
            raise InputError(
                f"{truth.path} has {lines[0]} labels and {item.source.path} has {lines[1]}. If their rates differ, "
                "give them with --hz and --predictions-hz."
            ) from error
        return Pair(item.recording, sides[0], sides[1], item.fold, item.seed), True
    require_same_length(item.source.path, pair.truth, pair.predicted)
    return pair, False


def require_shared_labels(pairs: Sequence[Pair], predictions: Path) -> None:
    true = {name for pair in pairs for name in pair.truth.labels.tolist()}
    guessed = {name for pair in pairs for name in pair.predicted.labels.tolist()}
    folded = {spelling(name): name for name in true}
    for name in sorted(guessed - true):
        if twin := folded.get(spelling(name)):
            raise InputError(f"{predictions} has the label {name!r} where the truth has {twin!r}. Use --rename.")
    if true and not true & guessed:
        names = [", ".join(sorted(side, key=natural)[:5]) for side in (guessed, true)]
        raise InputError(f"{predictions} has labels such as {names[0]}, and the truth {names[1]}. Use --rename.")


def score(
    truth: Path | str,
    predictions: Path | str,
    *,
    hz: float | None = None,
    predictions_hz: float | None = None,
    boundaries: Boundaries = "strict",
    tolerance_s: float | None = None,
    background: str | None = None,
    ignore: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    level: str | None = None,
) -> dict[str, Any]:
    """Scores each recording that has predictions, and lists the others under "unpredicted".

    Either path is a label file, a folder of them or a dataset, and `predictions` may be a run. `hz` is the rate of
    scoring and of files with a label per line. Without it, scoring is at the predictions' rate.
    """
    truth, predictions = as_path(truth), as_path(predictions)
    if not all(0 < rate <= 1000 for rate in (hz, predictions_hz) if rate is not None):
        raise InputError("--hz and --predictions-hz are above 0 and at most 1000.")
    if boundaries not in TOLERANCES_S or not 0 <= (tolerance_s or 0) < np.inf:
        raise InputError(f"--boundaries is one of {', '.join(TOLERANCES_S)}, and --tolerance-s is 0 or more.")
    if (truth / "splits.json").exists():
        truth = truth / "truth"
    true = {item.recording: item.source for item in list_labels(truth, DataConfig(source_hz=hz, level=level))}
    listed = list_labels(predictions, DataConfig(source_hz=predictions_hz or hz, level=level))
    if truth.is_file() and predictions.is_file():
        listed = [listed[0]._replace(recording=next(iter(true)))]
    elif truth.is_file():
        listed = [item for item in listed if item.recording in true] or listed
    for item in listed:
        if item.recording not in true:
            raise InputError(f"{item.source.path} predicts {item.recording}, and {truth} has no labels of that name.")
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda item: _read_pair(true[item.recording], item), listed))
    pairs = [
        p._replace(truth=p.truth.renamed(rename or {}), predicted=p.predicted.renamed(rename or {})) for p, _ in read
    ]
    require_shared_labels(pairs, predictions)
    for name in {*ignore, *([background] if background else [])} - set(classes_of(pairs)):
        raise InputError(f"Neither {truth} nor {predictions} has the label {name!r}.")
    if (rateless := any(made_up for _, made_up in read)) and boundaries != "strict":
        raise InputError("A tolerance is in seconds, so it needs the rate of the labels. Give it with --hz.")
    rates = [p.predicted.hz for p in pairs if p.predicted.hz] or [p.truth.hz for p in pairs if p.truth.hz] or [SPAN_HZ]
    convention = Convention(hz or max(rates), boundaries, tolerance_s, background, tuple(ignore))
    results = score_pairs(pairs, convention)
    if not results["metrics"]:
        raise InputError(f"{truth} has no labelled time for the recordings that {predictions} predicts.")
    if rateless:
        results["convention"] = results["convention"].replace(f"at {LINE_HZ:g} Hz", "line by line")
    predicted = {item.recording for item in listed}
    return results | {"unpredicted": [name for name in true if name not in predicted]}
