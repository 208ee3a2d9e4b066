"""Everything that has to be right about a dataset before training, found in one pass."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from jaxsurg.data.align import Aligned, align
from jaxsurg.data.cache import Cache
from jaxsurg.data.config import DataConfig
from jaxsurg.data.kinematics.file import names_in
from jaxsurg.data.kinematics.input_columns import columns_to_leave_out, without_columns
from jaxsurg.data.kinematics.scales import scale_problems
from jaxsurg.data.label_timing import groups_by_timing, timing_hash
from jaxsurg.data.labels.checks import label_notes, label_problems
from jaxsurg.data.paths import natural
from jaxsurg.data.people.stream import BY_NAME
from jaxsurg.data.recording import Dataset, Fold, Recording
from jaxsurg.data.splits import (
    EVERYTHING,
    default_protocol,
    make_folds,
    of_view,
    select,
    with_named_validation,
    with_validation,
)
from jaxsurg.data.video.depth import RangeVideo
from jaxsurg.data.video.frames import usable_cores
from jaxsurg.errors import InputError, Problem
from jaxsurg.storage import digest


@dataclass(frozen=True)
class Checked:
    """The recordings that some folds use, aligned, and what is wrong with them."""

    dataset: Dataset
    protocol: str
    folds: tuple[Fold, ...]
    streams: tuple[str, ...]
    recordings: Mapping[str, Aligned]
    problems: list[Problem]

    def classes(self, ids: Sequence[str]) -> list[str]:
        return sorted({str(label) for i in ids for label in self.recordings[i].labels.labels}, key=natural)

    def notes(self) -> list[str]:
        """What is ordinary about the files, and still worth telling the user before training."""
        recordings = list(self.recordings.values())
        notes = [note for recording in recordings for note in recording.notes]
        return list(dict.fromkeys([*notes, *label_notes(self.dataset, recordings)]))

    def describe(self, fold: Fold) -> dict[str, Any]:
        """A fold as a run stores it, with hashes of its data and of the list of recordings that it was cut from."""
        return {
            "train": list(fold.train),
            "test": list(fold.test),
            **({"validation": list(fold.validation)} if fold.validation else {}),
            "groups": [self.recordings[i].group for i in fold.test],
            "data": digest([self.recordings[i].key(fold.name) for i in fold.train + fold.held_out]),
            "dataset": digest([(r.id, r.group) for r in self.dataset.recordings]),
        }

    def require_sound(self) -> None:
        refuse(f"{self.dataset.path} cannot be trained on as it is:", self.problems, len(self.recordings))


def refuse(heading: str, problems: Sequence[Problem], recording_count: int) -> None:
    """Raises InputError with all of the problems, if there are any."""
    if not problems:
        return
    lines = [heading, *(f"  {problem}" for problem in problems)]
    faulty = list(dict.fromkeys(problem.recording for problem in problems if problem.recording))
    if 0 < len(faulty) < recording_count:
        lines.append(f"Mend the files, or leave those recordings out with --exclude {shlex.join(faulty)}")
    raise InputError("\n".join(lines))


def _match_columns(recordings: Sequence[Aligned]) -> Iterator[Problem]:
    """Puts every recording's kinematics in the column order that most have."""
    for usual, _ in Counter(r.columns for r in recordings if r.kinematics is not None).most_common(1):
        for r in recordings:
            if r.kinematics is None:
                continue
            if differing := set(r.columns) ^ set(usual):
                names = ", ".join(sorted(differing, key=natural))
                yield Problem(r.id, f"{r.spans['kinematics'].path} differs from the others in the columns {names}.")
            else:
                r.kinematics, r.columns = r.kinematics[:, [r.columns.index(name) for name in usual]], usual


def _feature_shapes(recordings: Sequence[Aligned]) -> Iterator[Problem]:
    for usual, _ in Counter(shape for r in recordings for shape in r.feature_shapes).most_common(1):
        for r in recordings:
            for shape in r.feature_shapes - {usual}:
                cause = f"has (views, channels) of {shape} where others have {usual}. Time is the first axis."
                yield Problem(r.id, f"{r.spans['features'].path} {cause}")


def _registration(recordings: Sequence[Aligned]) -> Iterator[Problem]:
    """A model that learns one camera's view of the room would silently fail on the other's."""
    ranged = [(r.id, v) for r in recordings for v in r.videos.values() if isinstance(v, RangeVideo)]
    if any(v.registered for _, v in ranged):
        for name, video in ranged:
            if not video.registered:
                cause = "has no calibration, or no depth, to warp it into the colour camera as the others are"
                yield Problem(
                    name, f"{video.source.path} {cause}. Name a calibration.json in the manifest's calibration."
                )


def _patient_name(recordings: Sequence[Aligned], config: DataConfig) -> Iterator[Problem]:
    sources = {r.box_source for r in recordings} - {""}
    if config.patient != DataConfig().patient and sources and not any(BY_NAME in source for source in sources):
        yield Problem(None, f"data.patient is {config.patient!r}, and no box has that name.")


