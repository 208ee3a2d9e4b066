"""GRAD's second stage: the temporal model, on cached features and kinematics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.network import SCALARS, Network
from jaxsurg.methods.grad.windows import Inputs, training_batch, window_steps
from jaxsurg.methods.targets import Targets, class_room, moments
from jaxsurg.training import optimiser
from jaxsurg.training.stage import Batch, Member, State

FEWEST_STEPS = 1500
FEWEST_PASSES = 20


class TemporalStage:
    """Trains the temporal model of many members at once."""

    name, stacked, unit = "temporal", True, "time steps"
    scalars: tuple[str, ...] = SCALARS
    lighter = "Try a smaller --stack or, with a new --out, a smaller --temporal.window_s or --temporal.batch."

    def __init__(self, config: GradOptions, inputs: Mapping[Member, Inputs], targets: Mapping[Fold, Targets]) -> None:
        self.config, self.inputs, self.targets, self.network = config, inputs, targets, Network(config)
        self.stores = next(iter(inputs.values())).stores
        longest = max(np.diff(t.starts).max() for t in targets.values()) * np.exp(config.augment.stretch)
        self.window = window_steps(config.temporal.window_s, config.data.hz, longest)
        self.windows = config.temporal.batch
        self.items = self.windows * self.window

    def steps(self, member: Member) -> int:
        if self.config.temporal.steps:
            return self.config.temporal.steps
        # Doubling keeps folds of about one size at one length, so that they stack.
        targets = self.targets[member.fold]
        per_step = self.windows * min(self.window, np.diff(targets.starts).mean())
        doublings = np.log2(FEWEST_PASSES * len(targets.labelled) / (FEWEST_STEPS * per_step))
        return FEWEST_STEPS << max(int(np.ceil(doublings)), 0)

    def key(self, member: Member) -> None:
        return None

    def given(self, member: Member) -> Any:
        inputs, targets = self.inputs[member], self.targets[member.fold]
        statistics = {
            name: moments(store, (inputs.part(name, i) for i in targets.ids), floor=name == "features")
            for name, store in self.stores.items()
            if name != "frames"
        }
        return statistics | {"known": targets.known(class_room(self.targets))}

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        weights = self.network.init(given, key)
        return State(weights, optimiser.start(self.network.optimisers, weights["params"]))

    def batch(self, member: Member, step: int) -> Batch:
        inputs, targets, rng = self.inputs[member], self.targets[member.fold], member.rng("windows", step)
        return training_batch(inputs, targets, rng, self.windows, self.window, self.config.augment.stretch)

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        return optimiser.minimise(
            lambda weights: (*self.network.objective(weights, batch, key), {}), self.network.optimisers, state, progress
        )
