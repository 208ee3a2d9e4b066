"""The study's model as one function of a recording's frames."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.methods.portable import Portable, frames_input, in_batches
from jaxsurg.methods.sensors.clips import phases
from jaxsurg.methods.sensors.config import SensorsOptions
from jaxsurg.methods.sensors.late import Classes
from jaxsurg.methods.sensors.network import Network
from jaxsurg.training import devices
from jaxsurg.training.extraction import as_cached
from jaxsurg.training.stage import Batch, Weights


def portable(config: SensorsOptions) -> Portable:
    networks, classes = [Network(config, name) for name in config.inputs], Classes(config, {})

    def probabilities(stages: Mapping[str, Weights], inputs: Batch) -> Array:
        def answers(numbers: Array) -> Array:
            frames = jnp.maximum(numbers[:, None] * config.every + np.arange(1 - config.clips.length, 1)[None], 0)
            clips = {name: x[frames] for name, x in inputs.items()}
            features = {n.name: as_cached(n.features(stages[phases(n)[-1]], clips)[0]) for n in networks}
            return jax.nn.softmax(classes.logits(stages[classes.stage], features))

        count = (next(iter(inputs.values())).shape[0] + config.every - 1) // config.every
        return in_batches(answers, count, devices.inference_batch(networks[0].pixels))

    inputs = {str(name): frames_input(name, config.clips.size) for name in config.data.streams}
    return Portable(inputs, [*(phases(n)[-1] for n in networks), classes.stage], probabilities, every=config.every)
