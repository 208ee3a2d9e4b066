"""What every paper's model has in common: its inputs, its outputs, and the Flax collections that it uses.

| Collection | Holds |
| --- | --- |
| "params" | What the optimisers change. |
| "batch_stats" | The running means of batch norm. |
| "statistics" | What is counted in the training data once, such as the mean of each input and the class mask. |
| "hyperparameters" | Options that differ between the members of a sweep, and so reach a step as arrays. |
"""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

STATISTICS = "statistics"
HYPERPARAMETERS = "hyperparameters"


@dataclass(frozen=True)
class DataSpec:
    """What a network needs to know about the data that it is trained on."""

    streams: tuple[str, ...]
    """Such as ("video", "kinematics"). Ready-made features of video are the stream "features"."""
    columns: tuple[str, ...] = ()
    """The names of the kinematics columns."""
    feature_shape: tuple[int, ...] = ()
    """The views and channels of ready-made features."""
    padded_classes: int = 8
    """The number of logits. It is rounded up, so that folds with different classes can share a compiled program."""
    feature_views: tuple[str, ...] = ()
    """What each view of ready-made features is of, if their dataset says."""


@flax.struct.dataclass
class Inputs:
    """One sequence. Every array has time as its first axis."""

    streams: Mapping[str, Array]
    """Unscaled values, such as "kinematics", and the features that `Network.encode` gave."""
    present: Mapping[str, Bool[Array, "time"]]
    """For each stream, the steps at which it has data. A sensor that drops out leaves a gap."""
    valid: Bool[Array, "time"]
    """False for the padding after the sequence's end, which must change no other step's output."""

    @classmethod
    def without_gaps(cls, streams: Mapping[str, Any], valid: Any = None) -> "Inputs":
        """Inputs whose streams are all present. By default there is no padding either."""
        if valid is None:
            valid = jnp.ones(len(next(iter(streams.values()))), bool)
        return cls(streams, dict.fromkeys(streams, valid), valid)


@flax.struct.dataclass
class Outputs:
    """What a network gives for one sequence. A method may add fields that its losses need."""

    logits: Float[Array, "time classes"]
    """The prediction. The classes that only pad it to `DataSpec.padded_classes` have very low logits."""
    auxiliary_logits: tuple[Float[Array, "time classes"], ...] = ()
    """Those of further heads, which are trained and do not predict."""
    attention: Float[Array, "time node"] | None = None
    """How much attention each of `Network.node_names` is paid."""
    marks: Bool[Array, "time mark"] | None = None
    """The steps that each of `Network.mark_names` applies to."""


class Network(nn.Module):
    """A paper's whole model. `encode` turns frames into features, and `__call__` classifies a sequence.

    The two are separate so that features can be computed once and cached. In training, pass a "dropout" key.
    """

    config: Any
    spec: DataSpec
    dtype: DTypeLike = jnp.float32
    """The type of the activations. Parameters are always float32."""

    def encode(self, name: str, rows: Mapping[str, Array], *, train: bool) -> Array:
        """The input `name` of `__call__`, from a batch of frames or clips of each stream that its encoder reads."""
        raise NotImplementedError

    def __call__(self, inputs: Inputs, *, train: bool) -> Outputs:
        raise NotImplementedError

    @property
    def node_names(self) -> tuple[str, ...]:
        """The names of the columns of `Outputs.attention`."""
        return ()

    @property
    def mark_names(self) -> tuple[str, ...]:
        """The columns of `Outputs.marks`, such as "no_kinematics". Those that any step has join its prediction."""
        return ()

    @property
    def judges_video(self) -> bool:
        """Whether it marks unfamiliar video itself. If not, the pipeline does, by the frames' brightness."""
        return "unfamiliar_video" in self.mark_names

    @property
    def keeps_state(self) -> bool:
        """Whether all that it remembers of earlier steps is kept in the "stream" collection (see `streaming`).

        It can then be streamed in constant time. Any other causal network is given its whole past at each step.
        """
        return False

    def statistic(self, name: str, initial: Any) -> Any:
        """A variable of the "statistics" collection. `init` sets it to `initial`, which a stage then replaces."""
        if self.is_initializing():
            self.put_variable(STATISTICS, name, initial)
        return self.variables[STATISTICS][name]

    def class_mask(self) -> Bool[Array, "classes"]:
        """Which logits stand for a class."""
        return self.statistic("class_mask", jnp.ones(self.spec.padded_classes, bool))

    def standardise(self, name: str, x: Array) -> Array:
        """The input `name`, with the mean and variance of the training data taken out."""
        moments = self.statistic(name, {"mean": jnp.zeros(x.shape[1:]), "scale": jnp.ones(x.shape[1:])})
        return (x - moments["mean"][None]) * moments["scale"][None]

    def hyperparameter(self, option: str) -> Any:
        """This member's value of a dotted option, such as "loss.gamma". By default it is the config's."""
        return self.get_variable(HYPERPARAMETERS, option, attrgetter(option)(self.config))
