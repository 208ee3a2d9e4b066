"""The study from checked recordings to predictions: decode, train a backbone for each input, extract, and fuse."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.video.depth import RangeVideo
from jaxsurg.data.video.frames import room_for
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.method import Trained
from jaxsurg.methods.sensors import saved_features
from jaxsurg.methods.sensors.clips import ClipEncoder, ClipStage, phases
from jaxsurg.methods.sensors.config import SensorsOptions
from jaxsurg.methods.sensors.late import Classes, LateStage
from jaxsurg.methods.sensors.network import Network, pretrained
from jaxsurg.methods.targets import Targets
from jaxsurg.models.clip_weights import with_fourth_channel
from jaxsurg.progress import Log
from jaxsurg.storage import digest, require_space
from jaxsurg.training import sharing
from jaxsurg.training.cost import Work
from jaxsurg.training.devices import with_precision_for
from jaxsurg.training.engine import Engine
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.perturbations import Damage
from jaxsurg.training.stage import Member, Weights
from jaxsurg.training.weights import load_weights

FLOPS_PER_PIXEL = {"resnet50": 163e3, "i3d": 187e3, "x3d_m": 24e3}
"""Of a frame. X3D's are doubled, since its operations are slow ones."""
WEIGHTS_BYTES = {"resnet50": 94e6, "i3d": 109e6, "x3d_m": 12e6}


def _backbone(run: Path, member: str, network: Network) -> Weights:
    weights = load_weights(run / member / f"{phases(network)[-1]}.safetensors")
    return {
        "params": {part: weights["params"][part] for part in ("early", "late")},
        "batch_stats": weights["batch_stats"],
    }


class SensorsJob:
    """Creating it checks what it can, and writes nothing into the run."""

    on_a_cpu = "Smaller frames, fewer epochs or fewer --folds would shorten it."

    def __init__(self, config: SensorsOptions, data: Checked, members: Sequence[Member], engine: Engine) -> None:
        config = with_precision_for(engine.target, config)
        self.config, self.data, self.members, self.engine = config, data, list(members), engine
        self.targets = {fold: Targets.of(data, fold) for fold in data.folds}
        self.videos = [video for r in data.recordings.values() for video in r.videos.values()]
        for video in self.videos if config.fusion == "early" else ():
            if isinstance(video, RangeVideo) and not video.registered:
                raise InputError(
                    f"{video.source.path} has no calibration, and early fusion needs depth in the colour camera's "
                    "view. Name a calibration.json in the manifest's calibration column, or use --fusion late."
                )
        self.saved_folds = saved_features.all_folds(data, config.data) if config.save_features else ()
        if config.save_features:
            for run in dict.fromkeys(member.run for member in members):
                saved_features.require_replaceable(engine.folder / run, data, engine.overwrite)
        self.start = pretrained(config)
        require_space({engine.cache.folder: room_for(self.videos, config.clips.size, engine.cache)})

    def work(self) -> Iterator[Work]:
        c, training, keys = self.config.clips, self.config.training, [video.key for video in self.videos]
        yield from (Work(digest(v.key, c.size), 0, room_for([v], c.size, self.engine.cache)) for v in self.videos)
        flops = FLOPS_PER_PIXEL[c.backbone] * c.length * c.crop**2 / c.narrowing**2
        predicted = sum(r.steps for r in self.data.recordings.values()) / self.config.every
        for member, name in itertools.product(self.members, self.config.inputs):
            clips = (training.adapt_epochs + training.whole_epochs) * training.per_video * len(member.fold.train)
            key = digest(name, asdict(c), asdict(training), member.fold.train, member.seed)
            yield Work(
                key, flops * (3 * clips + predicted), 4 * WEIGHTS_BYTES[c.backbone] + 4096 * predicted, trains=True
            )
        for member in self.members if len(self.config.inputs) > 1 else ():
            yield Work(digest(keys, asdict(self.config), member.name), 0, 0, trains=True)

    def first_stage(self, encoder: ClipEncoder) -> ClipStage:
        start = self.start and (with_fourth_channel(self.start) if encoder.network.name == "rgbd" else self.start)
        return ClipStage(
            encoder, self.targets, not self.config.training.adapt_epochs, lambda _: start, self.engine.target
        )

    def _features(self, name: str, members: Sequence[Member]) -> dict[str, Mapping[str, Path]]:
        """Trains one input's backbone, and gives the features of each member that does not diverge."""
        engine, network = self.engine, Network(self.config, name)
        encoder = ClipEncoder(network, self.data.recordings, engine.cache)
        members = engine.fit(first := self.first_stage(encoder), members)
        if len(phases(network)) > 1:
            whole = ClipStage(
                encoder, self.targets, True, lambda m: load_weights(engine.weights_file(m, first.name)), engine.target
            )
            members = engine.fit(whole, members)
        extract = engine.extractor(encoder).fill
        everything = self.config.save_features or len(self.config.inputs) > 1
        return {
            m.name: extract(
                _backbone(engine.folder, m.name, network), m.fold.held_out + m.fold.train * everything, m.name
            )
            for m in members
        }

    def run(self) -> Iterator[Trained]:
        config, engine, members, features = self.config, self.engine, self.members, {}
        sharing.decode(self.videos, config.clips.size, engine.cache, engine.hosts, engine.log)
        for name in config.inputs:
            features[name] = self._features(name, members)
            members = [member for member in members if member.name in features[name]]
        if not members or not any(features[config.inputs[0]].values()):  # There is nothing to predict.
            yield from (Trained(m, self.targets[m.fold].classes, (), iter(())) for m in engine.hosts.share(members))
            return
        classes, saving = Classes(config, features), config.save_features and not members[0].twin
        if classes.fused:
            targets = {fold: Targets.of(self.data, fold, config.every) for fold in self.data.folds}
            members = engine.fit(LateStage(classes, targets), members)
        if saving and engine.hosts.leads:
            saved_features.describe(
                engine.folder / members[0].run,
                self.data,
                self.saved_folds,
                config.data.hz / config.every,
                engine.overwrite,
            )
        predict = partial(classes.predict, classes.predictor(engine.log), engine.folder)
        for member in engine.hosts.share(members):
            if saving and member.seed == min(m.seed for m in members):
                saved_features.write(
                    engine.folder / member.run, member, [features[name][member.name] for name in config.inputs]
                )
            known = self.targets[member.fold].classes
            yield Trained(member, known, (), predict(member.name, member.fold.held_out, known))


class SensorsInference:
    def __init__(
        self, config: SensorsOptions, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log
    ) -> None:
        self.config, self.run, networks = config, run, [Network(config, name) for name in config.inputs]
        self._extractors = {n: Extractor(ClipEncoder(n, recordings, cache), cache, Hosts(), log) for n in networks}
        self._weights = lru_cache(len(networks))(partial(_backbone, run))
        self._predictor = Classes(config, {}).predictor(log)

    def predict(
        self, member: str, classes: Sequence[str], names: Sequence[str], damage: Damage | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        features = {
            network.name: {
                member: extractor.of(self._weights(member, network), names, damage, self.config.data.hz, member)
            }
            for network, extractor in self._extractors.items()
        }
        return Classes(self.config, features).predict(self._predictor, self.run, member, names, classes)
