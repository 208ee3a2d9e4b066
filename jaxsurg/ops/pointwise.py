"""1x1 convolutions as matrix products."""

from functools import partial

import jax
from jaxtyping import Array, Float


@jax.custom_vjp
def _product(rows: Array, matrix: Array) -> Array:
    return rows @ matrix


def _product_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    rows, matrix = saved

    def narrow_side_first(rows: Array, gradient: Array) -> Array:
        # A CPU sums over rows twice as fast this way round. The barrier stops XLA from swapping the sides back.
        if rows.shape[1] <= gradient.shape[1]:
            return rows.T @ gradient
        return jax.lax.optimization_barrier(gradient.T @ rows).T

    of_matrix = jax.lax.platform_dependent(rows, gradient, cpu=narrow_side_first, default=lambda a, b: a.T @ b)
    return gradient @ matrix.T, of_matrix


_product.defvjp(lambda rows, matrix: (rows @ matrix, (rows, matrix)), _product_backward)


@partial(jax.jit, static_argnames="stride")
def pointwise(x: Float[Array, "*lead h w c"], matrix: Float[Array, "c o"], stride: int = 1) -> Array:
    """Multiplies the channels of every `stride`th pixel by the matrix."""
    if stride > 1:
        # XLA's GPU compiler aborts if it fuses a strided slice into a matrix product (openxla/xla#47381).
        x = jax.lax.optimization_barrier(x[..., ::stride, ::stride, :])
    return _product(x.reshape(-1, x.shape[-1]), matrix).reshape(*x.shape[:-1], -1)
