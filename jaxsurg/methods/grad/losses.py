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
from jaxsurg.models.network import Inputs
from jaxsurg.models.streaming import STREAM
from jaxsurg.ops.examples import each
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables, merged

SEQUENCE_SCALARS = ("loss", "accuracy", "discriminator")
CONTRASTIVE_TEMPERATURE = 0.08
CARRIED = "carried_state"
"""The collection in which `joint.carry_state` keeps, for each place in the batch, what the model remembers."""


def _features_and_logits(batch: Batch, network: GradNetwork, train: bool) -> tuple[Array, Array]:
    features = network.encode("features", batch, train=train)
    return features, network.classify_views(features, train=train)


def frame_logits(network: GradNetwork, variables: Variables, batch: Batch) -> Array:
    """The mean logits of the views, which the first stage is validated on."""
    outputs: Any = network.apply(variables, train=False, method=partial(_features_and_logits, batch))
    return outputs[1].mean(1).reshape(*batch["labels"].shape, -1)


def supervised_contrastive(embeddings: Float[Array, "batch width"], labels: Int[Array, "batch"]) -> Array:
    """Khosla et al. 2020: among the others in its batch, each example should pick out those of its own class."""
    directions = embeddings * jax.lax.rsqrt(jnp.square(embeddings).sum(1, keepdims=True) + 1e-12)
    is_other = ~jnp.eye(len(labels), dtype=bool)
    log_p = jax.nn.log_softmax(jnp.where(is_other, directions @ directions.T / CONTRASTIVE_TEMPERATURE, -1e4))
    is_positive = is_other & (labels[:, None] == labels[None]) & (labels[:, None] >= 0)
    by_example = -(log_p * is_positive).sum(1) / jnp.maximum(is_positive.sum(1), 1)
    return by_example.sum() / jnp.maximum(is_positive.any(1).sum(), 1)


def frame_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The first stage's loss: the sum over the views of each one's cross-entropy, and of any contrastive loss."""
    (features, logits), updates = forward(network, variables, key, method=partial(_features_and_logits, batch))
    labels = batch["labels"].reshape(-1)
    by_view = jnp.broadcast_to(labels[:, None], logits.shape[:2])
    mean = cross_entropy(logits, by_view, updates, label_weights(variables, by_view))
    total = mean.value * logits.shape[1]
    if weight := network.config.frames.contrastive:
        embeddings: Any = network.apply(variables, features, method="project")
        total += weight * jax.vmap(supervised_contrastive, (1, None))(embeddings, labels).sum()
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


def calibrated_cross_entropy(
    log_p: Float[Array, "time classes"], labels: Int[Array, "time"], strength: Any, noise_tolerance: float = 0.0
) -> Array:
    """The last line of equation 15, -(1 + lambda p) log p. Its first line has the other sign.

    With a `noise_tolerance` q, -log p becomes (1 - p^q) / q (Zhang and Sabuncu 2018). That is bounded, so the steps
    near a boundary, whose labels are partly arbitrary, cannot dominate the gradient.
    """
    log_true = (log_p * jax.nn.one_hot(labels, log_p.shape[1])).sum(1)
    surprise = -jnp.expm1(noise_tolerance * log_true) / noise_tolerance if noise_tolerance else -log_true
    return (1 + strength * jnp.exp(log_true)) * surprise


def smoothing(log_p: Float[Array, "time classes"], class_mask: Bool[Array, "classes"]) -> Array:
    """MS-TCN's squared change in log-probability since the step before, which is held fixed, clipped at 16."""
    change = log_p - stop_gradient(jnp.concatenate([log_p[:1], log_p[:-1]]))
    return jnp.where(class_mask[None], jnp.minimum(jnp.square(change), 16), 0).sum(1) / class_mask.sum()


def _step_losses(network: GradNetwork, variables: Variables, outputs: GradOutputs, labels: Array) -> dict[str, Array]:
    """Equation 16 at each step of one window: gamma times classification, plus delta times the adversarial loss."""
    config, bound = network.config.loss, network.bind(variables)

    def classification(logits: Array) -> Array:
        log_p = jax.nn.log_softmax(logits)
        loss = calibrated_cross_entropy(log_p, labels, bound.hyperparameter("loss.calibration"), config.noise_tolerance)
        loss *= label_weights(variables, labels)
        if config.smoothing > 0:
            loss += bound.hyperparameter("loss.smoothing") * smoothing(log_p, bound.class_mask())
        return loss

    loss, discriminator_loss = classification(outputs.logits), jnp.zeros(len(labels))
    view_count = len(set(network.node_names) & set(network.view_names))
    if config.branches > 0:
        for node, logits in enumerate(outputs.auxiliary_logits):
            # The views together count as much as kinematics, and so do its two arms if they are nodes.
            share = 1 / view_count if node < view_count else 1 / max(len(network.node_names) - view_count, 1)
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


