"""Both of GRAD's stages trained at once, on short windows of frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.methods.grad.temporal import TemporalStage
from jaxsurg.methods.grad.windows import Inputs, window_steps
from jaxsurg.methods.targets import Targets
from jaxsurg.training import optimiser
from jaxsurg.training.stage import Batch, Member, State, Weights


class JointStage(TemporalStage):
    """The temporal stage with the backbones in front. Its weights serve as those of both stages."""

    name, stacked, unit = "joint", False, "frames"
    lighter = "With a new --out, try --frames.remat True, or a smaller --joint.batch or --joint.window_s."

    def __init__(
        self,
        config: GradOptions,
        backbones: Backbones,
        inputs: Mapping[Member, Inputs],
        targets: Mapping[Fold, Targets],
        columns: Sequence[str],
    ) -> None:
        super().__init__(config, inputs, targets, columns)
        self.backbones = backbones
        self.window = window_steps(config.joint.window_s, config.data.hz, 2**31)
        self.windows = config.joint.batch
        self.items = self.windows * self.window

    def steps(self, member: Member) -> int:
        return int(np.ceil(self.config.frames.epochs * len(self.targets[member.fold].labelled) / self.items))

    def given(self, member: Member) -> Any:
        # The features change as they train, so they are not standardised.
        ones = np.ones(self.backbones.feature_shape, np.float32)
        return self.backbones.start, super().given(member) | {"features": {"mean": 0 * ones, "scale": ones}}

    def _optimisers(self, weights: Weights) -> dict[str, Any]:
        return self.network.optimisers(weights) | {"backbones": self.config.frames.optimiser}

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        (start, constants), keys = given, jax.random.split(key)
        first, second = self.backbones.init(start, keys[0]), self.network.init(constants, keys[1])
        weights = first | second | {"params": first["params"] | second["params"]}
        return State(weights, optimiser.start(self._optimisers(weights), weights["params"]))

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        frames, (crop_key, key) = batch["frames"], jax.random.split(key)

        def objective(weights: Weights) -> tuple[Array, dict[str, Array], Weights]:
            features, stats = self.backbones.apply(weights, frames.reshape(-1, *frames.shape[2:]), crop_key)
            windows = batch | {"features": features.reshape(*frames.shape[:2], *features.shape[1:])}
            return *self.network.objective(weights, windows, key), {"batch_stats": stats}

        return optimiser.minimise(objective, self._optimisers(state.weights), state, progress)
