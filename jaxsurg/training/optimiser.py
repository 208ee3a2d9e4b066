"""Optimisers with a schedule over the share of training done, so that members of any length share a program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.dynamic_scale import DynamicScale
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jaxsurg.options import NonNegative, Positive, Rate, Size
from jaxsurg.training.variables import Variables, merged

SMALLEST_LOSS_SCALE = 2.0**-4


@dataclass(frozen=True)
class Optimiser:
    """Adam with decoupled weight decay, or SGD."""

    learning_rate: Positive = 1e-4
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: Rate = 0.0
    """The share of training over which the learning rate rises."""
    clip: Positive | None = None
    """The largest global norm of a gradient."""
    momentum: Rate | None = None
    """With a number it is SGD, whose weight decay is an L2 penalty."""
    accumulate: Size = 1
    """How many batches' gradients are averaged for an update. Batch norm still sees one batch at a time."""


@dataclass(frozen=True)
class ParameterGroup:
    """Some of a network's parameters, with their optimiser."""

    optimiser: Optimiser
    prefixes: tuple[str, ...] = ("",)
    """How their paths begin, as in "backbone/stem". A parameter belongs to the first group that it fits."""
    option: str = ""
    """The optimiser's dotted name in the config, under which a member may have its own rate and weight decay."""

    def transformation(self, variables: Variables, progress: Array | float) -> optax.GradientTransformation:
        """The update `progress` of the way through training."""
        config, own = self.optimiser, variables.get("hyperparameters", {})
        rate = own.get(f"{self.option}.learning_rate", config.learning_rate)
        decay = own.get(f"{self.option}.weight_decay", config.weight_decay)
        if config.warmup:
            rate = rate * jnp.minimum(progress / config.warmup, 1)
        if config.schedule == "cosine":
            rate = rate * (1 + jnp.cos(jnp.pi * jnp.maximum(progress - config.warmup, 0) / (1 - config.warmup))) / 2
        steps = [optax.clip_by_global_norm(config.clip)] if config.clip else []
        if config.momentum is None:
            steps.append(optax.adamw(rate, weight_decay=decay))
        else:
            steps += [optax.add_decayed_weights(decay), optax.sgd(rate, config.momentum)]
        if config.accumulate > 1:
            return optax.MultiSteps(optax.chain(*steps), config.accumulate).gradient_transformation()
        return optax.chain(*steps)


class Loss(NamedTuple):
    value: Array
    scalars: dict[str, Array]
    """What is reported in the training curves, "loss" among them."""
    updates: Mapping[str, Any] = {}
    """Variables that the forward pass changed, such as the running means of batch norm."""


class State(NamedTuple):
    variables: Variables
    optimisers: list[Any]
    """The state of each group's optimiser."""
    loss_scale: DynamicScale | None = None
    """What the loss is multiplied by, so that small gradients do not round to zero. Only float16 needs it."""


def trained_parameters(params: Mapping[str, Any], groups: Sequence[ParameterGroup]) -> list[dict[str, Array]]:
    """Each group's parameters, by path."""
    remaining, parts = flatten_dict(params, sep="/"), []
    for group in groups:
        parts.append({path: remaining.pop(path) for path in list(remaining) if path.startswith(group.prefixes)})
    return parts


def _with_params(variables: Variables, parts: Sequence[Mapping[str, Any]]) -> Variables:
    return merged(variables, *({"params": unflatten_dict(part, sep="/")} for part in parts))


def start(groups: Sequence[ParameterGroup], variables: Variables) -> State:
    parts = trained_parameters(variables["params"], groups)
    return State(variables, [group.transformation(variables, 0.0).init(part) for group, part in zip(groups, parts)])


def without_untrained_weights(state: State) -> Variables:
    """A member's variables on the host, with 0 for each weight whose gradient, by Adam's record, was always 0.

    An array that had no gradient at all was left alone on purpose, and is kept.
    """
    params, changed = flatten_dict(state.variables["params"], sep="/"), {}
    for optimiser in state.optimisers:
        for path, mean_square in (optax.tree_utils.tree_get(optimiser, "nu") or {}).items():
            if np.any(mean_square):
                changed[path] = np.where(mean_square == 0, np.float32(0), params[path])
    return _with_params(state.variables, [changed])


def initial_loss_scale() -> DynamicScale:
    """It halves after a step whose gradient overflows, and doubles after 200 whose gradients do not."""
    scale: Any = jnp.float32(2**12)
    finite_steps: Any = jnp.int32(0)
    return DynamicScale(growth_interval=200, fin_steps=finite_steps, scale=scale)


def minimise(
    loss: Callable[[Variables], Loss], groups: Sequence[ParameterGroup], state: State, progress: Array | float
) -> tuple[State, dict[str, Array]]:
    """One step of each group's optimiser. Also returns the loss's scalars."""
    trained = trained_parameters(state.variables["params"], groups)

    def value_of(parts: list[dict[str, Array]]) -> tuple[Array, Loss]:
        result = loss(_with_params(state.variables, parts))
        return result.value, result

    def updated(gradients: Any, result: Loss) -> State:
        parts, optimisers = [], []
        for group, part, gradient, old in zip(groups, trained, gradients, state.optimisers):
            change, new = group.transformation(state.variables, progress).update(gradient, old, part)
            parts.append(optax.apply_updates(part, change))
            optimisers.append(new)
        variables = _with_params(merged(state.variables, dict(result.updates)), parts)
        return state._replace(variables=variables, optimisers=optimisers)

    if state.loss_scale is None:
        gradients, result = jax.grad(value_of, has_aux=True)(trained)
        return updated(gradients, result), result.scalars

    loss_scale, is_finite, (_, result), gradients = state.loss_scale.value_and_grad(value_of, has_aux=True)(trained)
    # A step that overflows is skipped. If no scale helps, it is taken, so that the member is reported as diverged and
    # not as trained.
    is_skipped = ~is_finite & (loss_scale.scale >= SMALLEST_LOSS_SCALE)
    kept = jax.tree.map(lambda old, new: jnp.where(is_skipped, old, new), state, updated(gradients, result))
    return kept._replace(loss_scale=loss_scale), result.scalars
