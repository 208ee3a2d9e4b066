"""Training one input's backbone on clips, and running it over whole recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import Fold
from jaxsurg.data.video.frames import frame_store
from jaxsurg.methods.sensors.network import Network
from jaxsurg.methods.sensors.sampling import Sampler
from jaxsurg.methods.targets import Targets, class_room, classification
from jaxsurg.models.layers import Head
from jaxsurg.storage import digest
from jaxsurg.training import devices, optimiser
from jaxsurg.training.stage import Batch, Member, State, Weights


class ClipEncoder:
    """Gives the features of the clip that ends at each prediction's time. The frames must be in the cache."""

    unit, colour = "clips", "video"

    def __init__(self, network: Network, recordings: Mapping[str, Aligned], cache: Cache) -> None:
        self.network, self.recordings, c = network, recordings, network.config.clips
        self.stores = {
            s: frame_store({i: r.videos[s] for i, r in recordings.items()}, c.size, cache) for s in network.streams
        }
        self.shape: tuple[int, ...] = (c.shape.features,)
        self.pixels = network.pixels

    def key(self, recording: str) -> str:
        r = self.recordings[recording]
        return digest(self.network.key, self.network.config.every, r.steps, [r.videos[s].key for s in self.stores])

    def ending_at(self, recording: str, steps: Any) -> Batch:
        """Before a recording starts, its first frame stands in."""
        frames = np.maximum(np.add.outer(steps, np.arange(1 - self.network.config.clips.length, 1)), 0)
        return {name: store.rows(recording, frames) for name, store in self.stores.items()}

    def rows(self, recording: str) -> Batch:
        return self.ending_at(recording, np.arange(0, self.recordings[recording].steps, self.network.config.every))

    def encode(self, weights: Weights, batch: Batch) -> Array:
        return self.network.features(weights, batch)[0]


class ClipStage:
    """One phase of training. `start(member)` is pretrained variables, an earlier phase's weights, or None."""

    unit, scalars = "clips", ("loss", "accuracy")
    lighter = "With a new --out, try --clips.remat True, or halve --training.batch and accumulate in its optimisers."

    def __init__(
        self,
        encoder: ClipEncoder,
        targets: Mapping[Fold, Targets],
        whole: bool,
        start: Callable[[Member], Weights | None],
        target: devices.Devices | None = None,
    ) -> None:
        self.encoder = encoder
        self.network = encoder.network
        self.targets = targets
        self.whole = whole
        self._start = start
        self.training, c = self.network.config.training, self.network.config.clips
        self.name = phases(self.network)[-1] if whole else phases(self.network)[0]
        self.stores, self.items, self.head = encoder.stores, self.training.batch, Head(self.training.dropout)
        parts: Sequence[str] = ("early", "late", "head") if whole else ("early", "head")
        self.optimisers = dict.fromkeys(parts, self.training.whole if whole else self.training.adapt)
        self.stacked = devices.stacks(self.items * self.network.pixels * 64 // c.narrowing, target)
        self.dtype = self.network.backbone.dtype
        self._samplers = {fold: Sampler(each, self.training.balanced) for fold, each in targets.items()}

    def steps(self, member: Member) -> int:
        epochs = self.training.whole_epochs if self.whole else self.training.adapt_epochs
        return -(-epochs * self.training.per_video * len(self.targets[member.fold].ids) // self.items)

    def key(self, member: Member) -> str:
        targets, config = self.targets[member.fold], self.network.config
        labels = targets.labels, targets.starts, len(targets.classes), class_room(self.targets)
        recipe = self.name, asdict(config.training), asdict(config.augment), self._start(member)
        return digest(recipe, member.fold.name, member.seed, list(map(self.encoder.key, targets.ids)), labels)

    def given(self, member: Member) -> Any:
        return self._start(member), self.targets[member.fold].known(class_room(self.targets))

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        (weights, known), keys = given, jax.random.split(key)
        if not weights or "known" not in weights:
            weights = self.network.init(weights, keys[0]) | {"known": known}
            weights["params"]["head"] = self.head.init(keys[1], jnp.zeros((1, *self.encoder.shape)), known)
        return State(weights, optimiser.start(self.optimisers, weights["params"]))

    def batch(self, member: Member, step: int) -> Batch:
        drawn, labels = self._samplers[member.fold].draw(member, self.name, step, self.items)
        clips = [self.encoder.ending_at(recording, last) for recording, last in drawn]
        return {name: np.array([clip[name] for clip in clips]) for name in self.stores} | {"labels": labels}

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        augment_key, dropout_key = jax.random.split(key)

        def objective(weights: Weights) -> tuple[Array, dict[str, Array], Weights]:
            features, stats = self.network.features(weights, batch, augment_key, self.whole)
            logits = self.head.apply(
                weights["params"]["head"], features, weights["known"], rngs={"dropout": dropout_key}
            )
            return *classification(logits, batch["labels"]), {"batch_stats": stats}

        return optimiser.minimise(objective, self.optimisers, state, progress)


def phases(network: Network) -> list[str]:
    """The names of an input's stages that have any epochs. The last one's weights predict."""
    training = network.config.training
    return [f"{network.name}-adapt"] * bool(training.adapt_epochs) + [network.name] * bool(training.whole_epochs)
