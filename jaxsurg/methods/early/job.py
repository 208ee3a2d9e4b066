"""Early recognition from checked recordings to predictions: decode, extract once, and train all folds together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.store import Store
from jaxsurg.data.video.frames import room_for
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.early.appearance import Appearance, PeopleEncoder
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.graphs import Answers, GraphStage
from jaxsurg.methods.early.instances import People
from jaxsurg.methods.method import Trained
from jaxsurg.methods.targets import Targets
from jaxsurg.progress import Log
from jaxsurg.storage import digest, require_space
from jaxsurg.training import sharing
from jaxsurg.training.cost import Work
from jaxsurg.training.devices import on_cpu, with_precision_for
from jaxsurg.training.engine import FROZEN_FILE, Engine
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.perturbations import Damage
from jaxsurg.training.stage import Member
from jaxsurg.training.weights import load_weights

VGG_FLOPS_PER_PIXEL = 612e3


class EarlyJob:
    """Creating it checks what it can, and writes nothing into the run."""

    on_a_cpu = "Fewer --folds, or --model.layers 1, would shorten it."

    def __init__(self, config: EarlyOptions, data: Checked, members: Sequence[Member], engine: Engine) -> None:
        config = with_precision_for(engine.target, config)
        self.config, self.members, self.engine = config, members, engine
        self.targets = {fold: Targets.of(data, fold) for fold in data.folds}
        self.people, self.appearance = People(data.recordings, config.steps), Appearance(config)
        self.videos = [data.recordings[name].videos["video"] for name in self.people.steps]
        if config.model.nodes != "positions":
            _ = self.appearance.start  # Fetches the weights, so that a run without them stops before it decodes.
            require_space({engine.cache.folder: room_for(self.videos, config.appearance.size, engine.cache)})

    def work(self) -> Iterator[Work]:
        c, m, (_, people, _) = self.config, self.config.model, next(iter(self.people.boxes.values())).shape
        features = c.appearance.bins**2 * self.appearance.channels * (m.nodes != "positions")
        if features:
            frames = sum(map(len, self.people.steps.values()))
            room = room_for(self.videos, c.appearance.size, self.engine.cache)
            flops = (
                frames * VGG_FLOPS_PER_PIXEL * c.appearance.size[0] * c.appearance.size[1] / c.appearance.narrowing**2
            )
            yield Work(digest(asdict(c.appearance), c.steps), flops, room + 2 * frames * people * features)
        pairs = (
            m.layers * c.steps * (c.steps / m.segments * people) ** 2 / 3
            if m.kind == "points"
            else 8 * c.steps * people
        )
        each = 6 * (c.steps * people * features * m.width + 2 * pairs * m.width * m.hidden)
        for member in self.members:
            seen = c.training.epochs * sum(len(self.people.instances[name]) for name in member.fold.train)
            yield Work(digest(asdict(c), member.name), seen * each, 4 * m.segments * features * m.width, trains=True)

    def stores(self) -> dict[str, Store]:
        if self.config.model.nodes == "positions":
            return self.people.stores({})
        engine = self.engine
        sharing.decode(self.videos, self.config.appearance.size, engine.cache, engine.hosts, engine.log)
        extractor = engine.extractor(PeopleEncoder(self.appearance, self.people, engine.cache))
        return self.people.stores(
            extractor.fill(engine.frozen(self.members, lambda: self.appearance.start), self.people.steps)
        )

    def graph_stage(self, stores: Mapping[str, Store]) -> GraphStage:
        # A stack of one member would leave all but one of a CPU's cores idle, so they share its batch instead.
        alone = (self.engine.planned or len(self.members)) == 1 and on_cpu(self.engine.target)
        return GraphStage(self.config, self.people, stores, self.targets, stacked=not alone)

    def run(self) -> Iterator[Trained]:
        engine, stores = self.engine, self.stores()
        members = engine.fit(self.graph_stage(stores), self.members)
        answers = Answers(self.config, self.people, engine.log)
        for member in engine.hosts.share(members):
            classes = self.targets[member.fold].classes
            yield Trained(
                member, classes, (), answers.predict(stores, engine.folder / member.name, member.fold.held_out, classes)
            )


class EarlyInference:
    def __init__(
        self, config: EarlyOptions, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log
    ) -> None:
        self.config, self.run, self.people = config, run, People(recordings, config.steps)
        self._answers, self._extractor = Answers(config, self.people, log), None
        if config.model.nodes != "positions":
            self._extractor = Extractor(PeopleEncoder(Appearance(config), self.people, cache), cache, Hosts(), log)
            self._weights = load_weights(run / FROZEN_FILE)

    def predict(
        self, member: str, classes: Sequence[str], names: Sequence[str], damage: Damage | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        seen = [name for name in names if name in self.people.steps]
        features = (
            self._extractor.of(self._weights, seen, damage, self.config.data.hz) if self._extractor and seen else {}
        )
        return self._answers.predict(self.people.stores(features), self.run / member, names, classes)
