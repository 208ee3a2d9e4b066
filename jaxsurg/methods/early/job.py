"""Early recognition from checked recordings to predictions: decode, extract once, and train all folds together."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.frames import room_for
from jaxsurg.data.pipeline import Store
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.early.appearance import Appearance, PeopleEncoder
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.graphs import Answers, GraphStage
from jaxsurg.methods.early.instances import People
from jaxsurg.methods.method import Trained
from jaxsurg.methods.targets import Targets
from jaxsurg.progress import Log
from jaxsurg.storage import require_space
from jaxsurg.training import sharing
from jaxsurg.training.engine import FROZEN_FILE, Engine
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.stage import Member
from jaxsurg.training.weights import load_weights


class EarlyJob:
    """Creating it checks what it can, and writes nothing into the run."""

    def __init__(self, config: EarlyOptions, data: Checked, members: Sequence[Member], engine: Engine) -> None:
        self.config, self.members, self.engine = config, members, engine
        self.targets = {fold: Targets.of(data, fold) for fold in data.folds}
        self.people, self.appearance = People(data.recordings, config.steps), Appearance(config)
        self.videos = [data.recordings[name].videos["video"] for name in self.people.steps]
        if config.model.nodes != "positions":
            _ = self.appearance.start  # Fetches the weights, so that a run without them stops before it decodes.
            require_space({engine.cache.folder: room_for(self.videos, config.appearance.size, engine.cache)})

    def stores(self) -> dict[str, Store]:
        if self.config.model.nodes == "positions":
            return self.people.stores({})
        engine = self.engine
        sharing.decode(self.videos, self.config.appearance.size, engine.cache, engine.hosts, engine.log)
        extractor = Extractor(
            PeopleEncoder(self.appearance, self.people, engine.cache), engine.cache, engine.hosts, engine.log
        )
        return self.people.stores(extractor.fill(engine.frozen(lambda: self.appearance.start), self.people.steps))

    def run(self) -> Iterator[Trained]:
        engine, stores = self.engine, self.stores()
        members = engine.fit(GraphStage(self.config, self.people, stores, self.targets), self.members)
        answers = Answers(self.config, self.people, stores, engine.log)
        for member in engine.hosts.share(members):
            classes = self.targets[member.fold].classes
            yield Trained(
                member, classes, (), answers.predict(engine.folder / member.name, member.fold.held_out, classes)
            )


def predict(
    config: EarlyOptions, run: Path, members: Mapping[str, Sequence[str]], recording: Aligned, cache: Cache, log: Log
) -> Iterator[Prediction]:
    people, features = People({recording.id: recording}, config.steps), {}
    if config.model.nodes != "positions":
        extractor = Extractor(PeopleEncoder(Appearance(config), people, cache), cache, Hosts(), log)
        features = extractor.fill(load_weights(run / FROZEN_FILE), people.steps)
    answers = Answers(config, people, people.stores(features), log)
    for member, classes in members.items():
        yield from dict(answers.predict(run / member, [recording.id], classes)).values()
