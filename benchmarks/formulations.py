"""Each fast formulation beside its plain form. The tests compare their values, and the self-test their speed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.models.graph import Graph, GraphAttention
from jaxsurg.ops import recurrence
from jaxsurg.ops.clips import conv3d
from jaxsurg.ops.conv import blocked_stem, conv1d, conv2d, kernel_shape
from jaxsurg.ops.depthwise import depthwise
from jaxsurg.ops.lstm import lstm
from jaxsurg.ops.norm import batch_norm
from jaxsurg.ops.pool import max_pool


def plain_conv1d(x: Array, kernel: Array, dilation: int = 1) -> Array:
    kernel = kernel.transpose(2, 0, 1, 3).reshape(-1, x.shape[1], kernel.shape[3])
    padding = [(len(kernel) // 2 * dilation, (len(kernel) - 1) // 2 * dilation)]
    return jax.lax.conv_general_dilated(x[None], kernel, (1,), padding, None, (dilation,), ("NWC", "WIO", "NWC"))[0]


def plain_conv2d(x: Array, kernel: Array, stride: int) -> Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def plain_conv3d(x: Array, kernel: Array, stride: int = 1) -> Array:
    """A kernel without an axis for the input channels is depthwise."""
    kernel, groups = (kernel, 1) if kernel.ndim == 5 else (kernel[:, :, :, None], x.shape[4])
    padding, layout = [(n // 2,) * 2 for n in kernel.shape[:3]], ("NDHWC", "DHWIO", "NDHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, stride, stride), padding, None, None, layout, groups)


def plain_max_pool(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), (2, 2), [(1, 1)] * 2)


def plain_batch_norm(x: Array, scale: Array, bias: Array) -> Array:
    variables = {"params": {"scale": scale, "bias": bias}, "batch_stats": {"mean": 0 * bias, "var": 0 * bias}}
    return nn.BatchNorm(False).apply(variables, x, mutable=True)[0]


def plain_lstm(gates: Array, kernel: Array) -> Array:
    def step(state: tuple[Array, Array], gate: Array) -> tuple[tuple[Array, Array], Array]:
        i, f, g, o = gate + jnp.einsum("k,gkh->gh", state[1], kernel)
        cell = nn.sigmoid(f) * state[0] + nn.sigmoid(i) * jnp.tanh(g)
        hidden = nn.sigmoid(o) * jnp.tanh(cell)
        return (cell, hidden), hidden

    return jax.lax.scan(step, (jnp.zeros(kernel.shape[1]),) * 2, gates)[1]


def _attention(nodes: Array, kernel: Array, attend: Array, reshaped: bool) -> Array:
    """Edges that are not sorted by receiver go through jraph's own segments."""
    variables, graph = {"params": {"kernel": kernel, "attend": attend, "bias": kernel[0]}}, Graph.complete(len(nodes))
    if not reshaped:
        graph = graph._replace(senders=np.flip(graph.senders), receivers=np.flip(graph.receivers))
    return GraphAttention(64, 4, 0.0, nodes.dtype).apply(variables, nodes, graph)[0]


class Pair(NamedTuple):
    fast: Callable
    plain: Callable
    shapes: tuple[tuple[int, ...], ...]
    float32: bool = False
    """Whether the product keeps it in float32 on an accelerator."""


def pairs(batch: int) -> dict[str, Pair]:
    """At the product's sizes, for `batch` frames, or an eighth as many members, on a device."""
    members, maps = max(batch // 8, 1), (batch, 112, 112, 64)
    return {
        "stem": Pair(blocked_stem, partial(plain_conv2d, stride=2), ((batch, 224, 224, 3), (7, 7, 3, 64))),
        "max pool": Pair(max_pool, plain_max_pool, (maps,)),
        "batch norm": Pair(lambda x, a, b: batch_norm(x, a, b, 1e-5)[0], plain_batch_norm, (maps, (64,), (64,))),
        "batch norm with its pool first": Pair(
            lambda x, a, b: batch_norm(x, a, b, 1e-5, True)[0],
            lambda x, a, b: plain_max_pool(plain_batch_norm(x, a, b)),
            (maps, (64,), (64,)),
        ),
        "3x3 convolution": Pair(conv2d, partial(plain_conv2d, stride=1), ((batch, 28, 28, 128), (3, 3, 128, 128))),
        **{
            f"{taps} taps over time": Pair(
                jax.vmap(conv1d), jax.vmap(plain_conv1d), ((members, 2048, 64), (members, *kernel_shape(taps, 64, 64)))
            )
            for taps in (3, 51)
        },
        "depthwise": Pair(depthwise, plain_conv3d, ((members, 16, 28, 28, 112), (3, 3, 3, 112))),
        "I3D's taps over time": Pair(conv3d, plain_conv3d, ((members, 8, 28, 28, 512), (3, 1, 1, 512, 128))),
        "LSTM": Pair(partial(lstm, solver=recurrence.sweep), plain_lstm, ((2048, 4, 64), (4, 64, 64)), True),
        "graph attention": Pair(
            partial(_attention, reshaped=True),
            partial(_attention, reshaped=False),
            ((4, 2048, 64), (64, 64), (2, 4, 16)),
        ),
    }
