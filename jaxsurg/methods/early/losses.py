"""Early recognition's loss: the cross-entropy of every prefix of each instance of a process."""

import jax
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.methods.early.network import EarlyNetwork
from jaxsurg.methods.losses import cross_entropy, forward
from jaxsurg.models.network import Inputs
from jaxsurg.ops.examples import by_example, each
from jaxsurg.training.optimiser import Loss
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def prefix_loss(
    network: EarlyNetwork, streams: tuple[str, ...], variables: Variables, batch: Batch, key: PRNGKeyArray
) -> Loss:
    def logits_of_batch(examples: tuple[Inputs, Array], variables: Variables) -> Array:
        def logits_of_one(instance: Inputs, key_data: Array) -> Array:
            return forward(network, variables, jax.random.wrap_key_data(key_data, impl="threefry2x32"), instance)[
                0
            ].logits

        return each(logits_of_one, *examples)

    # When devices share a batch, each takes its own instances. Keys travel as plain numbers, which can be padded.
    instances = Inputs.without_gaps({name: batch[name] for name in streams}, batch["valid"])
    keys = jax.random.key_data(jax.random.split(key, len(instances.valid)))
    return cross_entropy(by_example(logits_of_batch)((instances, keys), variables), batch["labels"], {})
