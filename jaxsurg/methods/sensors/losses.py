"""The study's losses, which are both plain cross-entropy."""

from jaxtyping import Array, PRNGKeyArray

from jaxsurg.methods.losses import cross_entropy, forward
from jaxsurg.methods.sensors.network import FEATURES, SensorsNetwork
from jaxsurg.models.network import Inputs
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def clip_loss(network: SensorsNetwork, modality: str, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """The loss of one backbone and its own head."""

    def clip_logits(network: SensorsNetwork, train: bool) -> Array:
        return network.classify(modality, network.encode(modality + FEATURES, batch, train=train), train=train)

    logits, updates = forward(network, variables, key, method=clip_logits)
    return cross_entropy(logits, batch["labels"], updates)


def late_fusion_loss(network: SensorsNetwork, variables: Variables, batch: Batch, key: PRNGKeyArray) -> Loss:
    """Each clip is classified alone, so a batch of them can pass for a sequence."""
    features = {name + FEATURES: batch[name + FEATURES] for name in network.config.modalities}
    outputs, updates = forward(network, variables, key, Inputs.without_gaps(features))
    return cross_entropy(outputs.logits, batch["labels"], updates)
