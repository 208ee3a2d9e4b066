"""GRAD from checked recordings to predictions: decode, train the backbones, extract, train the temporal model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxsurg.data.checks import Checked
from jaxsurg.data.frames import room_for, usable_cores
from jaxsurg.errors import InputError
from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.methods.grad.features import FrameEncoder
from jaxsurg.methods.grad.frames import Backbones, FrameStage
from jaxsurg.methods.grad.joint import JointStage
from jaxsurg.methods.grad.predict import Sequences
from jaxsurg.methods.grad.temporal import TemporalStage
from jaxsurg.methods.grad.windows import Inputs, member_inputs, sequence_stores
from jaxsurg.methods.method import Trained
from jaxsurg.methods.targets import Targets
from jaxsurg.storage import require_space
from jaxsurg.training import devices, sharing
from jaxsurg.training.engine import Engine
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.stage import Member
from jaxsurg.training.weights import load_weights

RESNET_PARAMETERS = 11.2e6
RESNET_FLOPS_PER_PIXEL = 3.63e9 / 224**2
CORE_FLOPS = 60e9
"""What a CPU core sustains on a ResNet, roughly. It serves only to warn."""


class GradJob:
    """Creating it checks what it can, and writes nothing into the run."""

    def __init__(self, config: GradOptions, data: Checked, members: Sequence[Member], engine: Engine) -> None:
        self.config, self.data, self.members, self.engine = config, data, list(members), engine
        self.targets = {fold: Targets.of(data, fold) for fold in data.folds}
        self.videos = {i: r.video for i, r in data.recordings.items() if r.video}
        self.backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
        self.nodes = [*self._views(), *(["kinematics"] if "kinematics" in config.data.streams else [])]
        if config.joint.enabled and not self.videos:
            raise InputError("joint.enabled trains on frames, and this run reads no video.")
        if self.videos:
            self._require_disk()
            self._warn_if_slow()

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

    def _require_disk(self) -> None:
        c, cache = self.config.frames, self.engine.cache
        frames = room_for(self.videos.values(), c.size, cache)
        weights = 4 * RESNET_PARAMETERS * (c.width / 64) ** 2 * len(c.views)
        features = 2 * 8 * c.width * len(c.views) * sum(r.steps for r in self.data.recordings.values())
        trained = sum(not self.engine.weights_file(m, "frames").exists() for m in self.members) if c.finetune else 0
        # Two checkpoints and one being written, each with Adam's two moments.
        run = (trained + 9 * bool(trained) + 1) * weights
        shared = frames + trained * (weights + features) + (0 if c.finetune else features)
        _ = self.backbones.start  # Fetches the weights, so that a run without them stops before it decodes.
        require_space({cache.folder: int(shared), self.engine.folder: int(run)})

    def _warn_if_slow(self) -> None:
        c, frames = self.config.frames, sum(r.steps for r in self.data.recordings.values())
        passes = len(self.members) * (3 * c.epochs + 1) if c.finetune else 1
        flops = passes * frames * len(c.views) * c.pixels * RESNET_FLOPS_PER_PIXEL * (c.width / 64) ** 2
        if devices.on_cpu() and (hours := flops / (CORE_FLOPS * usable_cores()) / 3600) > 1:
            self.engine.log.say(
                f"There is no accelerator, and on this CPU the run would take roughly {hours:.0f} hours. "
                "--config grad_cpu, with frozen backbones and small frames, is made for a CPU."
            )

    def _video_features(self) -> dict[Member, Mapping[str, Path]]:
        engine = self.engine
        sharing.decode(self.videos.values(), self.config.frames.size, engine.cache, engine.hosts, engine.log)
        encoder = FrameEncoder(self.backbones, self.videos, engine.cache)
        extractor = Extractor(encoder, engine.cache, engine.hosts, engine.log)
        if not self.config.frames.finetune:
            frozen = self.backbones.init(engine.frozen(lambda: self.backbones.start or {}))
            return dict.fromkeys(self.members, extractor.fill(frozen, self.videos))
        stage: FrameStage | JointStage = FrameStage(self.backbones, encoder.stores["frames"], self.data, self.targets)
        if self.config.joint.enabled:
            inputs = Inputs(encoder.stores | sequence_stores(self.data.recordings, {}))
            stage = JointStage(self.config, self.backbones, dict.fromkeys(self.members, inputs), self.targets)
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
            members = engine.fit(TemporalStage(self.config, inputs, self.targets), members)
        lengths = {m: {i: self.data.recordings[i].steps for i in m.fold.held_out} for m in members}
        longest = max((n for each in lengths.values() for n in each.values()), default=1)
        sequences = Sequences(self.config, next(iter(inputs.values())).stores, longest, engine.log)
        for member in engine.hosts.share(members):
            classes = self.targets[member.fold].classes
            predictions = sequences.predict(engine.folder / member.name, inputs[member], lengths[member], classes)
            yield Trained(member, classes, self.nodes, predictions)
