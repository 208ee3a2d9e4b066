"""The temporal model with its augmentation and loss, as pure functions of weights and a batch of windows."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.methods.grad import losses
from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.models.grad import Discriminator, Grad, Output
from jaxsurg.ops.examples import each
from jaxsurg.training.devices import compute_dtype
from jaxsurg.training.stage import Batch, Weights

INPUTS = ("features", "kinematics")
SCALARS = ("loss", "accuracy", "discriminator")


def _relative(x: Array, valid: Array) -> Array:
    """Standardised over the valid steps, with the tails drawn in: velocities are mostly small and sometimes large."""
    centred = x - x.mean(0, keepdims=True, where=valid[:, None])
    variance = jnp.square(centred).mean(0, keepdims=True, where=valid[:, None])
    return jnp.arcsinh(2 * centred * jax.lax.rsqrt(variance + 1e-2)) / 1.2


class Network:
    """A batch has "valid" and, for training, "labels" of (window, time), and either or both of INPUTS.

    Besides "params", weights have "known", which marks the classes, and a "mean" and "scale" for each input.
    """

    def __init__(self, config: GradOptions) -> None:
        self.config, dtype = config, compute_dtype(config.precision)
        self.model, self.discriminator = Grad(config.model, dtype), Discriminator(dtype)
        self.optimisers = {"temporal": config.temporal.optimiser, "discriminator": config.temporal.adversary}

    def _inputs(self, weights: Mapping[str, Any], window: Batch) -> tuple[Array | None, Array | None]:
        features, kinematics = (
            (window[name] - weights[name]["mean"][None]) * weights[name]["scale"][None] if name in window else None
            for name in INPUTS
        )
        if kinematics is not None and self.config.relative_kinematics:
            kinematics = jnp.concatenate([kinematics, _relative(kinematics, window["valid"])], 1)
        # Ready-made features may hold all three views where the config wants fewer.
        views = self.config.frames.views
        if features is not None and len(views) < features.shape[1] == len(VIEWS):
            features = jnp.stack([features[:, VIEWS.index(view)] for view in views], 1)
        return features, kinematics

    def init(self, constants: Mapping[str, Any], key: PRNGKeyArray) -> Weights:
        model_key, discriminator_key = jax.random.split(key)
        window = {name: jnp.zeros((8, *constants[name]["mean"].shape)) for name in INPUTS if name in constants}
        window["valid"] = jnp.ones(8, bool)
        inputs = self._inputs(constants, window)
        params = {"temporal": self.model.init(model_key, *inputs, window["valid"], constants["known"])}
        if self.config.loss.delta and all(name in constants for name in INPUTS):
            params["discriminator"] = self.discriminator.init(discriminator_key, jnp.zeros(self.config.model.width))
        return {"params": params, **constants}

    def _forward(self, weights: Weights, window: Batch, key: PRNGKeyArray | None = None) -> Output:
        features, kinematics = self._inputs(weights, window)
        shown, rngs, augment = None, {}, self.config.augment
        if key is not None:
            rngs["dropout"], noise_key, hide_key = jax.random.split(key, 3)
            if kinematics is not None:
                gain, shift = jax.random.normal(noise_key, (2, 1, kinematics.shape[1]))
                kinematics = kinematics * (1 + augment.gain * gain) + augment.shift * shift
            if kinematics is not None and features is not None and augment.hide_video:
                (steps, views), span = features.shape[:2], max(round(augment.hide_s * self.config.data.hz), 1)
                draws = jax.random.uniform(hide_key, (steps // span + 3,))
                visible = draws[1:][(jnp.arange(steps) + (draws[0] * span).astype(int)) // span] >= augment.hide_video
                shown = visible[:, None] | (jnp.arange(views + 1) == views)[None]
        variables = weights["params"]["temporal"]
        output: Any = self.model.apply(
            variables, features, kinematics, window["valid"], weights["known"], shown, rngs=rngs
        )
        return output

    def _step_losses(self, weights: Weights, window: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        c, labels, output = self.config.loss, window["labels"], self._forward(weights, window, key)

        def classification(logits: Array) -> Array:
            log_p = jax.nn.log_softmax(logits)
            loss = losses.calibrated_cross_entropy(log_p, labels, c.calibration)
            return loss + c.smoothing * losses.smoothing(log_p, weights["known"]) if c.smoothing else loss

        loss, judge = classification(output.logits), jnp.zeros(len(labels))
        if c.branches:
            views = output.nodes.shape[1] - ("kinematics" in window)
            for node, logits in enumerate(jnp.unstack(output.branch_logits, axis=1)):
                loss += c.branches / (views if node < views else 1) * classification(logits)
        loss *= c.gamma
        if "discriminator" in weights["params"]:
            fool, judge = losses.adversarial(self.discriminator.apply, weights["params"]["discriminator"], output.nodes)
            loss += c.delta * fool
        return {"loss": loss, "accuracy": 100.0 * (output.logits.argmax(1) == labels), "discriminator": judge}

    def objective(self, weights: Weights, batch: Batch, key: PRNGKeyArray) -> tuple[Array, dict[str, Array]]:
        """The sum of both players' losses, whose gradients reach separate parameters, and the means of SCALARS."""
        keys = jax.random.split(key, len(batch["valid"]))
        terms = each(lambda window, key: self._step_losses(weights, window, key), batch, keys)
        labelled = batch["labels"] >= 0
        means = {name: jnp.where(labelled, x, 0).sum() / jnp.maximum(labelled.sum(), 1) for name, x in terms.items()}
        return means["loss"] + means["discriminator"], means

    def predict(self, weights: Weights, batch: Batch) -> tuple[Array, Array]:
        """Probabilities, and the attention that each node is paid."""
        output = each(lambda window: self._forward(weights, window), batch)
        return jax.nn.softmax(output.logits), output.attention
