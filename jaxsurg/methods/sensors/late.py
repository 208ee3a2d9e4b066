"""From cached clip features to classes: one backbone's own head, or late fusion of several."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.sensors.clips import phases
from jaxsurg.methods.sensors.config import SensorsOptions
from jaxsurg.methods.sensors.network import Network
from jaxsurg.methods.sensors.sampling import Sampler
from jaxsurg.methods.targets import Targets, class_room, classification, moments
from jaxsurg.models.layers import Head
from jaxsurg.progress import Log
from jaxsurg.training import optimiser
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Member, State, Weights
from jaxsurg.training.weights import load_weights

Features = Mapping[str, Mapping[str, Mapping[str, Path | np.ndarray]]]
"""By input, member's name and recording."""


class Classes:
    """The classifier of a config, on a store of features for each of its inputs."""

    def __init__(self, config: SensorsOptions, features: Features) -> None:
        self.config, self.fused = config, len(config.inputs) > 1
        self.head = Head(config.late.dropout, config.late.widths) if self.fused else Head(0.0)
        self.stage = LateStage.name if self.fused else phases(Network(config, config.inputs[0]))[-1]
        self.stores = {
            name: Store({f"{member}/{i}": x for member, each in members.items() for i, x in each.items()})
            for name, members in features.items()
        }

    def rows(self, member: str, recording: str, steps: Any = None) -> Batch:
        return {name: store.rows(f"{member}/{recording}", steps) for name, store in self.stores.items()}

    def logits(self, weights: Weights, batch: Batch, key: PRNGKeyArray | None = None) -> Any:
        parts = [batch[name].astype(jnp.float32) for name in self.config.inputs]
        if self.fused:
            parts = [
                (x - weights[n]["mean"][None]) * weights[n]["scale"][None] for n, x in zip(self.config.inputs, parts)
            ]
        rngs = {} if key is None else {"dropout": key}
        return self.head.apply(weights["params"]["head"], jnp.concatenate(parts, 1), weights["known"], rngs=rngs)

    def predictor(self, log: Log) -> Predictor:
        return Predictor(lambda weights, batch: jax.nn.softmax(self.logits(weights, batch)), {}, 256, log)

    def predict(
        self, predictor: Predictor, run: Path, member: str, recordings: Sequence[str], classes: Sequence[str]
    ) -> Iterator[tuple[str, Prediction]]:
        weights = load_weights(run / member / f"{self.stage}.safetensors")
        weights = weights | {"params": {"head": weights["params"]["head"]}, "batch_stats": {}}
        for name in recordings:
            probabilities = np.concatenate(list(predictor.reading(self.stores)(weights, self.rows(member, name))))[
                :, : len(classes)
            ]
            yield (
                name,
                Prediction(self.config.data.hz / self.config.every, classes, probabilities, probabilities[:, :0]),
            )


class LateStage:
    """Trains the dense layers of many members at once. The backbones are frozen, so each clip was read only once."""

    name, stacked, unit, scalars = "late", True, "clips", ("loss", "accuracy")
    dtype: DTypeLike = jnp.float32
    lighter = "Try a smaller --stack."

    def __init__(self, classes: Classes, targets: Mapping[Fold, Targets]) -> None:
        self.classes, self.targets, self.stores, self.late = classes, targets, classes.stores, classes.config.late
        self.items, self.optimisers = self.late.batch, {"head": self.late.optimiser}
        self._samplers = {fold: Sampler(each, classes.config.training.balanced) for fold, each in targets.items()}

    def steps(self, member: Member) -> int:
        return self.late.steps

    def key(self, member: Member) -> None:
        return None

    def given(self, member: Member) -> Any:
        targets = self.targets[member.fold]
        statistics = {
            n: moments(s, (f"{member.name}/{i}" for i in targets.ids), floor=True) for n, s in self.stores.items()
        }
        return statistics | {"known": targets.known(class_room(self.targets))}

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        width = sum(store.shape[1] for store in self.stores.values())
        params = {"head": self.classes.head.init(key, jnp.zeros((1, width)), given["known"])}
        return State(given | {"params": params}, optimiser.start(self.optimisers, params))

    def batch(self, member: Member, step: int) -> Batch:
        drawn, labels = self._samplers[member.fold].draw(member, self.name, step, self.items)
        rows = [self.classes.rows(member.name, recording, at) for recording, at in drawn]
        return {name: np.array([row[name] for row in rows]) for name in self.stores} | {"labels": labels}

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        def objective(weights: Weights) -> tuple[Array, dict[str, Array], Weights]:
            return *classification(self.classes.logits(weights, batch, key), batch["labels"]), {}

        return optimiser.minimise(objective, self.optimisers, state, progress)
