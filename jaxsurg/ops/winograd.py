"""3x3 convolutions by Winograd's minimal filtering (Lavin and Gray 2016), which is how a CPU runs them fastest.

F(4x4, 3x3) gives a 4x4 tile of outputs from a 6x6 tile of inputs with 36 products, where the direct form needs 144.
The inputs and the kernel are each transformed to 36 points, multiplied point by point, and transformed back. Every
step is a matrix product. In float32 the error is a few millionths of the largest output.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.ops import chunks
from jaxsurg.ops.examples import by_example

TILE = 4
POINTS = (0, 0.625, -0.625, 1.5, -1.5)
"""With infinity, where polynomials are evaluated. These round less than the usual 0, 1, -1, 2 and -2."""
FEWEST_CHANNELS = 48
FEWEST_PIXELS = 256


def _evaluation(terms: int) -> np.ndarray:
    """The matrix that takes a polynomial's coefficients to its values at POINTS and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype(np.float32)


# The paper's B^T, G and A^T, for tiles that are flattened row by row.
INPUT_TRANSFORM = _on_both_axes(np.linalg.inv(_evaluation(TILE + 2)).T)
KERNEL_TRANSFORM = _on_both_axes(_evaluation(3))
OUTPUT_TRANSFORM = _on_both_axes(_evaluation(TILE).T)


def suits(x: Array, kernel: Array) -> bool:
    """Whether it is precise enough for this convolution, and faster than the direct form."""
    if x.dtype != jnp.float32 or jax.config.values["jax_default_matmul_precision"] == "highest":
        return False
    count, height, width, _ = x.shape
    if kernel.shape[:2] != (3, 3) or min(height, width) < 3:
        return False
    # With few channels the transforms cost more than they save, and with few pixels the kernel's own does.
    return min(kernel.shape[2:]) >= FEWEST_CHANNELS and count * height * width >= FEWEST_PIXELS


def _transformed(matrix: np.ndarray, x: Array) -> Array:
    """The matrix, applied to the first axis."""
    return (matrix @ x.reshape(len(x), -1)).reshape(len(matrix), *x.shape[1:])


def _cut(x: Array, margin: int) -> Float[Array, "4 4 b rows columns c"]:
    """Cuts maps into 4x4 tiles, after adding a margin of zeros all round."""
    count, height, width, channels = x.shape
    rows, columns = (math.ceil(side / TILE) + margin for side in (height, width))
    padding = [(0, 0), (margin, rows * TILE - height - margin), (margin, columns * TILE - width - margin), (0, 0)]
    return jnp.pad(x, padding).reshape(count, rows, TILE, columns, TILE, channels).transpose(2, 4, 0, 1, 3, 5)


def _output_tiles(x: Array) -> Float[Array, "16 tile c"]:
    return _cut(x, margin=0).reshape(TILE**2, -1, x.shape[3])


def _input_tiles(x: Array) -> Float[Array, "36 tile c"]:
    """Overlapping 6x6 tiles: each 4x4 one, with two columns of the next across and two rows of the next down."""
    tiles = _cut(x, margin=1)
    tiles = jnp.concatenate([tiles[:, :, :, :, :-1], tiles[:, :2, :, :, 1:]], 1)
    tiles = jnp.concatenate([tiles[:, :, :, :-1], tiles[:2, :, :, 1:]], 0)
    return tiles.reshape((TILE + 2) ** 2, -1, x.shape[3])


def _maps(tiles: Float[Array, "16 tile c"], like: Array) -> Float[Array, "b h w c"]:
    """Undoes `_output_tiles`."""
    count, height, width, _ = like.shape
    rows, columns = (math.ceil(side / TILE) for side in (height, width))
    tiles = tiles.reshape(TILE, TILE, count, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return tiles.reshape(count, rows * TILE, columns * TILE, -1)[:, :height, :width]


@jax.custom_vjp
def _convolve(x: Array, transformed_kernel: Array) -> Array:
    def of_chunk(chunk: Array) -> Array:
        products = _transformed(INPUT_TRANSFORM, _input_tiles(chunk)) @ transformed_kernel
        return _maps(_transformed(OUTPUT_TRANSFORM, products), chunk)

    return chunks.map_chunks(of_chunk, x, chunks.chunk_count(x))


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """The input's gradient is a convolution with the kernel turned half round, so the tiles are turned instead.

    Both gradients then use the same transformed tiles of `gradient`, and no overlapping tiles have to be added up.
    """
    x, transformed_kernel = saved
    turned_input, turned_output = INPUT_TRANSFORM[:, ::-1], OUTPUT_TRANSFORM[::-1]

    def of_chunk(x: Array, gradient: Array) -> tuple[Array, Array]:
        points = _transformed(turned_input, _input_tiles(gradient))
        if points.shape[1] < points.shape[2]:  # A product repacks its right side, which had better be the smaller.
            of_x = _transformed(turned_output, transformed_kernel @ points.swapaxes(1, 2)).swapaxes(1, 2)
        else:
            of_x = _transformed(turned_output, points @ transformed_kernel.swapaxes(1, 2))
        # The barrier keeps the transpose here, where there are 16 values to a tile and not yet 36.
        by_channel = jax.lax.optimization_barrier(_output_tiles(x).swapaxes(1, 2))
        return _maps(of_x, x), _transformed(turned_output.T, by_channel) @ points

    def add_chunk(total: Array, chunk: tuple[Array, Array]) -> tuple[Array, Array]:
        of_x, of_kernel = of_chunk(*chunk)
        return total + of_kernel, of_x

    count = chunks.chunk_count(x)
    if count == 1:
        return of_chunk(x, gradient)
    both = chunks.split(x, count), chunks.split(gradient, count)
    of_kernel, of_x = jax.lax.scan(add_chunk, jnp.zeros_like(transformed_kernel), both)
    return chunks.join(of_x, len(x)), of_kernel


_convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _backward)


def _on_one_device(x: Array, kernel: Array) -> Array:
    return _convolve(x, _transformed(KERNEL_TRANSFORM, kernel.reshape(9, *kernel.shape[2:])))


def conv3x3(x: Float[Array, "b h w c"], kernel: Float[Array, "3 3 c o"]) -> Float[Array, "b h w o"]:
    """With stride 1, and a margin of one zero."""
    return by_example(_on_one_device)(x, kernel)
