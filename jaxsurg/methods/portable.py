"""What a method gives `export`: its model as pure functions of whole recordings, whose length is symbolic."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.training.stage import Batch, Weights


class Input(NamedTuple):
    """An array with a row for each step."""

    row: tuple[int, ...]
    dtype: str
    meaning: str


class Portable(NamedTuple):
    inputs: Mapping[str, Input]
    stages: Sequence[str]
    """Those whose weights each member needs."""
    probabilities: Callable[[Mapping[str, Weights], Batch], Array]
    """(answer, room for classes), from one member's weights by stage and the inputs."""
    shared: Callable[[Weights, Batch], Batch] | None = None
    """What the frozen backbone makes of the inputs first, once for all members."""
    every: int = 1
    """Steps from one answer to the next."""
    longest: int | None = None
    """The most steps that it takes."""


def frames_input(stream: str, size: Sequence[int]) -> Input:
    meaning = {"video": "upright RGB", "depth": "millimetres, 0 where invalid", "ir": "the sensor's reading"}[stream]
    colour = stream == "video"
    return Input((*size, 3 if colour else 1), "uint8" if colour else "uint16", f"{meaning}; the whole frame, resized")


def in_batches(function: Callable[[Array], Array], count: Any, size: int) -> Array:
    """The rows that `function` gives for the numbers up to `count`, which it takes `size` at a time."""
    numbers = jnp.arange((count + size - 1) // size)[:, None] * size + np.arange(size)[None]
    return jax.lax.map(function, jnp.minimum(numbers, count - 1))[jnp.divmod(jnp.arange(count), size)]