def _mean_losses(network: GradNetwork, variables: Variables, outputs: GradOutputs, batch: Batch, updates: Any) -> Loss:
    """The sum of both players' losses, whose gradients reach separate parameters."""
    terms = each(partial(_step_losses, network, variables), outputs, batch["labels"])
    labelled = batch["labels"] >= 0
    means = {name: jnp.where(labelled, x, 0).sum() / jnp.maximum(labelled.sum(), 1) for name, x in terms.items()}
    return Loss(means["loss"] + means["discriminator"], means, updates)


def _windows_of(network: GradNetwork, batch: Batch) -> Inputs:
    return Inputs.without_gaps({name: batch[name] for name in _input_names(network)}, batch["valid"])


def _own_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    def of_window(window: Inputs, labels: Array, own_key: PRNGKeyArray) -> tuple[Array, Array]:
        return forward(network, variables, own_key, window, labels, method="own_loss")[0]

    labels = batch["labels"]
    losses, logits = each(of_window, _windows_of(network, batch), labels, jax.random.split(key, len(labels)))
    accuracy = 100 * (logits.argmax(2) == labels).sum() / jnp.maximum((labels >= 0).sum(), 1)
    return Loss(losses.mean(), {"loss": losses.mean(), "accuracy": accuracy, "discriminator": jnp.zeros(())})


def forward_from_state(
    network: GradNetwork, variables: Variables, state: Any, window: Inputs, key: PRNGKeyArray
) -> tuple[GradOutputs, Any]:
    """A causal network in training on one window, from what it remembered of those before. Also gives its new state."""
    outputs, changed = network.apply(
        variables | {STREAM: state}, window, train=True, rngs={"dropout": key}, mutable=STREAM
    )
    return outputs, changed[STREAM]


def _loss_with_carried_state(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """Each window starts from the state that the step before left, unless it begins a recording.

    The state is a variable and not a parameter, so no gradient flows back into earlier windows.
    """

    def of_window(state: Any, is_first: Array, window: Inputs, own_key: PRNGKeyArray) -> tuple[GradOutputs, Any]:
        state = jax.tree.map(lambda x: jnp.where(is_first, jnp.zeros_like(x), x), state)
        return forward_from_state(network, variables, state, window, own_key)

    keys = jax.random.split(key, len(batch["labels"]))
    outputs, states = each(of_window, variables[CARRIED], batch["is_first"], _windows_of(network, batch), keys)
    return _mean_losses(network, variables, outputs, batch, {CARRIED: states})


def sequence_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The second stage's loss."""
    if network.has_own_loss:
        return _own_loss(network, variables, batch, key)
    if CARRIED in variables:
        return _loss_with_carried_state(network, variables, batch, key)
    outputs, updates = forward_windows(network, variables, key, batch, _input_names(network))
    return _mean_losses(network, variables, outputs, batch, updates)


def _flat_frames(batch: Batch) -> Batch:
    return {"video": batch["video"].reshape(-1, *batch["video"].shape[2:])}


def _with_features(batch: Batch, features: Array) -> Batch:
    """`features` are those of `_flat_frames`."""
    return batch | {"features": features.reshape(*batch["video"].shape[:2], *features.shape[1:])}


def joint_loss(network: GradNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """`sequence_loss` on windows of frames, with its gradient reaching the backbones."""
    frames_key, sequence_key = jax.random.split(key)
    features, updates = forward(network, variables, frames_key, "features", _flat_frames(batch), method="encode")
    loss = sequence_loss(network, variables, _with_features(batch, features), sequence_key)
    return loss._replace(updates=merged(dict(loss.updates), updates))


def joint_logits(network: GradNetwork, variables: Variables, batch: Batch) -> Array:
    """The logits of windows of frames, which joint training is validated on."""
    features: Any = network.apply(variables, "features", _flat_frames(batch), train=False, method="encode")
    return window_logits(network, _input_names(network), variables, _with_features(batch, features))
