"""What the engine trains."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from flax.training.dynamic_scale import DynamicScale
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store

Weights = dict[str, Any]
"""Nested arrays with all that prediction needs. What the optimisers change is under "params"."""
Batch = dict[str, Any]
"""Arrays whose first axis is the batch. Under the name of a store are row numbers, which the engine fetches."""


@dataclass(frozen=True)
class Member:
    """One model to train."""

    fold: Fold
    seed: int
    run: str = ""
    """The folder of its run, where a sweep trains several runs together."""
    numbers: tuple[tuple[str, float], ...] = ()
    """Its own values of some options."""
    twin: bool = False
    """Whether it is trained only to find another's temperature."""

    @property
    def name(self) -> str:
        """It is also its folder."""
        return f"{self.run}/" * bool(self.run) + f"fold-{self.fold.name}/seed-{self.seed}" + "/twin" * self.twin

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """Random numbers that depend on nothing but its fold and seed, what they are for, and a step or epoch."""
        return np.random.default_rng([self.seed, zlib.crc32(f"{self.fold.name}/{purpose}".encode()), index])


class State(NamedTuple):
    weights: Weights
    optimisers: dict[str, Any]
    loss_scale: DynamicScale | None = None
    """What the loss is multiplied by, so that small gradients do not round to zero. Only float16 needs it."""


class Stage(Protocol):
    """A model with its data and optimisers. `init` and `update` are pure, and are written for one member."""

    name: str
    stacked: bool
    """Whether members train side by side, as small models do, or one after another with the batch shared out."""
    dtype: DTypeLike
    """The type of its activations."""
    unit: str
    """What a batch holds, in the plural."""
    items: int
    """How many of those a batch holds."""
    lighter: str
    """What to change if it runs out of memory."""

    @property
    def scalars(self) -> tuple[str, ...]:
        """What `update` reports, "loss" among them."""

    @property
    def stores(self) -> Mapping[str, Store]: ...

    def steps(self, member: Member) -> int: ...

    def key(self, member: Member) -> str | None:
        """A hash of all that decides the trained weights, if other runs are to reuse them."""

    def given(self, member: Member) -> Any:
        """Arrays that `init` needs from the host, such as statistics of the training data or pretrained weights."""

    def init(self, given: Any, key: PRNGKeyArray) -> State: ...

    def batch(self, member: Member, step: int) -> Batch: ...

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        """One step, `progress` of the way through training."""
