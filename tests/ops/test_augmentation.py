import jax
import jax.numpy as jnp
import numpy as np

from jaxsurg.ops import augmentation
from tests.fixtures.seeded import picture


def test_borders_are_cut_off_with_their_text_and_a_dark_scene_is_left_whole():
    y, x = np.mgrid[:64, :96]
    image = np.maximum(picture(), 60)
    round_view = np.where((np.hypot(y - 31.5, x - 47.5) < 36)[..., None], image, 9).astype(np.uint8)
    round_view[2:8, 1:9] = 255
    boxed, spot = np.zeros_like(image), np.zeros_like(image)
    boxed[8:60, 10:90], spot[20:40, 40:60] = image[8:60, 10:90], 200
    boxes = augmentation.lit_boxes(jnp.array([image, boxed, round_view, spot, 0 * image]))
    whole = [0, 0, 64, 96]
    np.testing.assert_array_equal(boxes, [whole, [8, 10, 52, 80], [0, 13, 64, 70], whole, whole])


def test_a_box_is_stretched_as_by_a_linear_resize_and_a_negative_width_mirrors():
    image = picture()
    boxes = jnp.array([[0, 0, 64, 96], [0, 96, 64, -96], [8, 10, 32, 48]], jnp.float32)
    same, mirrored, part = augmentation.stretched(jnp.array([image] * 3), boxes)
    np.testing.assert_allclose(same, image, atol=0.01)
    np.testing.assert_allclose(mirrored, image[:, ::-1], atol=0.01)
    np.testing.assert_allclose(part, jax.image.resize(image[8:40, 10:58] * 1.0, image.shape, "linear"), atol=0.01)


def test_random_parts_stay_inside_their_box_and_half_are_mirrored():
    boxes = jnp.tile(jnp.array([[8.0, 10, 50, 80]]), (1000, 1))
    top, left, height, width = np.array(augmentation.random_parts(jax.random.key(0), boxes, 0.3, True)).T
    assert top.min() >= 8 and (top + height).max() <= 58.001
    assert np.minimum(left, left + width).min() >= 9.999 and np.maximum(left, left + width).max() <= 90.001
    assert 35 <= height.min() < 36 and np.allclose(np.abs(width) / height, 1.6) and 0.45 < (width < 0).mean() < 0.55
    assert (augmentation.random_parts(jax.random.key(0), boxes, 0.0, False) == boxes).all()


def test_each_frame_gets_its_own_colours():
    images = jnp.array([picture() / 255] * 200, jnp.float32)
    gains = np.array(augmentation.recoloured(jax.random.key(0), images, 0.2).mean((1, 2, 3)) / images.mean())
    assert 0.78 < gains.min() < 0.83 and 1.15 < gains.max() < 1.22
