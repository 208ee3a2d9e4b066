"""The temporal model with its augmentation and loss, as pure functions of weights and a batch of windows."""

from collections.abc import Mapping
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.methods.grad import losses
from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.grad import Discriminator, Grad, Output
from jaxsurg.models.inputs import Relative, Sound
from jaxsurg.models.layers import dropout
from jaxsurg.models.streaming import STREAM
from jaxsurg.ops.examples import each
from jaxsurg.training.devices import compute_dtype
from jaxsurg.training.stage import Batch, Weights

INPUTS = ("features", "kinematics")
SCALARS = ("loss", "accuracy", "discriminator")
RELATIVE_S = 51.2
"""How far back a causal model looks to standardise kinematics."""
SOUND_S = 12.8
"""How far back it looks to tell whether video is noise. A quarter of that tells whether it is frozen."""


def _on(number: Any) -> bool:
    """A weight of 0 leaves its term out of the program. Any other may be traced, and differ between members."""
    return isinstance(number, jax.Array) or bool(number)


def _voted(output: Output, there: Mapping[str, Array]) -> Array:
    """The mean logits of the fusion and of each stream that is there. A stream's nodes share its vote."""
    video, robot = (x.mean(1) for x in jnp.split(output.branch_logits, [output.views], 1))
    seen, felt = (there[name][:, None] for name in INPUTS)
    return (output.logits + seen * video + felt * robot) / (1.0 + seen + felt)


