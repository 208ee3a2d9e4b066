"""The parts of a loss that every method needs: a forward pass in training, and cross-entropy."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.models.network import STATISTICS, Inputs, Network
from jaxsurg.ops.examples import each
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def forward(network: Network, variables: Variables, key: PRNGKeyArray, *arguments: Any, method: Any = None) -> Any:
    """Calls the network, or one of its methods, in training. Returns the result and the new batch statistics."""
    return network.apply(variables, *arguments, train=True, method=method, rngs={"dropout": key}, mutable="batch_stats")


def forward_windows(
    network: Network, variables: Variables, key: PRNGKeyArray, batch: Batch, streams: Sequence[str]
) -> Any:
    """`forward` on each window of a batch, with a key of its own. Their batch statistics are averaged."""
    inputs = Inputs.without_gaps({name: batch[name] for name in streams}, batch["valid"])
    keys = jax.random.split(key, len(inputs.valid))
    outputs, updates = each(lambda window, own_key: forward(network, variables, own_key, window), inputs, keys)
    return outputs, jax.tree.map(lambda x: x.mean(0), updates)


def window_logits(network: Network, streams: Sequence[str], variables: Variables, batch: Batch) -> Array:
    """The logits of each window of a batch, as in prediction. Stages are validated on them."""
    inputs = Inputs.without_gaps({name: batch[name] for name in streams}, batch["valid"])
    return each(partial(network.apply, variables, train=False), inputs).logits


def label_weights(variables: Variables, labels: Array) -> Array | float:
    """How much each label counts in the loss. That is 1, unless the stage's statistics have "class_weights"."""
    weights = variables[STATISTICS].get("class_weights")
    return 1.0 if weights is None else weights[labels]


def cross_entropy(logits: Array, labels: Array, updates: Mapping[str, Any], weights: Array | float = 1.0) -> Loss:
    """The mean cross-entropy over the labels that are not -1. `updates` are the variables that `forward` changed."""
    chex.assert_shape(labels, logits.shape[:-1])
    count = jnp.maximum((labels >= 0).sum(), 1)
    loss = (weights * optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))).sum() / count
    return Loss(loss, {"loss": loss, "accuracy": 100 * (logits.argmax(-1) == labels).sum() / count}, updates)
