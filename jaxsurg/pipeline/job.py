"""Training any method's members: decode, then for each stage extract what it reads and fit, and then predict."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.data.checks import Checked
from jaxsurg.data.video.frames import room_for
from jaxsurg.errors import InputError
from jaxsurg.methods.base import Method
from jaxsurg.methods.timeline import Timeline
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.pipeline.ensemble import Ensemble
from jaxsurg.pipeline.frame_levels import training_limits
from jaxsurg.pipeline.members import StoredMember, read_variables
from jaxsurg.pipeline.prediction import RecordingPredictor
from jaxsurg.pipeline.provenance import Provenance
from jaxsurg.pipeline.rehearsal import Rehearsal
from jaxsurg.pipeline.transfer import Transfer
from jaxsurg.storage import digest, read_json, require_space
from jaxsurg.training import sharing
from jaxsurg.training.cost import Work, distinct
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member, Stage

TEMPERATURE_FILE = "temperature.json"
CHECKPOINT_COPIES = 9
"""Two checkpoints and one that is being written, each with the weights and Adam's two moments."""


class Job:
    """Creating it checks what it can, fetches any pretrained weights, and writes nothing into the run."""

    def __init__(
        self, method: Method, checked: Checked, members: Sequence[Member], engine: Engine, init: Ensemble | None = None
    ) -> None:
        """`init` is a run whose weights the members start from."""
        self.method, self.members, self.engine = method, list(members), engine
        timeline = Timeline(method, checked.recordings, engine.cache)
        self.data = TrainingData(checked, timeline, engine.planned or len(members), engine.target)
        self.network = method.build(self.data.spec, engine.target)
        self.predictor = RecordingPredictor(self.network, timeline, engine.log, engine)
        self._encoders = method.encoders(self.network)
        if "features" in checked.streams and (self._encoders or method.answer_every > 1):
            raise InputError(f"{checked.dataset.path} has features in place of video, and this method reads frames.")
        self.transfer = Transfer(init, self.data, members) if init else None
        self.stages = self._stages_on(self.data)
        self._frozen = [encoder.frozen_variables() for encoder in self._encoders if encoder.trained_in is None]
        if self.transfer:
            self._frozen = list(map(self.transfer.frozen, self._frozen))
        self._videos = timeline.videos([stream for encoder in self._encoders for stream in encoder.reads])
        self._stores_frames = not self._can_do_without_stored_frames()
        saving = CHECKPOINT_COPIES * 4 * max(stage.parameter_count for stage in self.stages)
        require_space(
            {engine.cache.folder: int(sum(w.size for w in distinct(self.work()))), engine.folder: int(saving)}
        )

    def _stages_on(self, data: TrainingData) -> Sequence[Stage]:
        stages = self.method.stages(self.network, data)
        return list(map(self.transfer.applied_to, stages)) if self.transfer else stages

    def _can_do_without_stored_frames(self) -> bool:
        """A frozen backbone sees each frame once. Frames that are in the cache already are still quicker to read."""
        is_frozen = all(encoder.trained_in is None for encoder in self._encoders)
        if not is_frozen or not self.predictor.reads_each_frame_once or any("video" in s.reads for s in self.stages):
            return False
        cache, size = self.engine.cache, self.method.frame_size
        return not all(self.engine.hosts.gather(all(cache.has(video.entry(size, cache)) for video in self._videos)))

    def compile_ahead(self) -> None:
        """Hosts have to compile a program that they share at the same time, so only a lone host does this."""
        if self.engine.hosts.count == 1:
            self.engine.programs.plan(self.rehearse)

    def rehearse(self) -> None:
        data = self.data.copy()
        Rehearsal(data, self._stages_on(data), self.predictor, self.members, self.engine).run(self._frozen)

    def work(self) -> Iterator[Work]:
        """What is left to compute and store. Work that members or runs share has one key."""
        size, timeline = self.method.frame_size, self.data.timeline
        if self._stores_frames:
            for video in self._videos:
                yield Work(digest(video.key, size), 0, room_for([video], size, self.engine.cache))
        answers = sum(len(steps) for steps in timeline.steps.values())
        for member in self.members:
            keys = {
                s.name: s.cache_key(member) or digest(asdict(self.method), s.name, member.name) for s in self.stages
            }
            for stage in self.stages:
                flops = stage.steps(member) * stage.items * stage.flops_per_item
                yield Work(keys[stage.name], flops, 4 * stage.parameter_count, trains=True)
            for encoder in self._encoders:
                key = digest(encoder.settings, keys.get(encoder.trained_in or ""))
                yield Work(key, answers * encoder.flops, 2 * answers * int(np.prod(encoder.shape)))

    def stored(self, member: Member) -> StoredMember:
        """Where a member's files are, once it is trained."""
        file = self.engine.folder / member.name / TEMPERATURE_FILE
        temperature = read_json(file)["temperature"] if file.exists() else 1.0
        name, classes = replace(member, run="").name, self.data.targets[member.fold].classes
        return StoredMember(self.engine.folder / member.run, name, member.fold.name, classes, temperature)

    def feature_files(
        self, name: str, members: Sequence[Member], held_out_only: bool = False
    ) -> dict[Member, dict[str, Path]]:
        """Each member's files of the encoder `name`, which may have to be computed. Every host must call it."""
        wanted = {m: m.fold.held_out if held_out_only else m.fold.train + m.fold.held_out for m in members}
        files = {member: self.predictor.features[name].files(self.stored(member), wanted[member]) for member in members}
        self.predictor.features[name].free_devices()
        return files

    def decode(self) -> None:
        """Puts any frozen backbone's variables into the run, and the frames or its features into the cache."""
        engine = self.engine
        engine.keep_frozen(self.members, self._frozen)
        engine.cache.note_use(self.data.checked.dataset.path)  # Before any frame is stored, in case the run is killed.
        if self._stores_frames:
            sharing.decode(self._videos, self.method.frame_size, engine.cache, engine.hosts, engine.log)
            return
        (features,) = self.predictor.features.values()
        features.extract_from_decoder([self.stored(member) for member in self.members])

    def prepared(self, stage: Stage, members: Sequence[Member]) -> Stage:
        """Fills the stores that a stage reads, and returns it ready to fit."""

        def add_features(name: str) -> None:
            self.data.add_features(name, self.feature_files(name, members))

        encoded = {name: partial(add_features, name) for name in self.predictor.features}
        self.data.fill_stores(stage.reads, members, encoded, self.data.timeline.store)
        if stage.starts_from is None:
            return stage
        return stage.going_on_from(lambda m: read_variables(self.method, self.stored(m).file(stage.starts_from)))

    def train(self) -> list[Member]:
        """Returns the members that did not diverge, with all that `predict` needs of them on every host."""
        self.compile_ahead()
        self.decode()
        members = [member for member in self.members if member.name not in self.engine.diverged]
        for stage in self.stages:
            if members:
                members = self.engine.fit(self.prepared(stage, members), self.data.stores, members)
        for name in self.predictor.features:
            self.feature_files(name, members, held_out_only=True)
        return members

    def finished(self, member: Member) -> StoredMember:
        """A trained member, with all that it predicts with."""
        limits = training_limits(self.data.timeline, self.network, self.data.targets[member.fold].ids)
        return replace(self.stored(member), frame_limits=limits)

    def provenance(self, member: Member) -> Provenance:
        """Validation recordings count as learnt from where they choose the weights."""
        earlier, fold = self.transfer.provenance(member) if self.transfer else Provenance(), member.fold
        ids = fold.train + fold.validation if self.method.data.keeps_best else fold.train
        return earlier.with_recordings([self.data.checked.recordings[name] for name in ids])
