"""Which recordings the truth and the predictions hold, and which of them belong together."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import parse_labels, recordings_in
from jaxsurg.data.labels.names import recording_key
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.paths import natural
from jaxsurg.data.readers import find_dataset, label_file, table_options
from jaxsurg.data.recording import Source
from jaxsurg.errors import InputError
from jaxsurg.evaluation.arrays import LabelsInMemory, is_path, sources_in_memory
from jaxsurg.evaluation.runs import fold_and_seed, read_run, read_versioned
from jaxsurg.storage import as_path, files_in

SUFFIXES = (".csv", ".tsv", ".txt", "", ".eaf", ".srt", ".vtt")
GENERAL_SUFFIXES = (".xlsx", ".json", ".xml", ".zip")
"""Such files lie in many folders for other reasons, so they count as labels only in one that has no others."""


class Listed(NamedTuple):
    """Where one recording's labels are, and which model of a run predicted them."""

    recording: str
    source: Source
    fold: str = ""
    seed: int = 0


def _list_file(path: Path, config: DataConfig) -> list[Listed]:
    """One recording, or each of those that the table names."""
    name, source = label_file(path, config)
    names = recordings_in(source) or [name]
    return [Listed(name, replace(source, recording=name)) for name in names]


def _label_files(folder: Path) -> list[Path]:
    # Excel and macOS leave files with these prefixes beside the real ones.
    files = [p for p in sorted(files_in(folder), key=natural) if p.is_file() and not p.name.startswith(("~$", "._"))]
    for suffixes in (SUFFIXES, GENERAL_SUFFIXES):
        if found := [path for path in files if path.suffix.lower() in suffixes]:
            return found
    raise InputError(f"{folder} has no label files ({', '.join(filter(None, SUFFIXES + GENERAL_SUFFIXES))}).")


def _list_predicted_dataset(folder: Path, config: DataConfig) -> list[Listed]:
    """What `predict --data` wrote, without the recordings that its run was trained on."""
    trained_on = read_versioned(folder / "results.json").get("trained_on", [])
    listed = [item for item in list_labels(folder / "predictions", config) if item.recording not in trained_on]
    if not listed:
        raise InputError(f"{folder} has only predictions of recordings that the run was trained on.")
    return listed


def list_labels(path: Path, config: DataConfig) -> list[Listed]:
    """The labels of each recording of a run, a dataset, a plain folder or one file."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.is_file():
        return _list_file(path, config)
    if (path / "splits.json").exists():
        run = read_run(path)
        return [Listed(name, Source(file), *fold_and_seed(member)) for member, name, file in run.predictions()]
    if all((path / name).exists() for name in ("predictions", "durations.csv", "results.json")):
        return _list_predicted_dataset(path, config)
    if dataset := find_dataset(path, config):
        return [Listed(r.id, r.streams["labels"]) for r in dataset.recordings if "labels" in r.streams]
    files = _label_files(path)
    if len(files) == 1:
        return _list_file(files[0], config)
    listed: dict[str, Listed] = {}
    for name, source in (label_file(file, config) for file in files):
        if listed.setdefault(name, Listed(name, source)).source.path != source.path:
            raise InputError(f"{source.path} and {listed[name].source.path} are both named after {name}.")
    return list(listed.values())


class Given(NamedTuple):
    """The truth or the predictions that `score` was given."""

    name: Path
    """Its path, or a word for labels in memory."""
    listed: list[Listed]
    is_one_piece: bool
    """Whether it is one file or array, and not a folder or a dict whose entries have the names of recordings."""

    @classmethod
    def of(cls, labels: Path | str | LabelsInMemory, word: str, config: DataConfig) -> "Given":
        if is_path(labels):
            path = as_path(cast(Path, labels))
            if word == "truth" and (path / "splits.json").exists():
                path = path / "truth"
            return cls(path, list_labels(path, config), path.is_file())
        sources = sources_in_memory(labels, Path(word), table_options(config))
        listed = [Listed(name, source) for name, source in sources.items()]
        return cls(Path(word), listed, not isinstance(labels, Mapping))


def _recordings_inside(item: Listed) -> list[Listed]:
    """The recordings that a table's cells name, for a file such as fold1.csv that is named after none."""
    if names := recordings_in(item.source):
        return [item._replace(recording=name, source=replace(item.source, recording=name)) for name in names]
    parsed = parse_labels(item.source)
    if isinstance(parsed, LabelRows) and parsed.only_recording:
        return [item._replace(recording=parsed.only_recording)]
    return [item]


def named_as_in_truth(predictions: Given, truth: Given) -> list[Listed]:
    """The predictions, each under the truth's name for its recording."""
    listed, true = predictions.listed, {item.recording: item.source for item in truth.listed}
    is_one_truth = truth.is_one_piece and len(true) == 1
    if is_one_truth and predictions.is_one_piece and len(listed) == 1:
        return [listed[0]._replace(recording=next(iter(true)))]
    names_by_key: dict[str, list[str]] = {}
    for name, source in true.items():
        for key in {recording_key(name), recording_key(source.recording)}:
            names_by_key.setdefault(key, []).append(name)

    def with_true_name(item: Listed) -> Listed:
        alike = names_by_key.get(recording_key(item.recording), [])
        return item._replace(recording=alike[0]) if item.recording not in true and len(alike) == 1 else item

    renamed: list[Listed] = []
    for item in map(with_true_name, listed):
        is_named_after_its_file = item.recording == item.source.path.stem
        if item.recording not in true and is_named_after_its_file and not is_one_truth:
            renamed += map(with_true_name, _recordings_inside(item))
        else:
            renamed.append(item)
    if is_one_truth:
        renamed = [item for item in renamed if item.recording in true] or renamed
    seen: dict[tuple, Listed] = {}
    for item in renamed:
        if item.recording not in true:
            raise InputError(
                f"{item.source.path} predicts {item.recording}, and {truth.name} has no labels of that name. Its "
                f"recordings are {', '.join(list(true)[:5])}{' and more' if len(true) > 5 else ''}. Name the "
                "predictions alike."
            )
        if (first := seen.setdefault((item.recording, item.fold, item.seed), item)) is not item:
            raise InputError(f"{item.source.path} and {first.source.path} both predict {item.recording}.")
    return renamed