def _folds(folds: Sequence[Fold], recordings: Mapping[str, Aligned]) -> Iterator[Problem]:
    if not folds:
        yield Problem(None, "The split has no test recordings. Mark some as test, or choose a --data.protocol.")
    # Ready-made features may differ by fold, but two copies of a recording would be alike in each.
    contents = {
        i: [
            *(v.content for v in r.videos.values()),
            r.kinematics is not None and digest(r.kinematics),
            *[*r.features.values()][:1],
        ]
        for i, r in recordings.items()
    }
    for fold in folds:
        if not any(len(recordings[i].labels.labels) or recordings[i].problems for i in fold.train):
            yield Problem(None, f"Fold {fold.name} has no labelled recording to train on.")
        if not fold.test and fold.name != EVERYTHING:
            yield Problem(None, f"Fold {fold.name} has no recording to test on.")
        trained = {content: i for i in fold.train + fold.validation for content in contents[i] if content}
        for i in fold.test:
            for twin in {trained[content] for content in contents[i] if content in trained}:
                yield Problem(i, f"it has the same data as {twin}, which is on the other side of the split.")


def _encoded_again(folds: Sequence[Fold], recordings: Mapping[str, Aligned]) -> Iterator[Problem]:
    """Finds a copy by its label times. Times that all recordings have, or three groups, are a timed exercise's."""
    groups = groups_by_timing(recordings.values())
    if len(groups) < 2:
        return
    timings = {name: timing_hash(recording) for name, recording in recordings.items()}
    suspects = {name: timing for name, timing in timings.items() if timing and len(groups[timing]) == 2}
    for fold in folds:
        trained = {suspects[name]: name for name in fold.train + fold.validation if name in suspects}
        for name in fold.test:
            if twin := trained.get(suspects.get(name, "")):
                yield Problem(
                    name,
                    f"its labels change at the same times as those of {twin}, which is on the other side of the split. "
                    "If the two show one case, give them one group. Otherwise one has the other's labels.",
                )


def streams_of(dataset: Dataset, config: DataConfig) -> tuple[str, ...]:
    ready_made = all("features" in recording.streams for recording in dataset.recordings)
    return tuple(
        "features" if name == "video" and ready_made and not set(config.streams) - {"video", "kinematics"} else name
        for name in config.streams
    )


def folds_of(
    dataset: Dataset, config: DataConfig, only: Sequence[str] | None
) -> tuple[tuple[Fold, ...], list[Recording]]:
    """All folds, or `only` some, and the recordings that they use."""
    protocol = config.protocol or default_protocol(dataset)
    folds = make_folds(of_view(dataset, config.view), protocol, config.k)
    if config.validation_groups:
        folds = with_named_validation(folds, dataset, config.validation_groups)
    if config.validate or config.validation_groups:
        folds = with_validation(folds, dataset.recordings, protocol == "k-fold")
    folds = select(folds, only)
    used = {i for fold in folds for i in fold.train + fold.held_out}
    return folds, [r for r in dataset.recordings if r.id in used]


def open_in_parallel(open_one: Callable[[Recording], Aligned], recordings: Sequence[Recording]) -> list[Aligned]:
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        return list(pool.map(open_one, recordings))


def check_dataset(
    dataset: Dataset,
    config: DataConfig,
    cache: Cache,
    only: Sequence[str] | None = None,
    opener: Callable[..., Aligned] = align,
) -> Checked:
    """Opens the config's streams of every recording that the folds use, by a function such as `align`."""
    protocol, streams = config.protocol or default_protocol(dataset), streams_of(dataset, config)
    folds, wanted = folds_of(dataset, config, only)

    def open_all(recordings: Sequence[Recording]) -> list[Aligned]:
        return open_in_parallel(lambda r: opener(r, streams, config, [f.name for f in folds], cache), recordings)

    aligned, unused = open_all(wanted), []
    if only and "kinematics" in streams:
        # The recordings of the other folds have a say in the inputs, so that every fold of a run gets the same ones.
        unused = open_all([r for r in folds_of(dataset, config, None)[1] if r not in wanted])
    left_out = columns_to_leave_out([*aligned, *unused], names_in(config.columns))
    aligned = [without_columns(r, left_out) for r in aligned]
    recordings = {r.id: r for r in aligned}
    problems = [Problem(r.id, message) for r in aligned for message in r.problems]
    problems += [*_match_columns(aligned), *_feature_shapes(aligned), *_registration(aligned)]
    problems += scale_problems(aligned)
    problems += _patient_name(aligned, config)
    problems += _folds(folds, recordings)
    problems += label_problems(dataset, aligned, config)
    faulty = {problem.recording for problem in problems}  # An exact copy has been named already.
    problems += [problem for problem in _encoded_again(folds, recordings) if problem.recording not in faulty]
    return Checked(dataset, protocol, folds, streams, recordings, list(dict.fromkeys(problems)))