class Sequence(nn.Module):
    """From one window's raw inputs to the model's output, and whether it used the video at each step."""

    config: GradOptions
    voters: bool = False
    """Whether each node's own classifier has been trained."""

    def _spans(self, key: PRNGKeyArray, steps: int) -> Array:
        """A number in [0, 1) for each step, which stays the same over spans of `hide_s`."""
        span = max(round(self.config.augment.hide_s * self.config.data.hz), 1)
        draws = jax.random.uniform(key, (steps // span + 3,))
        return draws[1:][(jnp.arange(steps) + (draws[0] * span).astype(int)) // span]

    @nn.compact
    def __call__(self, constants: Mapping[str, Any], window: Batch, key: PRNGKeyArray | None) -> tuple[Output, Array]:
        c, valid, dtype = self.config, window["valid"], compute_dtype(self.config.precision)
        x = {n: (window[n] - constants[n]["mean"][None]) * constants[n]["scale"][None] for n in INPUTS if n in window}
        there = {name: valid & window.get(f"has_{name}", True) for name in x}
        # Ready-made features may hold all three views where the config wants fewer.
        if "features" in x and len(c.frames.views) < x["features"].shape[1] == len(VIEWS):
            x["features"] = jnp.stack([x["features"][:, VIEWS.index(view)] for view in c.frames.views], 1)
        if "habits" in constants and key is None:
            sound = Sound(max(round(SOUND_S * c.data.hz), 32), name="sound")
            there["features"] &= sound(x["features"], there["features"], constants["habits"]) | ~there["kinematics"]
        if "kinematics" in x and c.relative_kinematics:
            relative = Relative(max(round(RELATIVE_S * c.data.hz), 2) if c.online else None, name="relative")
            x["kinematics"] = jnp.hstack([x["kinematics"], relative(x["kinematics"], there["kinematics"])])
        shown = dict(there)
        if key is None:
            x = {name: jnp.where(jnp.expand_dims(there[name], range(1, y.ndim)), y, 0) for name, y in x.items()}
        else:
            noise_key, hide_key = jax.random.split(key)
            if "kinematics" in x:
                gain, shift = jax.random.normal(noise_key, (2, 1, x["kinematics"].shape[1]))
                x["kinematics"] = x["kinematics"] * (1 + c.augment.gain * gain) + c.augment.shift * shift
            if len(x) > 1:
                draws = self._spans(hide_key, len(valid))
                shown = {"features": draws >= c.augment.hide_video, "kinematics": draws < 1 - c.augment.hide_kinematics}
        if c.baseline.name:
            output = self._baseline(x, valid, constants["known"], dtype)
        else:
            arms = jnp.tile(constants["left"], 1 + c.relative_kinematics) if "left" in constants else None
            inputs = x.get("features"), x.get("kinematics"), valid, constants["known"]
            output = Grad(c.model, dtype, name="grad")(*inputs, shown if len(x) > 1 else None, arms)
            if key is None and c.vote and len(x) > 1 and self.voters:
                output = output._replace(logits=_voted(output, there))
        return output, ({"features": valid} | there)["features"]

    def _baseline(self, x: Mapping[str, Array], valid: Array, known: Array, dtype: Any) -> Output:
        c = self.config
        parts = [
            dropout(self, c.model.video_dropout * (name == "features"), y.reshape(len(y), -1)) for name, y in x.items()
        ]
        model = BASELINES[str(c.baseline.name)](c.baseline, dtype, name="grad")
        *earlier, logits = stages = model(jnp.hstack(parts), valid, known)
        try:
            chex.assert_shape(list(stages), (len(valid), len(known)))
        except AssertionError as error:
            raise InputError(f"{c.baseline.name} must return a list of logits of (time, class). {error}") from error
        others = jnp.stack([logits, *earlier], 1)[:, 1:]
        return Output(logits, others, others[..., :0], logits[:, :0], 0)


class Network:
    """A batch has "valid" and, for training, "labels" of (window, time), and either or both of INPUTS.

    In prediction, "has_features" and "has_kinematics" may mark their gaps. Besides "params", weights have "known",
    which marks the classes, a "mean" and "scale" for each input, and the member's own "numbers" for some options.
    """

    def __init__(self, config: GradOptions) -> None:
        self.config, self.discriminator = config, Discriminator(compute_dtype(config.precision))

    def configured(self, weights: Mapping[str, Any]) -> GradOptions:
        return options.changed(self.config, weights.get("numbers", {}))

    def optimisers(self, weights: Mapping[str, Any]) -> dict[str, Any]:
        c = self.configured(weights).temporal
        return {"temporal": c.optimiser, "discriminator": c.adversary}

    def init(self, constants: Mapping[str, Any], key: PRNGKeyArray) -> Weights:
        model_key, discriminator_key = jax.random.split(key)
        window = {name: jnp.zeros((8, *constants[name]["mean"].shape)) for name in INPUTS if name in constants}
        variables = Sequence(self.config).init(model_key, constants, window | {"valid": jnp.ones(8, bool)}, None)
        params: dict[str, Any] = {"temporal": {"params": variables["params"]["grad"]}}
        if self.config.loss.delta and len(window) > 1 and not self.config.baseline.name:
            params["discriminator"] = self.discriminator.init(discriminator_key, jnp.zeros(self.config.model.width))
        return {"params": params, **constants}

    def _apply(self, weights: Weights, window: Batch, key: PRNGKeyArray | None = None, **stream: Any) -> Any:
        variables = {"params": {"grad": weights["params"]["temporal"]["params"]}, **stream}
        dropout_key, key = (None, None) if key is None else jax.random.split(key)
        rngs = {} if dropout_key is None else {"dropout": dropout_key}
        return Sequence(self.configured(weights), bool(self.config.loss.branches)).apply(
            variables, weights, window, key, rngs=rngs, mutable=list(stream) or False
        )

    def _step_losses(self, weights: Weights, window: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        c, labels, (output, _) = self.configured(weights).loss, window["labels"], self._apply(weights, window, key)

        def classification(logits: Array) -> Array:
            log_p = jax.nn.log_softmax(logits)
            loss = losses.calibrated_cross_entropy(log_p, labels, c.calibration)
            return loss + c.smoothing * losses.smoothing(log_p, weights["known"]) if _on(c.smoothing) else loss

        loss, judge = classification(output.logits), jnp.zeros(len(labels))
        for node, logits in enumerate(jnp.unstack(output.branch_logits, axis=1) if _on(c.branches) else ()):
            loss += c.branches / (output.views if node < output.views else 1) * classification(logits)
        loss *= c.gamma
        if "discriminator" in weights["params"]:
            video, robot = output.nodes[:, : output.views if c.all_views else 1], output.nodes[:, output.views :]
            source, target = (video, robot) if c.target == "kinematics" else (robot, video)
            fool, judge = losses.adversarial(
                self.discriminator.apply, weights["params"]["discriminator"], source, target
            )
            loss += c.delta * fool
        return {"loss": loss, "accuracy": 100.0 * (output.logits.argmax(1) == labels), "discriminator": judge}

    def objective(self, weights: Weights, batch: Batch, key: PRNGKeyArray) -> tuple[Array, dict[str, Array]]:
        """The sum of both players' losses, whose gradients reach separate parameters, and the means of SCALARS."""
        keys = jax.random.split(key, len(batch["valid"]))
        terms = each(lambda window, key: self._step_losses(weights, window, key), batch, keys)
        labelled = batch["labels"] >= 0
        means = {name: jnp.where(labelled, x, 0).sum() / jnp.maximum(labelled.sum(), 1) for name, x in terms.items()}
        return means["loss"] + means["discriminator"], means

    def predict(self, weights: Weights, batch: Batch) -> tuple[Array, Array, Array]:
        """Probabilities, the attention that each node is paid, and whether the video was used."""

        def one(window: Batch) -> tuple[Array, Array, Array]:
            output, used = self._apply(weights, window)
            return jax.nn.softmax(output.logits), output.attention, used[:, None]

        return each(one, batch)

    def step(self, weights: Weights, state: Any, window: Batch) -> tuple[Array, Any]:
        """The probabilities of the next steps of a causal model, and its state after them. The first state is {}."""
        (output, _), changed = self._apply(weights, window, **{STREAM: state})
        return jax.nn.softmax(output.logits), changed[STREAM]
