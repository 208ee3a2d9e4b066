"""The study's losses, which are both plain cross-entropy, and the logits that it is validated on."""

from functools import partial
from typing import Any

from jaxtyping import Array, PRNGKeyArray

from jaxsurg.methods.losses import cross_entropy, forward
from jaxsurg.methods.sensors.network import FEATURES, SensorsNetwork
from jaxsurg.models.network import Inputs
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def _head_logits(modality: str, batch: Batch, network: SensorsNetwork, train: bool) -> Array:
    return network.classify(modality, network.encode(modality + FEATURES, batch, train=train), train=train)


def clip_loss(network: SensorsNetwork, modality: str, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The loss of one backbone and its own head."""
    logits, updates = forward(network, variables, key, method=partial(_head_logits, modality, batch))
    return cross_entropy(logits, batch["labels"], updates)


def clip_logits(network: SensorsNetwork, modality: str, variables: Variables, batch: Batch) -> Any:
    return network.apply(variables, train=False, method=partial(_head_logits, modality, batch))


def _as_sequence(network: SensorsNetwork, batch: Batch) -> Inputs:
    """Each clip is classified alone, so a batch of their features can pass for a sequence."""
    return Inputs.without_gaps({name + FEATURES: batch[name + FEATURES] for name in network.config.modalities})


def late_fusion_loss(network: SensorsNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    outputs, updates = forward(network, variables, key, _as_sequence(network, batch))
    return cross_entropy(outputs.logits, batch["labels"], updates)


def late_fusion_logits(network: SensorsNetwork, variables: Variables, batch: Batch) -> Array:
    outputs: Any = network.apply(variables, _as_sequence(network, batch), train=False)
    return outputs.logits
