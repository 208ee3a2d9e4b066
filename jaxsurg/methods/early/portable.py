"""Early recognition as one function of the first frames of a process, and their boxes."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.methods.early.appearance import Appearance
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.graphs import GraphStage, Network
from jaxsurg.methods.portable import Input, Portable, frames_input, in_batches
from jaxsurg.training import devices
from jaxsurg.training.extraction import as_cached
from jaxsurg.training.stage import Batch, Weights

BOXES = (
    "left, top, right and bottom as shares of the frame, without the patient, in order of their left edges; "
    "then zeros for nobody"
)


def portable(config: EarlyOptions) -> Portable:
    appearance, size = Appearance(config), config.appearance.size

    def encoded(frozen: Weights, inputs: Batch) -> Batch:
        def people(at: Array) -> Array:
            return as_cached(appearance.people(frozen, inputs["video"][at], inputs["boxes"][at]))

        batch = min(devices.inference_batch(size[0] * size[1]), config.steps)
        return {"boxes": inputs["boxes"], "features": in_batches(people, inputs["boxes"].shape[0], batch)}

    def probabilities(stages: Mapping[str, Weights], inputs: Batch) -> Array:
        steps, observed = jnp.arange(config.steps)[None], inputs["boxes"].shape[0]
        batch = {name: x.at[steps].get(mode="clip") for name, x in inputs.items()} | {"valid": steps < observed}
        return jax.nn.softmax(Network(config).logits(stages[GraphStage.name], batch))[0, jnp.arange(observed)]

    looks = config.model.nodes != "positions"
    inputs = {"boxes": Input((config.data.most_people, 4), "float32", BOXES)}
    inputs |= {"video": frames_input("video", size)} if looks else {}
    return Portable(inputs, [GraphStage.name], probabilities, encoded if looks else None, longest=config.steps)
