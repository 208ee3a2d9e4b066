"""What a method's stages learn from: labels, stores of inputs, and statistics of the training recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.errors import InputError
from jaxsurg.methods.base import Encoder, round_up
from jaxsurg.methods.configs import own_code
from jaxsurg.methods.timeline import Timeline
from jaxsurg.models.network import DataSpec
from jaxsurg.storage import digest
from jaxsurg.training.devices import Devices
from jaxsurg.training.stage import Batch, Member, Validation


@dataclass(frozen=True)
class Targets:
    """The labels of some recordings, end to end. A label is a place in `classes`, or -1 for none."""

    classes: list[str]
    ids: list[str]
    starts: np.ndarray
    """Where each recording starts in `labels`, and then where the last one ends."""
    labels: np.ndarray
    labelled: np.ndarray
    """The places in `labels` that are not -1."""

    @classmethod
    def of(cls, data: Checked, fold: Fold, steps: Mapping[str, np.ndarray]) -> "Targets":
        """Of a fold's training recordings, at the given steps of each. Those without a label are left out."""
        if targets := cls.of_recordings(data, fold.train, data.classes(fold.train), steps):
            return targets
        raise InputError(f"Fold {fold.name} has no label that lasts from one time step to the next.")

    @classmethod
    def of_recordings(
        cls, data: Checked, ids: Sequence[str], classes: list[str], steps: Mapping[str, np.ndarray]
    ) -> "Targets | None":
        recordings = data.recordings
        each = {i: recordings[i].labels.at(steps[i] / recordings[i].hz, classes) for i in ids if i in steps}
        each = {i: labels.astype(np.int32) for i, labels in each.items() if (labels >= 0).any()}
        if not each:
            return None
        labels, starts = np.concatenate(list(each.values())), np.cumsum([0, *map(len, each.values())])
        return cls(classes, list(each), starts, labels, np.flatnonzero(labels >= 0))

    @cached_property
    def short_labels(self) -> np.ndarray:
        """`labels` in 16 bits, which are quicker to gather and to send."""
        return self.labels.astype(np.int16)

    @cached_property
    def by_recording(self) -> dict[str, np.ndarray]:
        return dict(zip(self.ids, np.split(self.labels, self.starts[1:-1])))


