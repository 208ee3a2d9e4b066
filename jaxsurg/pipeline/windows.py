"""Predicting a sequence of any length from windows of one length, which overlap by half and are blended."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.models.network import Inputs, Network, Outputs
from jaxsurg.training.variables import Variables


class StepOutputs(NamedTuple):
    """What is kept of a network's outputs. Each array is (time, column)."""

    probabilities: Any
    attention: Any
    marks: Any


def step_outputs(outputs: Outputs) -> StepOutputs:
    steps = len(outputs.logits)
    attention = jnp.zeros((steps, 0)) if outputs.attention is None else outputs.attention
    marks = jnp.zeros((steps, 0), bool) if outputs.marks is None else outputs.marks
    return StepOutputs(jax.nn.softmax(outputs.logits), attention, marks)


def predict_window(network: Network, variables: Variables, inputs: Inputs) -> StepOutputs:
    return step_outputs(network.apply(variables, inputs, train=False))  # type: ignore[arg-type]


def window_positions(length: Any, window: int, xp: Any = np) -> Any:
    """The steps of each window, as (window, step). The last window ends with the sequence. `xp` is NumPy or JAX's."""
    last_start, hop = jax.core.max_dim(length - window, 0), max(window // 2, 1)
    starts = xp.minimum(xp.arange((last_start + hop - 1) // hop + 1) * hop, last_start)
    return starts[:, None] + np.arange(window)[None]


def taper(window: int) -> np.ndarray:
    """The weight of each step of a window, as (step, 1). A window counts for less towards its ends."""
    return np.minimum(np.arange(1, window + 1), np.arange(window, 0, -1)).astype(np.float32)[:, None]


def blend_on_host(outputs: Iterator[StepOutputs], length: int, window: int) -> StepOutputs:
    """The weighted mean of one sequence's windows, which it takes from `outputs`. Nothing is compiled for a length."""
    weights, totals = taper(window), list[np.ndarray]()
    for positions, output in zip(window_positions(length, window), outputs):
        terms = [weights, *(weights * x for x in output)]
        totals = totals or [np.zeros((max(length, window), x.shape[1]), np.float32) for x in terms]
        for total, term in zip(totals, terms):
            total[positions[0] : positions[0] + window] += term
    return StepOutputs(*(total[:length] / totals[0][:length] for total in totals[1:]))


def predict_any_length(network: Network, variables: Variables, streams: dict[str, Array], window: int) -> Array:
    """The same blend of probabilities as one JAX program, whose length may be symbolic. A row with NaN is a gap."""
    length = next(iter(streams.values())).shape[0]

    def weighted_window(positions: Array) -> Array:
        rows = {name: x.at[positions].get(mode="clip").astype(jnp.float32) for name, x in streams.items()}
        present = {name: jnp.isfinite(x).all(range(1, x.ndim)) for name, x in rows.items()}
        inputs = Inputs(jax.tree.map(jnp.nan_to_num, rows), present, positions < length)
        return predict_window(network, variables, inputs).probabilities * taper(window)

    positions = window_positions(length, window, jnp)
    windows = jax.lax.map(weighted_window, positions)
    total = jnp.zeros((length, windows.shape[2])).at[positions].add(windows, mode="drop")
    return total / total.sum(1, keepdims=True)
