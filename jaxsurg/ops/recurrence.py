"""Two solvers of state[t] = step(state[t - 1], x[t]) from a zero state: one in order, one parallel over time."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

Step = Callable[[Array, Array], Array]
CHUNK = 32
TOLERANCE = 1e-6


def _run(step: Step, start: Array, xs: Array, unroll: int = 1) -> Array:
    return jax.lax.scan(lambda state, x: (step(state, x),) * 2, start, xs, unroll=unroll)[1]


def scan(step: Step, zero: Array, xs: Array) -> Array:
    """Every state, one step after another."""
    return _run(step, zero, xs)


def sweep(step: Step, zero: Array, xs: Array, sweeps: int | None = None) -> Array:
    """Every state, from all chunks running at once and repeating until each starts where the last one ended.

    After n sweeps the first n chunks are exact, so the worst case takes as many steps in sequence as `scan`.
    With a fixed number of `sweeps` the host never has to ask whether to go on, and each state sees at least one chunk
    fewer than that back.
    """
    steps = len(xs)
    chunks = jnp.pad(xs, [(0, -steps % CHUNK)] + [(0, 0)] * (xs.ndim - 1)).reshape(-1, CHUNK, *xs.shape[1:])

    def again(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        starts, _, done, _ = carry
        states = jax.vmap(partial(_run, step, unroll=8))(starts, chunks)
        ends = jnp.concatenate([zero[None], states[:-1, -1]])
        # A NaN must neither end the loop while earlier chunks are unsettled, nor keep it going once it has spread.
        scale = jnp.where(jnp.isfinite(ends), jnp.abs(ends), 0).max()
        settled = jnp.isclose(ends, starts, rtol=0, atol=TOLERANCE * scale, equal_nan=True).all()
        return ends, states, done + 1, settled

    states = jnp.broadcast_to(zero, (len(chunks), CHUNK, *zero.shape))
    start = (states[:, 0], states, jnp.int32(0), jnp.bool_(False))
    if sweeps is None:
        states = jax.lax.while_loop(lambda carry: ~carry[3] & (carry[2] < len(chunks)), again, start)[1]
    else:
        states = jax.lax.fori_loop(0, min(sweeps, len(chunks)), lambda _, carry: again(carry), start)[1]
    return states.reshape(-1, *zero.shape)[:steps]


def solve(step: Step, zero: Array, xs: Array, sweeps: int | None = None) -> Array:
    """`scan` on a CPU, where it does less work, and `sweep` on accelerators, where latency is the cost."""
    return jax.lax.platform_dependent(zero, xs, cpu=partial(scan, step), default=partial(sweep, step, sweeps=sweeps))
