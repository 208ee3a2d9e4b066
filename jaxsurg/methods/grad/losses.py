"""GRAD's losses. Each term is computed at every time step, and `sequence_loss` averages them over the labelled ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.nn import softplus
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsurg.methods.grad.network import GradNetwork, GradOutputs
from jaxsurg.methods.losses import cross_entropy, forward, forward_windows, label_weights, window_logits
from jaxsurg.ops.examples import each
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables, merged

SEQUENCE_SCALARS = ("loss", "accuracy", "discriminator")


def _view_logits(batch: Batch, network: GradNetwork, train: bool) -> Array:
    return network.classify_views(network.encode("features", batch, train=train), train=train)


def frame_logits(network: GradNetwork, variables: Variables, batch: Batch) -> Array:
    """The mean logits of the views, which the first stage is validated on."""
    logits: Any = network.apply(variables, train=False, method=partial(_view_logits, batch))
    return logits.mean(1)


def frame_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The first stage's loss: the sum over the views of each one's cross-entropy."""
    logits, updates = forward(network, variables, key, method=partial(_view_logits, batch))
    labels = jnp.broadcast_to(batch["labels"][:, None], logits.shape[:2])
    mean = cross_entropy(logits, labels, updates, label_weights(variables, labels))
    total = mean.value * logits.shape[1]
    return Loss(total, mean.scalars | {"loss": total}, updates)


def adversarial(
    discriminate: Callable, params: Any, source: Float[Array, "time a width"], target: Float[Array, "time b width"]
) -> tuple[Array, Array]:
    """The encoders' loss and the discriminator's. In the paper the source is the views, and the target kinematics.

    Equation 9 as printed is unbounded when minimised over all parameters. Here it is a two-player game: the source
    tries to pass for the target before a fixed discriminator, which learns on fixed embeddings to tell them apart.
    """
    fooled = discriminate(stop_gradient(params), source)
    judged = discriminate(params, stop_gradient(jnp.concatenate([source, target], 1)))
    signs = jnp.where(jnp.arange(judged.shape[1]) < source.shape[1], 1, -1)[None]
    return 0.5 * softplus(-fooled).sum(1), 0.5 * softplus(signs * judged).sum(1)


def calibrated_cross_entropy(log_p: Float[Array, "time classes"], labels: Int[Array, "time"], strength: Any) -> Array:
    """The last line of equation 15, -(1 + lambda p) log p. Its first line has the other sign."""
    log_true = (log_p * jax.nn.one_hot(labels, log_p.shape[1])).sum(1)
    return -(1 + strength * jnp.exp(log_true)) * log_true


def smoothing(log_p: Float[Array, "time classes"], class_mask: Bool[Array, "classes"]) -> Array:
    """MS-TCN's squared change in log-probability since the step before, which is held fixed, clipped at 16."""
    change = log_p - stop_gradient(jnp.concatenate([log_p[:1], log_p[:-1]]))
    return jnp.where(class_mask[None], jnp.minimum(jnp.square(change), 16), 0).sum(1) / class_mask.sum()


def _step_losses(network: GradNetwork, variables: Variables, outputs: GradOutputs, labels: Array) -> dict[str, Array]:
    """Equation 16 at each step of one window: gamma times classification, plus delta times the adversarial loss."""
    config, bound = network.config.loss, network.bind(variables)

    def classification(logits: Array) -> Array:
        log_p = jax.nn.log_softmax(logits)
        loss = calibrated_cross_entropy(log_p, labels, bound.hyperparameter("loss.calibration"))
        loss *= label_weights(variables, labels)
        if config.smoothing > 0:
            loss += bound.hyperparameter("loss.smoothing") * smoothing(log_p, bound.class_mask())
        return loss

    loss, discriminator_loss = classification(outputs.logits), jnp.zeros(len(labels))
    view_count = len(set(network.node_names) & set(network.view_names))
    if config.branches > 0:
        for node, logits in enumerate(outputs.auxiliary_logits):
            share = 1 / view_count if node < view_count else 1  # The views together count as much as kinematics.
            loss += bound.hyperparameter("loss.branches") * share * classification(logits)
    loss *= bound.hyperparameter("loss.gamma")

    if network.has_adversary and outputs.nodes is not None:
        video, kinematics = outputs.nodes[:, : view_count if config.all_views else 1], outputs.nodes[:, view_count:]
        source, target = (video, kinematics) if config.target == "kinematics" else (kinematics, video)
        discriminate = partial(network.apply, method="discriminate")
        encoder_loss, discriminator_loss = adversarial(discriminate, {"params": variables["params"]}, source, target)
        loss += bound.hyperparameter("loss.delta") * encoder_loss
    return {"loss": loss, "accuracy": 100.0 * (outputs.logits.argmax(1) == labels), "discriminator": discriminator_loss}


def _input_names(network: GradNetwork) -> list[str]:
    return ["features" if stream == "video" else stream for stream in network.spec.streams]


def sequence_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The second stage's loss: the sum of both players', whose gradients reach separate parameters."""
    outputs, updates = forward_windows(network, variables, key, batch, _input_names(network))
    terms = each(partial(_step_losses, network, variables), outputs, batch["labels"])
    labelled = batch["labels"] >= 0
    means = {name: jnp.where(labelled, x, 0).sum() / jnp.maximum(labelled.sum(), 1) for name, x in terms.items()}
    return Loss(means["loss"] + means["discriminator"], means, updates)


def joint_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """`sequence_loss` on windows of frames, with its gradient reaching the backbones."""
    frames, (frames_key, sequence_key) = batch["video"], jax.random.split(key)
    rows = {"video": frames.reshape(-1, *frames.shape[2:])}
    features, updates = forward(network, variables, frames_key, "features", rows, method="encode")
    windows = batch | {"features": features.reshape(*frames.shape[:2], *features.shape[1:])}
    loss = sequence_loss(network, variables, windows, sequence_key)
    return loss._replace(updates=merged(dict(loss.updates), updates))


def joint_logits(network: GradNetwork, variables: Variables, batch: Batch) -> Array:
    """The logits of windows of frames, which joint training is validated on."""
    frames = batch["video"]
    rows = {"video": frames.reshape(-1, *frames.shape[2:])}
    features: Any = network.apply(variables, "features", rows, train=False, method="encode")
    windows = batch | {"features": features.reshape(*frames.shape[:2], *features.shape[1:])}
    return window_logits(network, _input_names(network), variables, windows)
