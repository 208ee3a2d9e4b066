"""Each fast formulation against its plain form, in value and gradient."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.formulations import (
    plain_batch_norm,
    plain_conv1d,
    plain_conv2d,
    plain_conv3d,
    plain_lstm,
    plain_max_pool,
)
from jaxsurg.ops import recurrence, winograd
from jaxsurg.ops.chunks import map_chunks
from jaxsurg.ops.clips import conv3d
from jaxsurg.ops.conv import blocked_stem, conv1d, conv2d, kernel_shape
from jaxsurg.ops.depthwise import by_frames, by_slices
from jaxsurg.ops.dropout import dropout_scale
from jaxsurg.ops.fusion import relu
from jaxsurg.ops.lstm import lstm
from jaxsurg.ops.norm import batch_norm
from jaxsurg.ops.pointwise import pointwise
from jaxsurg.ops.pool import max_pool
from jaxsurg.ops.softmax import softmax_sum
from jaxsurg.training.layout import DataParallel
from tests.helpers import assert_close, assert_same_function, normal


@pytest.mark.parametrize(
    ("taps", "dilation", "outputs"), [(1, 1, 6), (3, 1, 6), (3, 64, 6), (20, 1, 6), (51, 1, 6), (51, 1, 2), (9, 2, 6)]
)
def test_conv1d(taps, dilation, outputs):
    kernel = normal(*kernel_shape(taps, 5, outputs))
    assert_same_function(
        partial(conv1d, dilation=dilation), partial(plain_conv1d, dilation=dilation), normal(40, 5), kernel
    )


@pytest.mark.parametrize(
    ("size", "stride", "side"),
    [(3, 1, 8), (3, 2, 8), (3, 2, 7), (1, 2, 7), (3, 1, 1), (3, 2, 2), (3, 1, 2), (3, 2, 1), (7, 2, 4)],
)
def test_conv2d(size, stride, side):
    arguments = normal(2, side + 2, side, 4), normal(size, size, 4, 6)
    assert_same_function(partial(conv2d, stride=stride), partial(plain_conv2d, stride=stride), *arguments)


def test_conv2d_on_a_large_map():
    arguments = normal(5, 64, 64, 16), normal(3, 3, 16, 2)
    assert_same_function(conv2d, partial(plain_conv2d, stride=1), *arguments)


@pytest.mark.parametrize("stride", [1, 2])
def test_conv2d_on_a_batch_that_chunks_do_not_divide(stride):
    arguments = normal(7, 46, 39, 3), normal(7, 7, 3, 96)
    assert_same_function(partial(conv2d, stride=stride), partial(plain_conv2d, stride=stride), *arguments)


@pytest.mark.parametrize(
    ("shape", "outputs"), [((2, 8, 12, 5), 6), ((3, 7, 3, 4), 40), ((2, 14, 5, 6), 3), ((7, 25, 30, 3), 4)]
)
def test_winograd(shape, outputs):
    """Whole tiles, partial ones, fewer tiles than channels, and several chunks of which the last is padded."""
    arguments = normal(*shape), normal(3, 3, shape[3], outputs)
    assert_same_function(winograd.conv3x3, partial(plain_conv2d, stride=1), *arguments, tolerance=2e-5)


def test_winograd_on_a_batch_that_devices_share():
    layout = DataParallel(6)

    def shared(x, kernel):
        return layout.lift(lambda kernel, x, _: conv2d(x, kernel))(kernel, x, None)

    arguments = normal(6, 8, 8, 48), normal(3, 3, 48, 48)
    assert winograd.suits(*map(jnp.asarray, arguments)) and layout.mesh.size == 2
    assert_same_function(shared, partial(plain_conv2d, stride=1), *arguments)


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 8), (8, 3)])
def test_pointwise(inputs, outputs):
    arguments = normal(2, 5, 6, inputs), normal(1, 1, inputs, outputs)
    assert_same_function(lambda x, k: pointwise(x, k[0, 0], 2), partial(plain_conv2d, stride=2), *arguments)


def test_work_that_all_chunks_share_is_done_before_their_loop():
    def chunked(x, weight):
        return map_chunks(lambda chunk: chunk * jnp.exp(weight), x, 3)

    assert_same_function(chunked, lambda x, weight: x * jnp.exp(weight), normal(7, 2), normal(1, 2))
    operations = [equation.primitive.name for equation in jax.make_jaxpr(chunked)(normal(7, 2), normal(1, 2)).eqns]
    assert operations.index("exp") < operations.index("scan")


def test_relu():
    assert_same_function(relu, jax.nn.relu, normal(4, 5))


@pytest.mark.parametrize("senders", [5, 70])
@pytest.mark.parametrize("known", [False, True])
def test_softmax_sum(senders, known):
    counted = (jnp.arange(senders) % 3 > 0)[:, None, None]

    def fast(scores, values):
        result = jax.lax.stop_gradient(softmax_sum(scores, values, counted)) if known else None
        return jnp.stack(softmax_sum(scores, values, counted, result))

    def plain(scores, values):
        weights = jax.nn.softmax(scores, 0, where=counted)
        return jnp.stack([(weights * values).sum(0), jax.nn.logsumexp(scores, 0, where=counted)])

    assert_same_function(fast, plain, 3 * normal(senders, 4, 6), normal(senders, 1, 6))


def test_stem():
    assert_same_function(blocked_stem, partial(plain_conv2d, stride=2), normal(2, 12, 16, 3), normal(7, 7, 3, 5))


@pytest.mark.parametrize(("shape", "stride"), [((3, 1, 1), 1), ((1, 1, 1), 2), ((1, 3, 3), 2), ((5, 7, 7), 2)])
def test_conv3d(shape, stride):
    arguments = normal(2, 4, 8, 12, 3), normal(*shape, 3, 5)
    assert_same_function(partial(conv3d, stride=stride), partial(plain_conv3d, stride=stride), *arguments)


@pytest.mark.parametrize("form", [by_slices, by_frames])
@pytest.mark.parametrize(("shape", "stride"), [((3, 3, 3), 1), ((3, 3, 3), 2), ((5, 1, 1), 1)])
def test_depthwise(form, shape, stride):
    arguments = normal(2, 4, 7, 6, 3), normal(*shape, 3)
    assert_same_function(lambda x, k: form(x, k, stride), partial(plain_conv3d, stride=stride), *arguments)


def test_max_pool():
    assert_same_function(max_pool, plain_max_pool, normal(2, 8, 12, 3))


def test_batch_norm():
    x = 2 * normal(3, 4, 5, 6) + 1
    assert_same_function(lambda *a: batch_norm(*a, 1e-5)[0], plain_batch_norm, x, normal(6), normal(6, seed=1))
    assert_close(
        jax.jit(batch_norm, static_argnums=3)(x, normal(6), normal(6), 1e-5)[1:], (x.mean((0, 1, 2)), x.var((0, 1, 2)))
    )


def test_batch_norm_with_its_pool_first():
    """A negative scale makes the smallest value of a window its largest."""
    scale = np.array([1.5, -0.7, 0.2, -2.0], np.float32)
    assert_same_function(
        lambda *arguments: batch_norm(*arguments, 1e-5, True)[0],
        lambda *arguments: plain_max_pool(plain_batch_norm(*arguments)),
        2 * normal(3, 8, 6, 4) + 1,
        scale,
        normal(4),
    )


@pytest.mark.parametrize("solver", [recurrence.scan, recurrence.sweep])
@pytest.mark.parametrize("forget_bias", [0, 5])
def test_lstm(solver, forget_bias):
    """A forget bias of 5 gives a memory of many chunks, which is the sweep's worst case."""
    gates = normal(203, 4, 8)
    gates[:, 1] += forget_bias
    assert_same_function(partial(lstm, solver=solver), plain_lstm, gates, normal(4, 8, 8) / 3)


def test_a_nan_in_the_sweep_spoils_only_what_follows_in_its_own_member():
    gates, kernel = normal(2, 200, 4, 8), jnp.asarray(normal(4, 8, 8) / 3)
    gates[:, :, 1] += 5
    gates[0, 150] = np.nan
    swept = jax.jit(jax.vmap(partial(lstm, kernel=kernel, solver=recurrence.sweep)))(gates)
    assert np.isnan(swept[0, 150:]).all()
    assert_close((swept[0, :150], swept[1]), (plain_lstm(gates[0, :150], kernel), plain_lstm(gates[1], kernel)))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_mean_and_ignores_padding(rate):
    factors = dropout_scale(jax.random.key(0), rate, (4000, 3, 13), jnp.float32)
    assert (factors == 0).mean() == pytest.approx(rate, abs=0.01)
    assert factors.mean() == pytest.approx(1, abs=0.03)
    assert (factors[:10] == dropout_scale(jax.random.key(0), rate, (10, 3, 13), jnp.float32)).all()
