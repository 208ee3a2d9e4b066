"""GRAD as one function of a recording's frames or features, and its kinematics."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.methods.grad.network import INPUTS, Network
from jaxsurg.methods.grad.predict import temporal_weights
from jaxsurg.methods.grad.prior import Prior
from jaxsurg.methods.grad.windows import taper, window_starts, window_steps
from jaxsurg.methods.portable import Input, Portable, frames_input, in_batches
from jaxsurg.training import devices
from jaxsurg.training.extraction import as_cached
from jaxsurg.training.stage import Batch, Weights

MEANINGS = {"features": "ready-made features of video", "kinematics": "the values of `columns`, unscaled"}


def _sequence(config: GradOptions, window: int, weights: Weights, inputs: Batch) -> Array:
    rows = {name: inputs[name].astype(jnp.float32) for name in INPUTS if name in inputs}
    length = next(iter(rows.values())).shape[0]

    def one(steps: Array) -> Array:
        cut = {name: x.at[steps[None]].get(mode="clip") for name, x in rows.items()}
        there = {f"has_{name}": jnp.isfinite(x).all(range(2, x.ndim)) for name, x in cut.items()}
        batch = jax.tree.map(jnp.nan_to_num, cut) | there | {"valid": steps[None] < length}
        return Network(config).predict(weights, batch)[0][0] * taper(window)

    steps = window_starts(length, window, jnp)[:, None] + np.arange(window)[None]
    total = jnp.zeros((length, len(weights["known"]))).at[steps].add(jax.lax.map(one, steps), mode="drop")
    found = total / total.sum(1, keepdims=True)
    if "transitions" in weights:
        return Prior(config.prior, config.data.hz, weights["transitions"]).sequence(found, config.online, jax.lax.scan)
    return found


def portable(config: GradOptions, folder: Path, member: Mapping[str, Any], longest_s: float) -> Portable:
    backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
    trained = temporal_weights(config, folder)
    has_video, whole = "video" in member["streams"], config.predicted_s is None
    window = window_steps(config.predicted_s, config.data.hz, longest_s * config.data.hz if whole else sys.maxsize)
    tuned = has_video and config.frames.finetune

    def encoded(weights: Weights, inputs: Batch) -> Batch:
        frames, size = inputs["video"], devices.inference_batch(config.frames.pixels)
        features = in_batches(lambda at: as_cached(backbones.apply(weights, frames[at])[0]), frames.shape[0], size)
        return inputs | {"features": features}

    def probabilities(stages: Mapping[str, Weights], inputs: Batch) -> Array:
        inputs = encoded(stages[config.stages[0]], inputs) if tuned else inputs
        return _sequence(config, window, stages[config.stages[1]], inputs)

    return Portable(
        {
            name: Input(trained[name]["mean"].shape, "float32", f"{MEANINGS[name]}; a row with NaN is a gap")
            if name in INPUTS
            else frames_input(name, config.frames.size)
            for name in member["streams"]
        },
        config.stages if tuned else config.stages[1:],
        probabilities,
        (lambda frozen, inputs: encoded(backbones.init(frozen), inputs)) if has_video and not tuned else None,
        longest=window if whole else None,
    )
