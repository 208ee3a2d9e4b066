"""GRAD's second stage: the temporal model, on cached features and kinematics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.network import SCALARS, Network
from jaxsurg.methods.grad.prior import transitions
from jaxsurg.methods.grad.windows import Inputs, training_batch, window_steps
from jaxsurg.methods.targets import Targets, class_room, moments
from jaxsurg.models.inputs import LAG, STILL, STRANGE
from jaxsurg.training import optimiser
from jaxsurg.training.devices import compute_dtype
from jaxsurg.training.stage import Batch, Member, State

FEWEST_STEPS = 1500
FEWEST_PASSES = 20


def _habits(features: Store, parts: Sequence[str], mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """What `Sound` needs to know of the training data, from a sample of each recording's steps."""
    changes = []
    for rows in map(features.rows, parts):
        at = np.unique(np.linspace(0, len(rows) - 1, 128).astype(int))
        now, *earlier = (features.take(rows[np.maximum(at - lag, 0)]) * scale for lag in (0, 1, LAG))
        distances = [np.square(now - x).mean((1, 2)) for x in (*earlier, mean * scale)]
        changes.append(np.stack(distances, 1)[at >= min(LAG, len(rows) - 1)])
    near, far, size = np.concatenate(changes).T
    return np.array([(near < STILL).mean(), near.mean() / max(far.mean(), STILL), (size > STRANGE).mean()], np.float32)


class TemporalStage:
    """Trains the temporal model of many members at once."""

    name, stacked, unit = "temporal", True, "time steps"
    scalars: tuple[str, ...] = SCALARS
    lighter = "Try a smaller --stack or, with a new --out, a smaller --temporal.window_s or --temporal.batch."

    def __init__(
        self,
        config: GradOptions,
        inputs: Mapping[Member, Inputs],
        targets: Mapping[Fold, Targets],
        columns: Sequence[str] = (),
    ) -> None:
        self.columns = columns
        self.config, self.inputs, self.targets, self.network = config, inputs, targets, Network(config)
        self.dtype = compute_dtype(config.precision)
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
        statistics: dict[str, Any] = {
            name: moments(store, (inputs.part(name, i) for i in targets.ids), floor=name == "features")
            for name, store in self.stores.items()
            if name != "frames"
        }
        c, room = self.config, class_room(self.targets)
        constants = statistics | {
            "known": targets.known(room),
            "numbers": {k: np.float32(x) for k, x in member.numbers},
        }
        if c.prior.enabled:
            constants["transitions"] = transitions(targets, room)
        if c.augment.hide_video and len(statistics) > 1:
            parts = [inputs.part("features", i) for i in targets.ids]
            constants["habits"] = _habits(self.stores["features"], parts, **statistics["features"])
        if c.model.arms and "kinematics" in statistics:
            named = np.array(["left" in name for name in self.columns])
            constants["left"] = named if 0 < named.sum() < len(named) else np.arange(len(named)) < len(named) / 2
        return constants

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        weights = self.network.init(given, key)
        return State(weights, optimiser.start(self.network.optimisers(weights), weights["params"]))

    def batch(self, member: Member, step: int) -> Batch:
        inputs, targets, rng = self.inputs[member], self.targets[member.fold], member.rng("windows", step)
        return training_batch(inputs, targets, rng, self.windows, self.window, self.config.augment.stretch)

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        return optimiser.minimise(
            lambda weights: (*self.network.objective(weights, batch, key), {}),
            self.network.optimisers(state.weights),
            state,
            progress,
        )
