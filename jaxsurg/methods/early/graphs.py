"""Training and running the model on the graphs of instances. All prefixes of an instance are computed together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.instances import People
from jaxsurg.methods.targets import Targets, class_room, classification
from jaxsurg.models.early import GroupResidual, Points
from jaxsurg.ops.examples import by_example, each
from jaxsurg.progress import Log
from jaxsurg.training import devices, optimiser
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Member, State, Weights
from jaxsurg.training.weights import load_weights


class Network:
    def __init__(self, config: EarlyOptions) -> None:
        self.config, self.dtype = config, devices.compute_dtype(config.precision)
        self.model = {"points": Points, "group_residual": GroupResidual}[config.model.kind](config.model, self.dtype)

    def graph(self, instance: Batch) -> tuple[Array, Array, Array]:
        """Equation 1: each node's features, its (x, y, t) in [0, 1], and whether anybody is there."""
        c, boxes = self.config.model, instance["boxes"]
        times = jnp.broadcast_to(jnp.arange(1, len(boxes) + 1)[:, None, None] / len(boxes), (*boxes.shape[:2], 1))
        places = jnp.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2 * (c.nodes != "appearance"), times], 2)
        nodes = jnp.ones_like(times)
        if "features" in instance:
            # To unit length, so that neither the backbone nor the number of its features sets their weight.
            nodes = jax.nn.standardize(instance["features"].astype(jnp.float32)) / instance["features"].shape[2] ** 0.5
        return nodes.astype(self.dtype), places, boxes[..., 2] > 0

    def logits(self, weights: Weights, batch: Batch, key: PRNGKeyArray | None = None) -> Array:
        def of_instances(instances: Batch, weights: Weights) -> Array:
            def one(instance: Batch) -> Any:
                rngs = (
                    {} if key is None else {"dropout": jax.random.wrap_key_data(instance["key"], impl="threefry2x32")}
                )
                return self.model.apply(weights["params"]["model"], *self.graph(instance), weights["known"], rngs=rngs)

            return each(one, instances)

        if key is not None:
            batch = batch | {"key": jax.random.key_data(jax.random.split(key, len(batch["valid"])))}
        return by_example(of_instances)(batch, weights)


class GraphStage:
    """Trains the models of many folds at once."""

    name, unit, scalars = "graphs", "samples", ("loss", "accuracy")
    lighter = "Try a smaller --stack or, with a new --out, more --model.segments or a smaller --training.batch."

    def __init__(
        self,
        config: EarlyOptions,
        people: People,
        stores: Mapping[str, Store],
        targets: Mapping[Fold, Targets],
        stacked: bool,
    ) -> None:
        self.stacked = stacked
        self.config, self.people, self.stores, self.targets = config, people, stores, targets
        self.network, self.optimisers = Network(config), {"model": config.training.optimiser}
        self.dtype = self.network.dtype
        self.items, self._order = config.training.batch * config.steps, lru_cache(256)(self._shuffled)
        self._instances = {fold: [i for name in fold.train for i in people.instances[name]] for fold in targets}

    def steps(self, member: Member) -> int:
        return -(-self.config.training.epochs * len(self._instances[member.fold]) // self.config.training.batch)

    def key(self, member: Member) -> None:
        return None

    def given(self, member: Member) -> Any:
        return self.targets[member.fold].known(class_room(self.targets))

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        instance = {name: jnp.zeros((self.config.model.segments, 1, s.shape[2])) for name, s in self.stores.items()}
        params = {"model": self.network.model.init(key, *self.network.graph(instance), given)}
        return State({"params": params, "known": given}, optimiser.start(self.optimisers, params))

    def _shuffled(self, member: Member, epoch: int) -> np.ndarray:
        """Each class is spread evenly over the epoch, since a batch of so few instances would often be of one."""
        rng, labels = member.rng("instances", epoch), np.array([i.label for i in self._instances[member.fold]])
        places = np.zeros(len(labels))
        for alike in (labels == label for label in np.unique(labels)):
            places[alike] = (rng.permutation(alike.sum()) + rng.random(alike.sum())) / alike.sum()
        return places.argsort()

    def batch(self, member: Member, step: int) -> Batch:
        known, size = self._instances[member.fold], self.config.training.batch
        drawn = [
            known[self._order(member, n // len(known))[n % len(known)]] for n in range(step * size, (step + 1) * size)
        ]
        batch, classes = self.people.batch(self.stores, drawn), self.targets[member.fold].classes
        return batch | {
            "labels": np.where(batch["valid"], [[classes.index(i.label)] for i in drawn], -1).astype(np.int32)
        }

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        def objective(weights: Weights) -> tuple[Array, dict[str, Array], Weights]:
            return *classification(self.network.logits(weights, batch, key), batch["labels"]), {}

        return optimiser.minimise(objective, self.optimisers, state, progress)


class Answers:
    """Members' answers after each observed step."""

    def __init__(self, config: EarlyOptions, people: People, log: Log) -> None:
        self.people, self.hz, network = people, config.data.hz, Network(config)
        per_device = 1 if devices.on_cpu() else 8
        self._predictor = Predictor(
            lambda weights, batch: jax.nn.softmax(network.logits(weights, batch)), {}, per_device, log
        )

    def predict(
        self, stores: Mapping[str, Store], folder: Path, recordings: Sequence[str], classes: Sequence[str]
    ) -> Iterator[tuple[str, Prediction]]:
        """With the member whose weights are in `folder`. A recording with no instance has no rows."""
        weights, instances = load_weights(folder / f"{GraphStage.name}.safetensors"), self.people.instances
        everything = [i for name in recordings for i in instances[name]]
        batches = self._predictor.reading(stores)(weights, self.people.batch(stores, everything)) if everything else ()
        outputs = iter([output for batch in batches for output in batch])
        for name in recordings:
            rows = [next(outputs)[: len(i.steps), : len(classes)] for i in instances[name]]
            probabilities = np.concatenate([np.zeros((0, len(classes)), np.float32), *rows])
            numbered = np.array(
                [(n, step, step + 1 - i.steps.start) for n, i in enumerate(instances[name], 1) for step in i.steps]
            ).reshape(-1, 3)
            more = {"instance": numbered[:, 0], "observed_s": numbered[:, 2] / self.hz}
            yield (
                name,
                Prediction(self.hz, classes, probabilities, probabilities[:, :0], numbered[:, 1] / self.hz, more),
            )
