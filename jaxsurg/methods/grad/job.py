"""GRAD from checked recordings to predictions: decode, train the backbones, extract, train the temporal model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from jaxsurg.data.checks import Checked
from jaxsurg.data.video.frames import room_for
from jaxsurg.errors import InputError
from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.methods.grad.features import FrameEncoder
from jaxsurg.methods.grad.frames import Backbones, FrameStage
from jaxsurg.methods.grad.joint import JointStage
from jaxsurg.methods.grad.predict import Sequences, temporal_weights
from jaxsurg.methods.grad.temporal import FEWEST_STEPS, TemporalStage
from jaxsurg.methods.grad.windows import Inputs, member_inputs, sequence_stores, window_steps
from jaxsurg.methods.method import Trained
from jaxsurg.methods.targets import Targets
from jaxsurg.storage import digest, require_space
from jaxsurg.training import devices, sharing
from jaxsurg.training.cost import Work, distinct
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member
from jaxsurg.training.weights import load_weights

RESNET_PARAMETERS = 11.2e6
RESNET_FLOPS_PER_PIXEL = 3.63e9 / 224**2
SMALL_MODEL_COST = 2
"""How many times longer an operation takes in a temporal model than in a ResNet."""


class GradJob:
    """Creating it checks what it can, and writes nothing into the run."""

    on_a_cpu = "--config grad_cpu, with frozen backbones and small frames, is made for a CPU."

    def __init__(self, config: GradOptions, data: Checked, members: Sequence[Member], engine: Engine) -> None:
        config = devices.with_precision_for(engine.target, config)
        self.config, self.data, self.members, self.engine = config, data, list(members), engine
        self.targets = {fold: Targets.of(data, fold) for fold in data.folds}
        self.videos = {i: r.video for i, r in data.recordings.items() if r.video}
        self.backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
        robot = (["left arm", "right arm"] if config.model.arms else ["kinematics"]) * ("kinematics" in data.streams)
        self.columns, views = next(iter(data.recordings.values())).columns, self._views()
        self.nodes = [] if config.baseline.name else [*views, *robot]
        self._backbone_bytes = 4 * RESNET_PARAMETERS * (config.frames.width / 64) ** 2 * len(config.frames.views)
        if config.joint.enabled and not self.videos:
            raise InputError("joint.enabled trains on frames, and this run reads no video.")
        if self.videos:
            self._require_disk()

    def _views(self) -> Sequence[str]:
        first, wanted = next(iter(self.data.recordings.values())), self.config.frames.views
        if not first.features:
            return wanted if self.videos else ()
        ((count, _),) = first.feature_shapes
        if len(wanted) < len(VIEWS) and count not in (len(VIEWS), len(wanted)):
            raise InputError(f"frames.views picks from {', '.join(VIEWS)}, and the features have {count} views.")
        if len(wanted) < len(VIEWS):
            return wanted
        return VIEWS if count == len(VIEWS) else [f"view{i + 1}" for i in range(count)]

    def work(self) -> Iterator[Work]:
        c, recordings = self.config.frames, self.data.recordings
        steps, key = sum(r.steps for r in recordings.values()), digest(asdict(c), [v.key for v in self.videos.values()])
        flops = steps * len(c.views) * c.pixels * RESNET_FLOPS_PER_PIXEL * (c.width / 64) ** 2
        features = 16 * c.width * len(c.views) * steps
        if self.videos:
            yield Work(digest(c.size, list(self.videos)), 0, room_for(self.videos.values(), c.size, self.engine.cache))
        for member in self.members:
            own = digest(asdict(self.config), member.name, member.numbers)
            if self.videos and c.finetune:
                shared = own if self.config.joint.enabled else digest(key, member.fold.train, member.seed)
                yield Work(shared, (3 * c.epochs + 1) * flops, self._backbone_bytes + features, trains=True)
            elif self.videos:
                yield Work(key, flops, features)
            passes = (self.config.temporal.steps or FEWEST_STEPS) * self.config.temporal.batch * 6 * self._parameters
            window = window_steps(
                self.config.temporal.window_s, self.config.data.hz, max(r.steps for r in recordings.values())
            )
            size = 4 * self._parameters + self._backbone_bytes * bool(self.videos and c.finetune)
            yield Work(own, passes * window * SMALL_MODEL_COST, size, trains=not self.config.joint.enabled)

    @cached_property
    def _parameters(self) -> int:
        """Of the temporal model, from its widths alone, since tracing it would take seconds."""
        m, b = self.config.model, self.config.baseline
        if b.name:
            return 8 * b.width**2 * b.layers * b.stages * (b.span // 4 if b.name == "ed_tcn" else 1)
        node = 4 * m.kernel * m.width**2 if m.encoder == "ed_tcn" else 4 * m.width**2 * (m.video_layers + 2)
        return node * len(self.nodes) + 4 * m.width**2 * m.refine_layers

    def _require_disk(self) -> None:
        _ = self.backbones.start  # Fetches the weights, so that a run without them stops before it decodes.
        work, c = distinct(self.work()), self.config.frames
        # Two checkpoints and one being written, each with Adam's two moments.
        saving = 9 * self._backbone_bytes * c.finetune
        require_space({self.engine.cache.folder: int(sum(each.size for each in work)), self.engine.folder: int(saving)})

    @cached_property
    def encoder(self) -> FrameEncoder:
        """The backbones with the frames that they read, which are decoded at first use."""
        engine = self.engine
        sharing.decode(self.videos.values(), self.config.frames.size, engine.cache, engine.hosts, engine.log)
        return FrameEncoder(self.backbones, self.videos, engine.cache)

    def first_stage(self) -> FrameStage | JointStage:
        """The stage that fine-tunes the backbones."""
        stores = self.encoder.stores
        if not self.config.joint.enabled:
            return FrameStage(self.backbones, stores["frames"], self.data, self.targets, self.engine.target)
        inputs = dict.fromkeys(self.members, Inputs(stores | sequence_stores(self.data.recordings, {})))
        return JointStage(self.config, self.backbones, inputs, self.targets, self.columns)

    def _video_features(self) -> dict[Member, Mapping[str, Path]]:
        engine, encoder = self.engine, self.encoder
        extractor = engine.extractor(encoder)
        if not self.config.frames.finetune:
            frozen = self.backbones.init(engine.frozen(self.members, lambda: self.backbones.start or {}))
            return dict.fromkeys(self.members, extractor.fill(frozen, self.videos))
        stage = self.first_stage()
        return {
            m: extractor.fill(encoder.part_of(load_weights(engine.weights_file(m, stage.name))), self.videos, m.name)
            for m in engine.fit(stage, self.members)
        }

    def features(self) -> Mapping[Member, Mapping[str, Path]]:
        """Each member that has not diverged, with its features of each recording, if the run has any."""
        if self.videos:
            return self._video_features()
        recordings = self.data.recordings
        return {m: {i: r.features[m.fold.name] for i, r in recordings.items() if r.features} for m in self.members}

    def run(self) -> Iterator[Trained]:
        inputs, engine = member_inputs(self.data.recordings, self.features()), self.engine
        if not inputs:
            return
        members = list(inputs)
        if not self.config.joint.enabled:
            members = engine.fit(TemporalStage(self.config, inputs, self.targets, self.columns), members)
        held_out = {m: {i: self.data.recordings[i] for i in m.fold.held_out} for m in members}
        longest = max((self.data.recordings[i].steps for fold in self.data.folds for i in fold.held_out), default=1)
        sequences = Sequences(self.config, longest, engine.log)
        for member in engine.hosts.share(members):
            classes = self.targets[member.fold].classes
            weights = temporal_weights(self.config, engine.folder / member.name)
            yield Trained(
                member, classes, self.nodes, sequences.predict(weights, inputs[member], held_out[member], classes)
            )
