"""What happens to a sequence before any weights see it. Little of this is in the paper, and options turn it off."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.models.inputs import NO_VIDEO_TESTS, LocalStandardisation, VideoQualityGate
from jaxsurg.models.network import Inputs, Network

STANDARDISATION_S = 51.2
"""How far back a causal model looks to standardise kinematics."""
VIDEO_TEST_S = 12.8
"""How far back it looks to tell whether video is noise. A quarter of that tells whether it is frozen."""


class Preprocessed(NamedTuple):
    streams: dict[str, Array]
    present: dict[str, Bool[Array, "time"]]
    """The steps at which each stream has data that can be used."""
    visible: dict[str, Bool[Array, "time"]]
    """The steps at which the fusion sees each stream. Training hides some, so that it learns to do without."""
    video_rejected: Bool[Array, "time"]


def _hidden_streams(network: Network, steps: int) -> dict[str, Array]:
    """Hides video or kinematics, but never both, over random spans of `augment.hide_s`."""
    span = max(round(network.config.augment.hide_s * network.config.data.hz), 1)
    draws = jax.random.uniform(network.make_rng("dropout"), (steps // span + 3,))
    offset, by_span = (draws[0] * span).astype(int), draws[1:]
    by_step = by_span[(jnp.arange(steps) + offset) // span]
    return {
        "features": by_step >= network.hyperparameter("augment.hide_video"),
        "kinematics": by_step < 1 - network.hyperparameter("augment.hide_kinematics"),
    }


def preprocess(network: Network, inputs: Inputs, views: tuple[str, ...], *, train: bool) -> Preprocessed:
    """Standardises each stream, keeps the `views` that are nodes, and then augments or, in prediction, marks gaps."""
    config: GradOptions = network.config
    chex.assert_equal_shape_prefix([inputs.valid, *inputs.streams.values(), *inputs.present.values()], 1)
    streams = {name: network.standardise(name, x) for name, x in inputs.streams.items()}
    present = {name: inputs.valid & inputs.present[name] for name in streams}
    has_kinematics, is_fused = "kinematics" in network.spec.streams, len(network.spec.streams) > 1

    if views and len(views) < streams["features"].shape[1]:
        streams["features"] = jnp.stack([streams["features"][:, VIEWS.index(view)] for view in views], 1)

    video_rejected = jnp.zeros_like(inputs.valid)
    if is_fused and not train:
        gate = VideoQualityGate(max(round(VIDEO_TEST_S * config.data.hz), 32), name="video_gate")
        is_usable = gate(streams["features"], present["features"], network.statistic("video_quality", NO_VIDEO_TESTS))
        video_rejected = present["features"] & present["kinematics"] & ~is_usable
        present["features"] &= ~video_rejected

    if has_kinematics and config.relative_kinematics:
        past_steps = max(round(STANDARDISATION_S * config.data.hz), 2) if config.online else None
        local = LocalStandardisation(past_steps, name="local_kinematics")(streams["kinematics"], present["kinematics"])
        streams["kinematics"] = jnp.hstack([streams["kinematics"], local])

    if not train:
        streams = {
            name: jnp.where(jnp.expand_dims(present[name], range(1, x.ndim)), x, 0) for name, x in streams.items()
        }
        return Preprocessed(streams, present, present, video_rejected)

    if has_kinematics:
        gain, shift = jax.random.normal(network.make_rng("dropout"), (2, 1, streams["kinematics"].shape[1]))
        gain, shift = gain * network.hyperparameter("augment.gain"), shift * network.hyperparameter("augment.shift")
        streams["kinematics"] = streams["kinematics"] * (1 + gain) + shift
    visible = _hidden_streams(network, len(inputs.valid)) if is_fused else present
    return Preprocessed(streams, present, visible, video_rejected)
