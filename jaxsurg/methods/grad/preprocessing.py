"""What happens to a sequence before any weights see it. Little of this is in the paper."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsurg.data.recording import TOLERANCE_S
from jaxsurg.evaluation.predictions import NO_ANSWER, UNFAMILIAR_VIDEO
from jaxsurg.methods.grad.config import VIEWS, GradOptions
from jaxsurg.models.inputs import LocalStandardisation
from jaxsurg.models.kinematics_gate import KinematicsGate, no_limits
from jaxsurg.models.layers import dropout_factors
from jaxsurg.models.network import Inputs, Network
from jaxsurg.models.streaming import last_usable, local_change, steps_since
from jaxsurg.models.video_gate import NO_VIDEO_TESTS, VideoQualityGate

Streams = dict[str, Array]
STANDARDISATION_S = 51.2
"""How far back a causal model looks to standardise its inputs."""
CHANGE_GAIN = 4.0
"""Brings the usual change of a standardised column to about 1, above which arcsinh draws the tails in."""


class Preprocessed(NamedTuple):
    streams: Streams
    present: dict[str, Bool[Array, "time"]]
    """The steps at which each stream has data that can be used."""
    visible: dict[str, Bool[Array, "time"]]
    """The steps at which the fusion sees each stream. Training hides some, so that it learns to do without."""
    marks: Bool[Array, "time mark"] | None
    """In prediction, the steps that each of `mark_names` applies to."""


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


def mark_names(network: Network) -> tuple[str, ...]:
    """In the order of `Preprocessed.marks`."""
    no_video = "no_features" if "features" in network.spec.streams else "no_video"
    return no_video, UNFAMILIAR_VIDEO, "no_kinematics", NO_ANSWER


def _rejected_kinematics(network: Network, inputs: Inputs) -> Array:
    rows, present = inputs.streams["kinematics"], inputs.valid & inputs.present["kinematics"]
    limits = network.statistic("kinematics_limits", no_limits(rows.shape[1]))
    return KinematicsGate(network.config.online, name="kinematics_gate")(rows, present, limits)


def _damaged_video(network: Network, features: Array, present: Array) -> Array:
    config = network.config
    gate = VideoQualityGate(config.data.hz, config.online, config.has_relative_video, name="video_gate")
    return gate(features, present, network.statistic("video_quality", NO_VIDEO_TESTS))


def _screen(network: Network, inputs: Inputs, streams: Streams, present: Streams) -> tuple[Streams, Streams, Array]:
    """Leaves out what is unlike training, where another stream can carry on. Also returns the marks of each step."""
    config, streams, present, none = network.config, dict(streams), dict(present), jnp.zeros_like(inputs.valid)
    optional = {"features" if name == "video" else name for name in config.optional_streams(network.spec.streams)}

    no_kinematics = none
    if "kinematics" in streams:
        no_kinematics = _rejected_kinematics(network, inputs)
        present["kinematics"] &= ~no_kinematics
        # The last good row stands in for a bad one, so that the steps around it see nothing unusual.
        streams["kinematics"] = last_usable(network, "last_row", streams["kinematics"], present["kinematics"])

    damaged = no_video = none
    if "features" in streams:
        damaged = _damaged_video(network, streams["features"], present["features"])
        if "features" in optional:
            no_video = damaged & present["kinematics"]
            present["features"] &= ~no_video

    has_input = jnp.stack(list(present.values())).any(0)
    for name in set(streams) - optional:
        has_input &= present[name]
    # A causal model's streams may start a moment after the recording does, which is no fault.
    lead_steps = math.ceil(TOLERANCE_S * config.data.hz) if config.online else 0
    steps_so_far = steps_since(network, "steps_so_far", is_event=none)
    no_answer = inputs.valid & ~has_input & (no_kinematics | (steps_so_far > lead_steps))
    return streams, present, jnp.stack([no_video, damaged & ~no_video, no_kinematics, no_answer], 1)


def local_steps(config: GradOptions) -> int | None:
    """How many past steps a causal model takes local statistics over. Any other model takes its whole window."""
    return max(round(STANDARDISATION_S * config.data.hz), 2) if config.online else None


def _with_derived_kinematics(network: Network, streams: Streams, present: Streams) -> Streams:
    """Appends a locally standardised copy of the columns, and their change, where the config asks for them."""
    if "kinematics" not in streams:
        return streams
    config, rows, has_row = network.config, streams["kinematics"], present["kinematics"]
    parts = [rows]
    if config.relative_kinematics:
        parts.append(LocalStandardisation(local_steps(config), name="local_kinematics")(rows, has_row))
    if config.kinematics_change:
        parts.append(jnp.arcsinh(CHANGE_GAIN * local_change(network, "change", rows, has_row, config.online)))
    return streams | {"kinematics": jnp.hstack(parts)}


def zeroed(streams: Streams, kept: Mapping[str, Array]) -> Streams:
    """Each stream with zeros, which stand for its mean, at the steps that are not `kept`."""
    return {name: jnp.where(jnp.expand_dims(kept[name], range(1, x.ndim)), x, 0) for name, x in streams.items()}


def preprocess(network: Network, inputs: Inputs, views: tuple[str, ...], *, train: bool) -> Preprocessed:
    """Standardises each stream and keeps the `views` that are nodes. Training then augments, and prediction screens."""
    chex.assert_equal_shape_prefix([inputs.valid, *inputs.streams.values(), *inputs.present.values()], 1)
    streams = {name: network.standardise(name, x) for name, x in inputs.streams.items()}
    given = {name: inputs.valid & inputs.present[name] for name in streams}
    if views and len(views) < streams["features"].shape[1]:
        streams["features"] = jnp.stack([streams["features"][:, VIEWS.index(view)] for view in views], 1)

    if not train:
        streams, present, marks = _screen(network, inputs, streams, given)
        kept = {name: given[name] if name == "kinematics" else present[name] for name in streams}
        return Preprocessed(zeroed(_with_derived_kinematics(network, streams, present), kept), present, present, marks)

    streams = _with_derived_kinematics(network, streams, given)
    if "kinematics" in streams:
        gain, shift = jax.random.normal(network.make_rng("dropout"), (2, 1, streams["kinematics"].shape[1]))
        gain, shift = gain * network.hyperparameter("augment.gain"), shift * network.hyperparameter("augment.shift")
        kept_columns = dropout_factors(network, network.config.augment.drop_columns, gain.shape, jnp.float32)
        streams["kinematics"] = (streams["kinematics"] * (1 + gain) + shift) * kept_columns
    visible = _hidden_streams(network, len(inputs.valid)) if len(streams) > 1 else given
    return Preprocessed(streams, given, visible, None)


def without_guesses(logits: Array, marks: Array | None, class_mask: Array) -> Array:
    """Makes all classes equally likely at the steps that have no input to answer from."""
    if marks is None:
        return logits
    *_, no_answer = jnp.unstack(marks, axis=1)
    return jnp.where(no_answer[:, None] & class_mask[None], 0, logits)
