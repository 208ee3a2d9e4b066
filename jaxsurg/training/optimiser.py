"""Optimisers with a schedule over the share of training done, so that members of any length share a program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from flax.training.dynamic_scale import DynamicScale
from jaxtyping import Array

from jaxsurg.options import NonNegative, Positive, Rate, Size
from jaxsurg.training.stage import State, Weights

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

    def at(self, progress: Array | float) -> optax.GradientTransformation:
        rate = self.learning_rate * (jnp.minimum(progress / self.warmup, 1) if self.warmup else 1)
        if self.schedule == "cosine":
            rate *= (1 + jnp.cos(jnp.pi * jnp.maximum(progress - self.warmup, 0) / (1 - self.warmup))) / 2
        clip = [optax.clip_by_global_norm(self.clip)] if self.clip else []
        if self.momentum is None:
            chain = optax.chain(*clip, optax.adamw(rate, weight_decay=self.weight_decay))
        else:
            chain = optax.chain(*clip, optax.add_decayed_weights(self.weight_decay), optax.sgd(rate, self.momentum))
        return optax.MultiSteps(chain, self.accumulate).gradient_transformation() if self.accumulate > 1 else chain


def start(optimisers: Mapping[str, Optimiser], params: Mapping[str, Any]) -> dict[str, Any]:
    """The state of a separate optimiser for each part of `params`. Parts without one stay as they are."""
    return {part: optimisers[part].at(0.0).init(params[part]) for part in params if part in optimisers}


def initial_loss_scale() -> DynamicScale:
    """It halves after a step whose gradient overflows, and doubles after 200 whose gradients do not."""
    scale: Any = jnp.float32(2**12)
    finite_steps: Any = jnp.int32(0)
    return DynamicScale(growth_interval=200, fin_steps=finite_steps, scale=scale)


def _updated(
    state: State, gradients: Any, changed: Weights, optimisers: Mapping[str, Optimiser], progress: Array
) -> State:
    params, states = dict(state.weights["params"]), {}
    for part, old_state in state.optimisers.items():
        updates, states[part] = optimisers[part].at(progress).update(gradients[part], old_state, params[part])
        params[part] = optax.apply_updates(params[part], updates)
    return state._replace(weights=state.weights | changed | {"params": params}, optimisers=states)


def minimise(
    objective: Callable[[Weights], tuple[Array, dict[str, Array], Weights]],
    optimisers: Mapping[str, Optimiser],
    state: State,
    progress: Array,
) -> tuple[State, dict[str, Array]]:
    """One step on each part. `objective` gives the loss, scalars to report, and weights that it changed itself."""

    def loss(params: Any) -> tuple[Array, Any]:
        value, *rest = objective(state.weights | {"params": state.weights["params"] | params})
        return value, rest

    trained = {part: state.weights["params"][part] for part in state.optimisers}
    if state.loss_scale is None:
        gradients, (scalars, changed) = jax.grad(loss, has_aux=True)(trained)
        return _updated(state, gradients, changed, optimisers, progress), scalars

    scaled_gradient = state.loss_scale.value_and_grad(loss, has_aux=True)
    loss_scale, finite, (_, (scalars, changed)), gradients = scaled_gradient(trained)
    updated = _updated(state, gradients, changed, optimisers, progress)
    # A step that overflows is skipped. If no scale helps, it is taken, so that the member is reported as diverged and
    # not as trained.
    skipped = ~finite & (loss_scale.scale >= SMALLEST_LOSS_SCALE)
    kept = jax.tree.map(lambda old, new: jnp.where(skipped, old, new), state, updated)
    return kept._replace(loss_scale=loss_scale), scalars