class TrainingData:
    """The pipeline fills `stores` with what a stage `reads` just before that stage trains."""

    def __init__(self, checked: Checked, timeline: Timeline, member_count: int, target: Devices | None) -> None:
        self.checked, self.timeline, self.member_count, self.target = checked, timeline, member_count, target
        self.targets = {fold: Targets.of(checked, fold, timeline.steps) for fold in checked.folds}
        """The labels at each answer."""
        self.validation_targets = {
            fold: found
            for fold, training in self.targets.items()
            if (found := Targets.of_recordings(checked, fold.validation, training.classes, timeline.steps))
        }
        """The same for the folds that have labelled validation recordings. A class that training lacks is -1."""
        first = next(iter(checked.recordings.values()))
        padded_classes = round_up(max(len(targets.classes) for targets in self.targets.values()), 8)
        feature_shape = next(iter(first.feature_shapes), ())
        views = checked.dataset.feature_views if feature_shape[:1] == (len(checked.dataset.feature_views),) else ()
        self.spec = DataSpec(checked.streams, first.columns, feature_shape, padded_classes, views)
        self.stores: dict[str, Store] = {}
        self._feature_files: dict[tuple[str, str], dict[str, Path]] = {}
        """For an input that is features and a member's name, the file of each training recording."""
        self._row_ranges: dict[tuple[str, str], np.ndarray] = {}

    def copy(self) -> "TrainingData":
        """One with stores of its own."""
        return TrainingData(self.checked, self.timeline, self.member_count, self.target)

    def ready_made_features(self, member: Member) -> dict[str, Path]:
        """The dataset's own files of features for a member's fold, by recording."""
        return {name: recording.features[member.fold.name] for name, recording in self.checked.recordings.items()}

    def fill_stores(
        self,
        names: Sequence[str],
        members: Sequence[Member],
        encoded: Mapping[str, Callable[[], None]],
        store_of: Callable[[str], Store],
    ) -> None:
        """Replaces the stores by those of `names`. `encoded` has a function that adds each encoder's features."""
        self.stores.clear()
        for name in names:
            if name in encoded:
                encoded[name]()
            elif name == "features":
                self.add_features(name, {member: self.ready_made_features(member) for member in members})
            else:
                self.stores[name] = store_of(name)

    def add_features(
        self, name: str, files: Mapping[Member, Mapping[str, Path]], arrays: Mapping[Path, np.ndarray] | None = None
    ) -> None:
        """Makes one store of all members' training and validation features. A file that several share is held once.

        `arrays` stand in for the files, if those do not exist yet.
        """
        training = {(name, m.name): {i: files[m][i] for i in self._labelled_ids(m.fold)} for m in files}
        paths = [file for own in training.values() for file in own.values()]
        self.stores[name] = Store({str(file): arrays[file] if arrays else file for file in paths})
        self._feature_files |= training
        self._row_ranges.clear()

    def _labelled_ids(self, fold: Fold) -> list[str]:
        return self.targets[fold].ids + (self.validation_targets[fold].ids if fold in self.validation_targets else [])

    def validation(self, examples: Callable[[Member, Targets], Batch], logits: Callable) -> Validation | None:
        """A stage's `validation`, if any fold has the recordings for it. `examples` is given their labels."""
        if not self.validation_targets:
            return None

        def examples_of(member: Member) -> Batch | None:
            targets = self.validation_targets.get(member.fold)
            return examples(member, targets) if targets else None

        config = self.timeline.method.data
        return Validation(examples_of, logits, config.keeps_best, config.patience)

    def labelled_rows(self, member: Member, targets: Targets, name: str, encoder: Encoder | None = None) -> np.ndarray:
        """The row numbers in the store `name` of each labelled answer or, for an `encoder`, of the frames it reads."""
        rows = []
        for recording, labels in targets.by_recording.items():
            answers = np.flatnonzero(labels >= 0)
            at = encoder.frames_at(self.timeline.steps[recording][answers]) if encoder else answers
            rows.append(self.rows(member, name, recording, at))
        return np.concatenate(rows)

    def _part(self, member: Member, name: str, recording: str) -> str:
        files = self._feature_files.get((name, member.name))
        return str(files[recording]) if files else recording

    def rows(self, member: Member, name: str, recording: str, at: Any = None) -> np.ndarray:
        """The row numbers in the store `name` of all of a recording's answers or frames, or of those `at`."""
        return self.stores[name].rows(self._part(member, name, recording), at)

    def row_ranges(self, member: Member, name: str) -> np.ndarray:
        """The first and the last row in the store `name` of each of a member's training recordings."""
        if (name, member.name) not in self._row_ranges:
            ends = [self.rows(member, name, i, np.array([0, 2**30])) for i in self.targets[member.fold].ids]
            self._row_ranges[name, member.name] = np.array(ends).T
        return self._row_ranges[name, member.name]

    def class_mask(self, member: Member) -> np.ndarray:
        return np.arange(self.spec.padded_classes) < len(self.targets[member.fold].classes)

    def class_weights(self, member: Member, power: float) -> np.ndarray:
        """Each class's frequency to the minus `power`, scaled so that the mean weight of a training step is 1."""
        targets = self.targets[member.fold]
        counts = np.bincount(targets.labels[targets.labelled], minlength=self.spec.padded_classes)
        weights = np.where(counts > 0, np.maximum(counts, 1) ** -float(power), 0)
        return (weights * counts.sum() / (weights * counts).sum()).astype(np.float32)

    def moments(self, member: Member, name: str) -> dict[str, np.ndarray]:
        """The mean of each channel of an input, and the scale that gives it unit variance."""
        store = self.stores[name]
        rows = np.concatenate([self.rows(member, name, recording) for recording in self.targets[member.fold].ids])
        origin = store.take(rows[:1]).astype(np.float32)  # Sums around a sample lose less precision than around 0.
        total = squares = np.zeros(store.shape[1:])
        for block in store.blocks(rows):
            block = block - origin
            total, squares = total + block.sum(0, np.float64), squares + np.square(block).sum(0, np.float64)
        deviation = np.sqrt(np.maximum(squares / len(rows) - (total / len(rows)) ** 2, 0))
        if name not in self.timeline.tables:
            # A CNN channel that hardly fires in training would otherwise be blown up when it fires in a test.
            deviation = np.maximum(deviation, 0.1 * deviation.mean(-1, keepdims=True))
        # A channel that never moved has taught the model nothing, so it is silenced.
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-12)
        return {"mean": (origin[0] + total / len(rows)).astype(np.float32), "scale": scale.astype(np.float32)}

    def cache_key(self, member: Member, encoder: Encoder, targets: Targets, recipe: Sequence[Any]) -> str:
        """The key of a stage that trains an encoder on these labels. `recipe` is all else that decides its weights."""
        inputs = [self.timeline.key(encoder, recording) for recording in targets.ids]
        labels = targets.labels, targets.starts, len(targets.classes), self.spec.padded_classes
        config, held_out = self.timeline.method.data, self.validation_targets.get(member.fold)
        if held_out:  # Its curves are stored with the weights, and may choose them.
            checked = [self.timeline.key(encoder, recording) for recording in held_out.ids]
            recipe = [*recipe, checked, held_out.labels, config.keeps_best, config.patience]
        return digest(recipe, own_code(self.timeline.method), member.fold.name, member.seed, inputs, labels)
