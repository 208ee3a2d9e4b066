"""GRAD's temporal model as plain functions of a batch, for tests that need no dataset."""

from functools import partial

import jax

from jaxsurg.methods.grad.losses import sequence_loss
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.training.variables import merged

STREAMS = ("features", "kinematics")


class TemporalModel:
    def __init__(self, config, statistics):
        """`statistics` has the "class_mask", and the mean and scale of each stream."""
        shapes = {name: statistics[name]["mean"].shape for name in STREAMS}
        columns = tuple(map(str, range(*shapes["kinematics"])))
        self.network = config.build(DataSpec(STREAMS, columns, shapes["features"], len(statistics["class_mask"])))
        self.example = Inputs.without_gaps({name: jax.numpy.zeros((8, *shape)) for name, shape in shapes.items()})
        self.statistics, self.loss = statistics, partial(sequence_loss, self.network)

    def init(self, key):
        variables = merged(self.network.init(key, self.example, train=False), {"statistics": self.statistics})
        if not self.network.has_adversary:
            return variables
        embedding = jax.numpy.zeros(self.network.config.model.width)
        return merged(variables, self.network.init(key, embedding, method="discriminate"))

    def predict(self, variables, batch):
        inputs = Inputs.without_gaps({name: batch[name] for name in STREAMS}, batch["valid"])
        return jax.nn.softmax(jax.vmap(lambda x: self.network.apply(variables, x, train=False).logits)(inputs))
