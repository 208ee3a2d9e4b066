"""What the engine trains: members, and the stages that each goes through."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.data.recording import Fold
from jaxsurg.training.optimiser import Loss, ParameterGroup
from jaxsurg.training.variables import Variables

CALIBRATION = "calibration"
"""The folder of a run that holds its calibration models while they train."""
Batch = dict[str, Any]
"""Arrays whose first axis is the batch. Under the name of a store are row numbers, which the engine fetches."""


@dataclass(frozen=True)
class Member:
    """One model to train."""

    fold: Fold
    seed: int
    run: str = ""
    """The folder of its run, where a sweep trains several runs together."""
    hyperparameters: tuple[tuple[str, float], ...] = ()
    """Values that differ between the members of a sweep, and are passed to the step as arrays."""
    is_calibration_model: bool = False
    """Whether it is trained only to fit another member's temperature."""

    @property
    def name(self) -> str:
        """It is also its folder."""
        parts = [
            self.run,
            CALIBRATION if self.is_calibration_model else "",
            f"fold-{self.fold.name}",
            f"seed-{self.seed}",
        ]
        return "/".join(part for part in parts if part)

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """Random numbers that depend on nothing but its fold and seed, what they are for, and a step or epoch."""
        return np.random.default_rng([self.seed, zlib.crc32(f"{self.fold.name}/{purpose}".encode()), index])


class Sampler(ABC):
    """A stage's `sample` that can draw the batches of many steps in one call, which matters where steps are short."""

    @abstractmethod
    def many(self, member: Member, steps: np.ndarray) -> Batch:
        """Arrays of (batch, step, ...)."""

    def __call__(self, member: Member, step: int) -> Batch:
        return {name: x[:, 0] for name, x in self.many(member, np.array([step])).items()}


@dataclass(frozen=True)
class Validation:
    """How a stage is scored on validation recordings while it trains."""

    examples: Callable[[Member], Batch | None]
    """All of a member's, as one large batch of the form that `sample` gives. None if it has none."""
    logits: Callable[[Variables, Batch], Array]
    """For each of a batch's "labels", without dropout or augmentation."""
    keeps_best: bool = False
    patience: int | None = None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One round of training: how to draw a batch, and the loss on it. Both are written for a single member."""

    name: str
    """It also names the file of the trained variables."""
    reads: tuple[str, ...]
    """The stores whose row numbers a batch holds."""
    sample: Callable[[Member, int], Batch]
    """A member's batch at a step. It may depend on nothing else, so that a run can resume exactly."""
    loss: Callable[[Variables, Batch, PRNGKeyArray], Loss]
    """It is compiled once for all members, so all that it takes from the data must be in its arguments."""
    groups: Sequence[ParameterGroup]
    """The optimisers. A parameter that is in no group is frozen."""
    steps: Callable[[Member], int]

    init: Callable[[PRNGKeyArray], Variables]
    """Random initial variables."""
    init_inputs: Callable[[Member], Variables]
    """Variables from the host that replace or join those, such as pretrained weights and statistics of the data."""
    starts_from: str | None = None
    """An earlier stage whose trained variables it goes on from, in place of `init` and `init_inputs`."""

    validation: Validation | None = None

    items: int
    unit: str
    """A batch holds so many `items` of this, such as 128 "frames"."""
    scalars: tuple[str, ...] = ("loss", "accuracy")
    """What `loss` reports for the training curves."""
    dtype: DTypeLike = jnp.float32
    """The type of its activations."""
    stacked: bool = True
    """Whether members train side by side, as small models do, or each needs a device or more to itself."""
    zeroes_untrained_weights: bool = False
    """Whether weights that never had a gradient end as 0. A tap that reaches further back than the longest training
    recording would otherwise read a longer recording with its random initial weights."""
    cache_key: Callable[[Member], str | None] = lambda member: None
    """A hash of all that decides the trained variables, if other runs are to reuse them."""
    flops_per_item: float = 0.0
    parameter_count: float = 0.0
    """These two are rough, and serve only to estimate a job's time and disk space."""
    out_of_memory_hint: str = "Try a smaller --stack."

    def going_on_from(self, variables_of: Callable[[Member], Variables]) -> "Stage":
        """The stage with each member's initial variables given in full."""
        return replace(self, init=lambda _: {}, init_inputs=variables_of)

    def sample_many(self, member: Member, steps: np.ndarray) -> Batch:
        """The batches of some steps, as arrays of (batch, step, ...)."""
        if isinstance(self.sample, Sampler):
            return self.sample.many(member, steps)
        batches = {step: self.sample(member, step) for step in set(steps.tolist())}
        return {name: np.stack([batches[step][name] for step in steps], 1) for name in batches[steps[0]]}
